//! The arguments of both types, and their conversions to and from the engine's values.

use std::time::{Duration, SystemTime};

use secrecy::SecretString;
use slipway_k3s::{
    AppliedNode, HostKeys, ImportedNode, K3sAddress, K3sConfig, K3sNodeSpec, K3sRole, K3sVersion,
    NodeSettings, PriorNode, RefreshedNode, RoleSpec, Taint,
};
use slipway_membership::{Consent, Safeguards};
use slipway_node_resource::snapshot_folder;
use slipway_plugin::{Context, Model, Parsed, Partial, Result, Set, Timeouts};

use crate::checks::{self, ProxyArgument, Texts};
use crate::handle::{ClusterId, Handle};
use crate::ssh::Ssh;

/// In `drift`, since the delete of a tainted node gets no private state.
pub(super) const NEVER_JOINED: &str = "its create did not end";
/// In the private state: what the last refresh or the import found on the host.
const FACTS: &str = "host_facts";
/// In the private state: `config` at the last apply, since a refresh records that of the host.
const APPLIED_CONFIG: &str = "applied_config";

/// Declares a model with the fields that both roles have, and then its own.
macro_rules! node {
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Model, Clone)]
        pub struct $name {
            /// The `handle` of a `k3s_cluster`. Another cluster replaces the node.
            pub cluster: Handle,
            /// The Node's name.
            #[tf(replace, check = checks::node_name)]
            pub name: String,
            /// How to log in as root, or as a user with sudo. What is unset comes from the
            /// provider's `ssh`.
            pub ssh: Ssh,
            /// Any text that changes when the machine is made anew, such as its VM's UUID. The node
            /// then leaves the cluster before the old machine goes, and joins from the new one.
            pub machine_id: Option<String>,
            /// Such as `v1.34.3+k3s1`. A change upgrades in place. The state has the version that
            /// really runs.
            #[tf(optional, computed)]
            pub version: Option<Parsed<K3sVersion>>,
            /// Instead of `version`: `stable`, `latest`, `testing`, or a minor such as `v1.34`. It is
            /// looked up once, and again when it changes. A new node of a running cluster takes the
            /// servers' version. With neither argument, it is `stable`.
            #[tf(check = checks::channel)]
            pub channel: Option<String>,
            /// Sends the binary and the images from this machine, so that the host needs no way out.
            #[tf(default = false)]
            pub airgap: bool,
            /// The node's settings, as the YAML of k3s's config.yaml. A change restarts k3s.
            #[tf(sensitive)]
            pub config: Option<Parsed<K3sConfig>>,
            /// Keys of `config` that a newer k3s has and this provider does not know.
            pub extra_config_keys: Option<Set<String>>,
            /// The YAML of k3s's registries.yaml. A change restarts k3s.
            #[tf(check = checks::registries)]
            pub registries: Option<SecretString>,
            /// Variables for the service. A change restarts k3s.
            #[tf(check = checks::environment)]
            pub environment: Option<Texts>,
            /// An HTTP proxy for downloads and for image pulls. A change restarts k3s.
            pub proxy: Option<ProxyArgument>,
            /// Labels to keep on the Node, roles included. Others are left alone.
            #[tf(check = checks::labels)]
            pub labels: Option<Texts>,
            /// Taints to keep on the Node, each as `key=value:Effect`. Others are left alone.
            #[tf(check = checks::taints)]
            pub taints: Option<Set<Parsed<Taint>>>,
            /// Whether an upgrade first moves the pods away. They outlive a restart of k3s.
            #[tf(default = true)]
            pub drain_on_upgrade: bool,
            /// How long pods may take to go. After that an upgrade or a removal stops.
            #[tf(default = "5m")]
            pub drain_timeout: Duration,
            /// Lets a removal go on past `drain_timeout`, a Bound local volume, and a Kubernetes API
            /// that does not answer. Apply it before you remove the node, or set
            /// `SLIPWAY_FORCE_REMOVAL`.
            #[tf(default = false)]
            pub force_removal: bool,
            $($own)*
            /// How long each operation may take: 20 minutes by default.
            pub timeouts: Option<Timeouts>,
            /// The SSH key that the host showed.
            #[tf(computed)]
            pub host_key: Option<String>,
            /// The bastion's name, and the key that it showed.
            #[tf(computed)]
            pub bastion_host_key: Option<String>,
            /// When the first of the node's own certificates ends. A plan renews them, by a
            /// restart, in their last 89 days.
            #[tf(computed)]
            pub certificates_expire_at: Option<String>,
            /// What the last refresh found amiss on the host. An apply puts it right.
            #[tf(computed)]
            pub drift: Option<Vec<String>>,
        }

        impl $name {
            pub(super) fn spec(&self) -> Result<K3sNodeSpec> {
                let NodeSettings { config, labels, taints } = self.settings();
                Ok(K3sNodeSpec {
                    handle: self.cluster.open()?,
                    name: self.name.clone(),
                    role: self.role(),
                    ssh: (&self.ssh).into(),
                    machine_id: self.machine_id.clone(),
                    version: self.version.map(|it| it.0),
                    channel: self.channel.clone(),
                    airgap: self.airgap,
                    config,
                    registries: self.registries.clone(),
                    environment: self.environment.clone().unwrap_or_default(),
                    proxy: self.proxy.as_ref().map(Into::into),
                    labels,
                    taints,
                    drain_on_upgrade: self.drain_on_upgrade,
                    drain_timeout: self.drain_timeout,
                })
            }

            fn settings(&self) -> NodeSettings {
                NodeSettings {
                    config: self.config.clone().map(|it| it.0).unwrap_or_default(),
                    labels: self.labels.clone().unwrap_or_default(),
                    taints: self.taints.iter().flat_map(|it| &it.0).map(|it| it.0.clone()).collect(),
                }
            }

            pub(super) fn as_prior(&self, cx: &Context) -> Result<PriorNode> {
                let (host, bastion) = (self.host_key.clone(), self.bastion_host_key.clone());
                Ok(PriorNode {
                    name: self.name.clone(),
                    spec: match self.cluster.id {
                        ClusterId::Imported => None,
                        ClusterId::Known(_) => Some(self.spec()?),
                    },
                    settings: self.settings(),
                    applied_config: cx.recall(APPLIED_CONFIG),
                    facts: cx.recall(FACTS),
                    version: self.version.map(|it| it.0),
                    host_keys: HostKeys { host, bastion },
                    drift: self.drift.clone().unwrap_or_default(),
                    has_joined: self.has_joined(),
                })
            }

            pub(super) fn has_joined(&self) -> bool {
                !self.drift.iter().flatten().any(|it| it == NEVER_JOINED)
            }

            pub(super) fn remember_config(&self, cx: &Context) {
                cx.remember(APPLIED_CONFIG, &self.settings().config.masked(&K3sConfig::default()));
            }

            /// Fills in what the plan left unknown.
            pub(super) fn record_applied(&mut self, node: &AppliedNode) {
                self.version = Some(Parsed(node.version));
                if self.host_key.is_none() {
                    self.record_keys(node.host_keys.clone());
                }
                if self.certificates_expire_at.is_none() {
                    self.certificates_expire_at = node.certificates_expire_at.map(timestamp);
                }
            }

            /// An argument that is unset stays so, unless the host has something to say of it.
            pub(super) fn record_refreshed(&mut self, found: RefreshedNode, cx: &Context) {
                cx.remember(FACTS, &found.facts);
                if cx.recall::<K3sConfig>(APPLIED_CONFIG).is_none() {
                    self.remember_config(cx);
                }
                let K3sNodeSpec { version, config, labels, taints, .. } = found.spec;
                self.version = version.map(Parsed);
                if self.config.is_some() || !config.is_empty() {
                    self.config = Some(Parsed(config));
                }
                self.labels = self.labels.take().and(Some(labels));
                let taints = Set(taints.into_iter().map(Parsed).collect());
                self.taints = self.taints.take().and(Some(taints));
                self.record_keys(found.host_keys);
                // It has joined once a refresh has found nothing amiss.
                let is_unjoined = !self.has_joined() && !found.drift.is_empty();
                self.drift = Some(found.drift);
                self.drift.iter_mut().for_each(|it| it.extend(is_unjoined.then(|| NEVER_JOINED.into())));
                if let Some(end) = found.certificates_expire_at {
                    self.certificates_expire_at = end.map(timestamp);
                }
            }

            pub(super) fn imported(ssh: &Ssh, found: ImportedNode, cx: &Context) -> Result<Self> {
                cx.remember(FACTS, &found.facts);
                let mut node = Self::from_fields([
                    Self::CLUSTER.encode(&Handle::imported()),
                    Self::NAME.encode(&found.name),
                    Self::SSH.encode(ssh),
                ])?;
                node.version = found.version.map(Parsed);
                let NodeSettings { config, labels, taints } = found.settings;
                node.config = Some(Parsed(config)).filter(|config| !config.is_empty());
                node.labels = Some(labels).filter(|all| !all.is_empty());
                let taints = Set(taints.into_iter().map(Parsed).collect());
                node.taints = Some(taints).filter(|all| !all.0.is_empty());
                node.registries = found.registries;
                node.environment = Some(found.environment).filter(|all| !all.is_empty());
                node.record_keys(found.host_keys);
                node.drift = Some(found.drift);
                node.certificates_expire_at = found.certificates_expire_at.map(timestamp);
                Ok(node)
            }

            fn record_keys(&mut self, keys: HostKeys) {
                (self.host_key, self.bastion_host_key) = (keys.host, keys.bastion);
            }
        }
    };
}

