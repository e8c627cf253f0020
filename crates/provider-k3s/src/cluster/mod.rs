//! `k3s_cluster`. It lives in the state alone.

mod changes;

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_k3s::{
    CaHash, ClusterHandle, ClusterSecret, ClusterSpec, ConfigScope, External, InvalidSecret,
    K3sAddress, K3sAuthority, K3sCluster, K3sConfig, K3sDatastore, K3sEndpoint, SshSpec, Token,
};
use slipway_plugin::{
    Context, Diagnostic, Model, Parsed, Partial, Path, Plan, Resource, Result, Set, async_trait,
};

use crate::checks;
use crate::handle::{ClusterId, Handle};
use crate::provider::{K3s, failed};
use crate::ssh::Ssh;

const IMPORT_LIMIT: Duration = Duration::from_secs(60);

/// Holds what the nodes of a k3s cluster share: the endpoint, the datastore, the common settings,
/// the CAs and the tokens. It generates the CAs and tokens before any node exists, so that Slipway
/// can verify every server from the start. It exists only in the state: destroying it contacts no
/// host, and discards the CAs and tokens. Import it from any server with the ID
/// `[user@]host[:port]`. If the CAs have been rotated, append `,ID` to keep the `handle.id` that
/// the nodes already have.
#[derive(Model, Clone)]
pub struct ClusterResource {
    /// The cluster's name in kubeconfigs and in the names of snapshot files. A change issues each
    /// `k3s_kubeconfig` again, and restarts nothing.
    name: String,
    /// The URL at which agents and clients reach the Kubernetes API, such as
    /// `https://192.0.2.10:6443`. It can be a load balancer, a virtual IP address or one server.
    /// Its host is added to every server's `tls-san`. A change restarts k3s on the agents. If the
    /// host changes, it also restarts the servers, one at a time.
    endpoint: Parsed<K3sEndpoint>,
    /// The `address` of every `k3s_server` of the cluster. The order does not matter, and no server
    /// is special. Leave it out if all servers come from `k3s_cloud_init`. A change restarts only
    /// nodes that have a `proxy` which a new address would not bypass.
    servers: Option<Set<Parsed<K3sAddress>>>,
    /// Stores the cluster's data in SQLite instead of embedded etcd. Such a cluster can never have
    /// more than one server. A change fails the plan.
    #[tf(default = false)]
    sqlite: bool,
    /// The address of an external datastore: `mysql://user:password@tcp(host:3306)/database`,
    /// `postgres://user:password@host:5432/database`, or etcd URLs separated by commas. Without it,
    /// the cluster uses embedded etcd, or SQLite if `sqlite` is set. A change restarts k3s on the
    /// servers, one at a time, and copies no data. Adding or removing the argument fails the plan.
    #[tf(check = checks::datastore_endpoint)]
    datastore_endpoint: Option<SecretString>,
    /// The certificate of the CA that signed the external datastore's certificate, as PEM. A change
    /// restarts k3s on the servers, one at a time.
    datastore_ca_certificate: Option<String>,
    /// The client certificate that the servers present to the external datastore, as PEM. A change
    /// restarts k3s on the servers, one at a time.
    datastore_client_certificate: Option<String>,
    /// The private key of `datastore_client_certificate`, as PEM. A change restarts k3s on the
    /// servers, one at a time.
    datastore_client_key: Option<SecretString>,
    /// k3s settings for every server, as YAML in the format of k3s's config.yaml. Settings that
    /// must be equal on all servers can be set only here. A change restarts k3s on the servers, one
    /// at a time, and then on the agents if they read that setting. The plan fails for a setting
    /// that k3s cannot change in a running cluster, such as `cluster-cidr`.
    #[tf(sensitive)]
    config: Option<Parsed<K3sConfig>>,
    /// Keys in `config` that a newer k3s has and this provider does not know yet. Listing a key
    /// here lets it pass validation. A change is only recorded, and restarts nothing.
    extra_config_keys: Option<Set<String>>,
    /// The server token, in k3s's short or full (`K10...`) format. It also encrypts the CAs in the
    /// datastore. Without it, a token is generated. A change restarts k3s on the servers, one at a
    /// time, and works only after you have run `k3s token rotate`.
    #[tf(optional, computed, check = password)]
    token: Option<SecretString>,
    /// The token that agents join with. It gives no access to the servers' secrets. Without it, a
    /// token is generated. A change fails the plan, with one exception: an agent token that equals
    /// `token` follows a rotation of `token`, which also restarts the agents.
    #[tf(optional, computed, check = password)]
    agent_token: Option<SecretString>,
    /// The cluster's CAs, under the keys `server`, `client`, `request_header`, `etcd_peer` and
    /// `etcd_server`. Without it, all five are generated. A change does not rotate the CAs in the
    /// cluster, so make it only after `k3s certificate rotate-ca`. A change of the `server` CA
    /// restarts k3s on the nodes if its hash changes, and fails the plan if the new bundle shares
    /// no certificate with the old one.
    #[tf(optional, computed)]
    certificate_authorities: Option<BTreeMap<String, CaArgument>>,
    /// The value to pass as the `cluster` argument of `k3s_server`, `k3s_agent`, `k3s_kubeconfig`
    /// and `k3s_cloud_init`.
    #[tf(computed)]
    handle: Option<Handle>,
    /// The certificate of the CA that clients use to verify the Kubernetes API, as PEM.
    #[tf(computed)]
    ca_certificate: Option<String>,
    /// The SHA-256 hash of `ca_certificate`, as it appears in a full (`K10...`) token.
    #[tf(computed)]
    ca_hash: Option<String>,
    /// The agent token in the full (`K10...`) format, for joining an agent that you install without
    /// Slipway.
    #[tf(computed)]
    agent_join_token: Option<SecretString>,
}

