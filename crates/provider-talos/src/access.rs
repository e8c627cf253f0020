//! Credentials for the Talos API, and the way to a node.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use secrecy::{ExposeSecret, SecretString};
use slipway_membership::{Coordinator, NodeIntent, NodeRole};
use slipway_plugin::{Context, Diagnostic, Field, Key, Model, Partial, Plan, Result};
use slipway_talos::{Address, Identity, Newcomer, Route, Solo};
use slipway_talos_config::{Authority, ClientCredentials, MachineConfig, Secrets};

use super::Talos;

/// What the peer's types wait for a node.
pub const USUAL_TIMEOUT: Duration = Duration::from_secs(600);
/// For a node whose clock is behind.
const BACKDATE: Duration = Duration::from_secs(600);
/// Outlasts the queue of the longest rollout.
const OWN_LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// Credentials for the Talos API.
#[derive(Model, Clone)]
pub struct ClientConfiguration {
    /// Base64 of the Talos CA's PEM certificate.
    pub ca_certificate: String,
    /// Base64 of the client's PEM certificate.
    pub client_certificate: String,
    /// Base64 of its PEM key.
    pub client_key: SecretString,
}

impl ClientConfiguration {
    pub fn credentials(&self) -> Result<ClientCredentials> {
        let (ca, certificate) = (&self.ca_certificate, &self.client_certificate);
        ClientCredentials::from_base64(ca, certificate, self.client_key.expose_secret())
            .map_err(|cause| Diagnostic::error("Unusable client configuration", cause))
    }
}

impl From<&ClientCredentials> for ClientConfiguration {
    fn from(credentials: &ClientCredentials) -> Self {
        let (ca_certificate, client_certificate, client_key) = credentials.to_base64();
        Self { ca_certificate, client_certificate, client_key }
    }
}

/// How long a data source may wait.
#[derive(Model, Clone, Default)]
pub struct ReadTimeout {
    /// Defaults to `10m`.
    pub read: Option<Duration>,
}

impl ReadTimeout {
    pub fn of(timeouts: &Option<Self>) -> Duration {
        timeouts.as_ref().and_then(|it| it.read).unwrap_or(USUAL_TIMEOUT)
    }
}

/// The Talos CAs whose keys this plan or apply has met.
#[derive(Default)]
pub struct Authorities(Mutex<Vec<Authority>>);

impl Authorities {
    pub fn learn(&self, authority: &Authority) {
        if self.find(&authority.cert).is_none() {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(authority.clone());
        }
    }

    fn find(&self, certificate: &str) -> Option<Authority> {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().find(|authority| authority.cert == certificate).cloned()
    }
}

/// The start and end of a certificate for our own calls. It is never stored.
pub fn own_validity() -> (SystemTime, SystemTime) {
    (SystemTime::now() - BACKDATE, SystemTime::now() + OWN_LIFETIME)
}

pub fn unusable_secrets(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("Unusable machine secrets", cause)
}

/// One node of one cluster.
pub struct Access {
    pub route: Route,
    pub cluster: Arc<Coordinator>,
}

impl Access {
    /// Lets a blank machine at the endpoint pass for the node, if `config` makes it that node.
    pub fn for_install(
        mut self,
        config: &MachineConfig,
        uuid: Option<String>,
        talos: &Talos,
    ) -> Self {
        let known = self.cluster.forecast.known_control_planes();
        known.iter().filter_map(|it| it.parse().ok()).for_each(|it| talos.nodes.add(&it));
        self.route.newcomer = Some(Arc::new(Newcomer::new(config, uuid, &talos.nodes)));
        self
    }

    pub fn solo(&self, limit: Option<Duration>, cx: &Context) -> Solo<'_> {
        let deadline = cx.deadline(limit.unwrap_or(USUAL_TIMEOUT));
        Solo { route: &self.route, cluster: &self.cluster, deadline }
    }
}

impl Talos {
    pub(super) fn own_secrets(&self) -> Result<Secrets> {
        let detail = "Give `machine_secrets` to this resource, or to the provider.";
        self.secrets.clone().ok_or_else(|| Diagnostic::error("No machine secrets", detail))
    }