node!(
    /// A k3s server. It bootstraps the cluster only if every declared server says that there is
    /// none; otherwise it joins. Import it by `[user@]host[:port]`.
    Server {
        /// Its entry in the cluster's `servers`, where other nodes reach it. By default, `ssh.host`.
        pub address: Option<Parsed<K3sAddress>>,
        /// YAML that k3s applies, by file name. Removing one leaves its objects in the cluster.
        #[tf(check = checks::manifests)]
        pub manifests: Option<Texts>,
        /// Allows a plan that ends in a new, empty cluster: one that replaces every server, or that
        /// meets servers which have all lost their data.
        #[tf(default = false)]
        pub allow_cluster_rebuild: bool,
        /// Where a snapshot is saved, on the machine that runs the apply: of etcd before an upgrade,
        /// and of etcd or SQLite before the last copy is wiped. It holds the cluster's Secrets. `""`
        /// saves none.
        #[tf(default = "etcd-snapshots")]
        pub snapshot_directory: String,
    }
);

node!(
    /// A k3s agent. Import it by `[user@]host[:port]`.
    Agent {
        /// How many agents may be restarted, upgraded or removed at once.
        #[tf(default = 1, range = 1..=1000)]
        pub max_unavailable: u32,
    }
);

impl Server {
    pub(super) const ROLE: K3sRole = K3sRole::Server;