#[derive(Model, Clone)]
struct CaArgument {
    /// The CA's certificate, as PEM. For an intermediate CA, append its chain up to the root.
    certificate: String,
    /// The CA's private key, as PEM.
    key: SecretString,
}

fn password(token: SecretString) -> Result<(), String> {
    let token = token.expose_secret().parse::<Token>();
    token.and_then(|token| token.password().map(drop)).map_err(|error| error.to_string())
}

fn declared(authorities: &BTreeMap<String, K3sAuthority>) -> BTreeMap<String, CaArgument> {
    let entry = |(name, ca): (&String, &K3sAuthority)| {
        let K3sAuthority { certificate, key } = ca.clone();
        (name.clone(), CaArgument { certificate, key: key.into() })
    };
    authorities.iter().map(entry).collect()
}

fn checked(spec: &ClusterSpec) -> Result<K3sCluster> {
    spec.to_cluster().map_err(|InvalidSecret { secret, why }| {
        Diagnostic::invalid(why).at(match secret {
            ClusterSecret::Token => Path::from(ClusterResource::TOKEN),
            ClusterSecret::AgentToken => ClusterResource::AGENT_TOKEN.into(),
            ClusterSecret::Authorities => ClusterResource::CERTIFICATE_AUTHORITIES.into(),
        })
    })
}

impl ClusterResource {
    /// Generates what is unset, and works out the outputs.
    fn complete(mut self) -> Result<Self> {
        let mut spec = self.spec();
        spec.generate_missing_secrets().map_err(failed("Cannot generate the CAs"))?;
        let cluster = checked(&spec)?;
        let handle = match self.handle.take().and_then(|handle| handle.id.known()) {
            Some(id) => ClusterHandle { id, cluster },
            None => ClusterHandle::new(cluster),
        };
        let ca = handle.cluster.authorities.server();
        Ok(Self {
            token: spec.token,
            agent_token: spec.agent_token,
            certificate_authorities: spec.authorities.as_ref().map(declared),
            handle: Some(Handle::from(&handle)),
            ca_certificate: Some(ca.to_string()),
            ca_hash: Some(ca.hash().to_string()),
            agent_join_token: Some(handle.cluster.agent_token().into()),
            ..self
        })
    }

