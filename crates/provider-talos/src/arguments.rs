//! The arguments that several types share.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{Context, Diagnostic, Field, Key, Model, Partial, Plan, Result};
use slipway_talos::{TalosAddress, TalosNotice, check_patches};
use slipway_talos_config::ClientCredentials;

use crate::notices::diagnostic;

/// What the upstream provider's types wait for a node.
pub const USUAL_TIMEOUT: Duration = Duration::from_secs(600);

/// A null is skipped, so that a patch can be conditional.
pub(crate) type Patches = Option<Vec<Option<String>>>;

/// For when no config can be made yet: checks each patch that is known by itself.
pub(crate) fn check_known_patches<M: Model>(
    config: &Partial<'_, M>,
    key: Key<M, Patches>,
) -> Result<()> {
    let known = Vec::from_iter(config.items(key).into_iter().map(Option::flatten));
    check_patches(&known).map_err(diagnostic)
}

/// A list in which siderolabs' provider reads a null as an empty text.
pub(crate) type Texts = Option<Vec<Option<String>>>;

pub fn texts(list: &Texts) -> Vec<String> {
    list.iter().flatten().map(|text| text.clone().unwrap_or_default()).collect()
}

/// Credentials for the Talos API.
#[derive(Model, Clone)]
pub(crate) struct ClientConfiguration {
    /// The certificate of the Talos CA, as base64-encoded PEM.
    pub ca_certificate: String,
    /// The client certificate, as base64-encoded PEM.
    pub client_certificate: String,
    /// The private key of the client certificate, as base64-encoded PEM.
    pub client_key: SecretString,
}

impl ClientConfiguration {
    pub fn credentials(&self) -> Result<ClientCredentials> {
        let (ca, certificate) = (&self.ca_certificate, &self.client_certificate);
        ClientCredentials::from_base64(ca, certificate, self.client_key.expose_secret())
            .map_err(|cause| diagnostic(TalosNotice::unusable_client(cause)))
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
pub(crate) struct ReadTimeout {
    /// How long the read may wait, such as `"5m"`. Defaults to 10 minutes.
    pub read: Option<Duration>,
}

impl ReadTimeout {
    pub fn of(timeouts: &Option<Self>) -> Duration {
        timeouts.as_ref().and_then(|it| it.read).unwrap_or(USUAL_TIMEOUT)
    }
}

pub fn address(text: &str) -> Result<TalosAddress> {
    text.parse().map_err(Diagnostic::invalid)
}

pub fn is_address(text: String) -> Result<(), String> {
    text.parse::<TalosAddress>().map(drop)
}

pub fn are_address_pairs(pairs: BTreeMap<String, String>) -> Result<(), String> {
    pairs.into_iter().flat_map(<[String; 2]>::from).try_for_each(is_address)
}

pub fn are_addresses(texts: Vec<String>) -> Result<(), String> {
    texts.into_iter().try_for_each(is_address)
}

/// In the upstream provider's types, an `endpoint` that is not set is the node.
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