    fn role(&self) -> RoleSpec {
        RoleSpec::Server {
            address: self.address.clone().map(|it| it.0),
            manifests: self.manifests.clone().unwrap_or_default(),
            allow_cluster_rebuild: self.allow_cluster_rebuild,
            snapshot_folder: snapshot_folder(&self.snapshot_directory),
        }
    }

    pub(super) fn has_known_address(planned: &Partial<'_, Self>) -> bool {
        planned.get(Self::ADDRESS).is_some()
    }

    pub(super) fn snapshot_directory(&self) -> &str {
        &self.snapshot_directory
    }

    pub(super) fn permissions(planned: &Partial<'_, Self>) -> (Consent, Safeguards) {
        let may_rebuild = planned.get(Self::ALLOW_CLUSTER_REBUILD) == Some(true);
        let (force, snapshot_directory) =
            (planned.get(Self::FORCE_REMOVAL), planned.get(Self::SNAPSHOT_DIRECTORY));
        (Consent { may_rebuild, restore_snapshot: None }, Safeguards { force, snapshot_directory })
    }
}

impl Agent {
    pub(super) const ROLE: K3sRole = K3sRole::Agent;

    fn role(&self) -> RoleSpec {
        RoleSpec::Agent { max_unavailable: self.max_unavailable }
    }

    pub(super) fn has_known_address(_: &Partial<'_, Self>) -> bool {
        true
    }

    pub(super) fn snapshot_directory(&self) -> &str {
        ""
    }

    pub(super) fn permissions(planned: &Partial<'_, Self>) -> (Consent, Safeguards) {
        let force = planned.get(Self::FORCE_REMOVAL);
        (Consent::default(), Safeguards { force, snapshot_directory: None })
    }
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