    fn spec(&self) -> ClusterSpec {
        let entry = |(name, ca): (&String, &CaArgument)| {
            let (certificate, key) = (ca.certificate.clone(), ca.key.expose_secret().into());
            (name.clone(), K3sAuthority { certificate, key })
        };
        let authorities = self.certificate_authorities.as_ref();
        ClusterSpec {
            name: self.name.clone(),
            endpoint: self.endpoint.0.clone(),
            servers: self.servers.iter().flat_map(|it| &it.0).map(|it| it.0.clone()).collect(),
            datastore: self.datastore(),
            config: self.config.clone().map(|it| it.0).unwrap_or_default(),
            token: self.token.clone(),
            agent_token: self.agent_token.clone(),
            authorities: authorities.map(|all| all.iter().map(entry).collect()),
        }
    }

    fn datastore(&self) -> K3sDatastore {
        match &self.datastore_endpoint {
            Some(endpoint) => K3sDatastore::External(External {
                endpoint: endpoint.expose_secret().trim().into(),
                ca_certificate: self.datastore_ca_certificate.clone(),
                client_certificate: self.datastore_client_certificate.clone(),
                client_key: self.datastore_client_key.as_ref().map(|it| it.expose_secret().into()),
            }),
            None if self.sqlite => K3sDatastore::Sqlite,
            None => K3sDatastore::Etcd,
        }
    }
}