    pub(super) fn access_with_authority(
        &self,
        authority: &Authority,
        node: &str,
        endpoint: Option<&str>,
    ) -> Result<Access> {
        let (start, end) = own_validity();
        let credentials = authority.issue_admin_between(start, end).map_err(unusable_secrets)?;
        self.access_as(&credentials, &authority.cert, node, endpoint)
    }

    /// Prefers a certificate of our own, which cannot have expired, if we hold the client's CA.
    pub(super) fn access(
        &self,
        client: &ClientConfiguration,
        node: &str,
        endpoint: Option<&str>,
    ) -> Result<Access> {
        match self.authorities.find(&client.ca_certificate) {
            Some(authority) => self.access_with_authority(&authority, node, endpoint),
            None => self.access_as(&client.credentials()?, &client.ca_certificate, node, endpoint),
        }
    }

    /// For a resource whose own credentials may be write-only, and so absent.
    pub(super) fn access_or_own(
        &self,
        client: Option<&ClientConfiguration>,
        node: &str,
        endpoint: Option<&str>,
    ) -> Option<Result<Access>> {
        Some(match client.or(self.client.as_ref()) {
            Some(client) => self.access(client, node, endpoint),
            None => self.access_with_authority(&self.secrets.as_ref()?.certs.os, node, endpoint),
        })
    }

    fn access_as(
        &self,
        credentials: &ClientCredentials,
        ca: &str,
        node: &str,
        endpoint: Option<&str>,
    ) -> Result<Access> {
        let identity = Identity::new(credentials)
            .map_err(|cause| Diagnostic::error("Unusable client configuration", cause))?;
        let (node, endpoint) = (address(node)?, endpoint.map(address).transpose()?);
        self.nodes.add(&node);
        Ok(Access {
            route: Route { node, endpoint, identity, newcomer: None },
            cluster: self.clusters.get(ca),
        })
    }

    /// Notes that this process is a plan, so that the cluster's notes from an earlier one go.
    pub(super) fn refreshes(&self, cluster: &Coordinator) {
        self.has_refreshed.store(true, Relaxed);
        cluster.forecast.record("", NodeRole::Worker, NodeIntent::Exists, &[]);
    }
}

pub fn address(text: &str) -> Result<Address> {
    text.parse().map_err(Diagnostic::invalid)
}

pub fn is_address(text: String) -> Result<(), String> {
    text.parse::<Address>().map(drop)
}

pub fn are_address_pairs(pairs: BTreeMap<String, String>) -> Result<(), String> {
    pairs.into_iter().flat_map(<[String; 2]>::from).try_for_each(is_address)
}

pub fn are_addresses(texts: Vec<String>) -> Result<(), String> {
    texts.into_iter().try_for_each(is_address)
}

/// "Cannot `verb` `node`", in the node's words.
pub fn explain(verb: &str, node: &str, error: &slipway_talos::Error) -> Diagnostic {
    Diagnostic::error(format!("Cannot {verb} {node}"), error)
}

pub fn not_refreshed(node: &str, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::warning(format!("Node {node} was not refreshed"), why)
        .advise("Its state is kept as it was.")
}

/// In the peer's types, an `endpoint` that is not set is the node.
pub fn plan_endpoint<M: Model>(
    plan: &mut Plan<M>,
    endpoint: Key<M, Option<String>>,
    node: Key<M, String>,
) {
    match plan.planned().get(node) {
        _ if plan.config().is_set(endpoint) => {}
        Some(node) => plan.set(endpoint, &Some(node)),
        None => plan.set_unknown(endpoint),
    }
}

/// For an argument and its write-only twin.
pub fn require_one<M: Model, T: Field>(
    config: &Partial<'_, M>,
    keys: [Key<M, T>; 2],
    cx: &Context,
) {
    let is_known = keys.iter().all(|key| config.get(*key).is_some());
    let set = keys.iter().filter(|key| config.is_set(**key)).count();
    if set == 0 || (set == 2 && is_known) {
        let detail = format!("Set exactly one of `{}` and `{}`.", keys[0].name(), keys[1].name());
        cx.report(Diagnostic::invalid(detail).at(keys[0]));
    }
}