#[async_trait]
impl Resource for ClusterResource {
    type Provider = K3s;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let extra_keys = config.get(Self::EXTRA_CONFIG_KEYS);
        checks::config(config.value(Self::CONFIG), extra_keys, ConfigScope::Cluster, cx);
        let refuse = |path: Path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
        let is_external = config.is_set(Self::DATASTORE_ENDPOINT);
        let has_certificate = config.is_set(Self::DATASTORE_CLIENT_CERTIFICATE);
        if has_certificate != config.is_set(Self::DATASTORE_CLIENT_KEY) {
            let detail = "Set both `datastore_client_certificate` and `datastore_client_key`, or \
                          neither.";
            refuse(Self::DATASTORE_CLIENT_CERTIFICATE.into(), detail);
        }
        if !is_external && (has_certificate || config.is_set(Self::DATASTORE_CA_CERTIFICATE)) {
            refuse(Path::default(), "The datastore's certificates need `datastore_endpoint`.");
        }
        let servers = config.value(Self::SERVERS).map_or(0, |servers| servers.0.len());
        match config.get(Self::SQLITE) {
            Some(true) if config.value(Self::DATASTORE_ENDPOINT).is_some() => {
                refuse(Self::SQLITE.into(), "Set either `sqlite` or `datastore_endpoint`.");
            }
            Some(true) if servers > 1 => refuse(
                Self::SERVERS.into(),
                "A cluster with `sqlite = true` can have only one server.",
            ),
            Some(false) if servers == 2 && !is_external => {
                let detail = "With two members, etcd needs both for quorum, so neither server \
                              can be restarted or upgraded. Use one server or three.";
                cx.report(
                    Diagnostic::warning("The cluster has two servers", detail).at(Self::SERVERS),
                );
            }
            _ => {}
        }
    }

    /// A new server must find the cluster, also on servers that are no longer declared.
    fn opened(&self, k3s: &K3s) {
        if let Some(Ok(handle)) = self.handle.as_ref().map(Handle::open) {
            k3s.engine.clusters.get(&handle.id).meet_control_planes(&handle.server_addresses());
        }
    }

    async fn plan(plan: &mut Plan<Self>, _: Option<&K3s>, cx: &Context) -> Result<()> {
        let part = |name| Path::from(Self::HANDLE).attribute(name);
        let Some(prior) = plan.prior().cloned() else {
            // Only to refuse now what create would refuse.
            plan.config().known().map(Self::complete).transpose()?;
            changes::check_new_settings(plan)?;
            // Nodes are replaced when the ID is unknown, so they must see that much.
            plan.set(Self::HANDLE, &Some(Handle::imported()));
            ["id", "servers", "settings"].into_iter().for_each(|name| plan.set_unknown(part(name)));
            return Ok(());
        };
        if !plan.is_update() {
            return Ok(());
        }
        changes::check_change(plan, &prior, cx).await?;
        changes::check_new_settings(plan)?;
        if let Some(planned) = plan.planned().known() {
            let planned = planned.complete()?;
            plan.set(Self::HANDLE, &planned.handle);
            plan.set(Self::CA_CERTIFICATE, &planned.ca_certificate);
            plan.set(Self::CA_HASH, &planned.ca_hash);
            plan.set(Self::AGENT_JOIN_TOKEN, &planned.agent_join_token);
            return Ok(());
        }
        if plan.may_change(Self::SERVERS) {
            plan.set_unknown(part("servers"));
        }
        let trust_may_change =
            plan.may_change(Self::CERTIFICATE_AUTHORITIES) || plan.may_change(Self::AGENT_TOKEN);
        if trust_may_change {
            plan.set_unknown(Self::CA_CERTIFICATE);
            plan.set_unknown(Self::CA_HASH);
            plan.set_unknown(Self::AGENT_JOIN_TOKEN);
        }
        let settings_may_change = [
            plan.may_change(Self::NAME),
            plan.may_change(Self::ENDPOINT),
            plan.may_change(Self::SQLITE),
            plan.may_change(Self::DATASTORE_ENDPOINT),
            plan.may_change(Self::DATASTORE_CA_CERTIFICATE),
            plan.may_change(Self::DATASTORE_CLIENT_CERTIFICATE),
            plan.may_change(Self::DATASTORE_CLIENT_KEY),
            plan.may_change(Self::CONFIG),
            plan.may_change(Self::TOKEN),
        ];
        if trust_may_change || settings_may_change.contains(&true) {
            plan.set_unknown(part("settings"));
        }
        Ok(())
    }

    async fn create(self, _: &K3s, _: &Context) -> Result<Self> {
        self.complete()
    }

    async fn read(self, _: &K3s, _: &Context) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn update(self, prior: Self, _: &K3s, _: &Context) -> Result<Self> {
        Self { handle: prior.handle, ..self }.complete()
    }

    async fn delete(self, _: &K3s, _: &Context) -> Result<()> {
        Ok(())
    }

    async fn import(id: &str, k3s: &K3s, cx: &Context) -> Result<Self> {
        let (login, kept) = id.split_once(',').map_or((id, None), |(login, id)| (login, Some(id)));
        let kept = kept.map(str::parse::<CaHash>).transpose().map_err(|_| {
            Diagnostic::error(
                "Invalid import ID",
                "After the comma, write the cluster's `handle.id`.",
            )
        })?;
        let ssh = SshSpec::from(&Ssh::from_import_id(login)?);
        let found = k3s.engine.import_cluster(&ssh, &cx.deadline(IMPORT_LIMIT)).await;
        let found = found.map_err(failed("Cannot import the cluster"))?;
        let mut cluster = Self::from_fields([
            Self::NAME.encode(&found.name),
            Self::ENDPOINT.encode(&Parsed(found.endpoint)),
        ])?;
        cluster.servers = Some(Set(found.servers.into_iter().map(Parsed).collect()));
        cluster.sqlite = found.datastore == K3sDatastore::Sqlite;
        if let K3sDatastore::External(external) = found.datastore {
            cluster.datastore_endpoint = Some(external.endpoint.into());
            cluster.datastore_ca_certificate = external.ca_certificate;
            cluster.datastore_client_certificate = external.client_certificate;
            cluster.datastore_client_key = external.client_key.map(Into::into);
        }
        cluster.config = Some(Parsed(found.config)).filter(|config| !config.is_empty());
        cluster.token = Some(found.server_password.into());
        cluster.agent_token = Some(found.agent_password.into());
        cluster.certificate_authorities = Some(declared(found.authorities.all()));
        cluster.handle =
            kept.map(|id| Handle { id: ClusterId::Known(id.to_string()), ..Handle::imported() });
        cluster.complete()
    }
}
