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
            /// The cluster that the node belongs to. Set it to the `handle` of a `k3s_cluster`. A
            /// change to the handle of another cluster replaces the node, which wipes its k3s data.
            /// A change within the same cluster can restart k3s, as described for the arguments of
            /// `k3s_cluster`.
            pub cluster: Handle,
            /// The name of the Kubernetes Node.
            #[tf(replace, check = checks::node_name)]
            pub name: String,
            /// How to connect to the host, as root or as a user with sudo. Values that you leave
            /// out come from the provider's `ssh`. A change makes Slipway connect with the new
            /// values, and does not replace the node. To move the node to another machine, change
            /// `machine_id` too.
            pub ssh: Ssh,
            /// Any string that changes when the machine is recreated, such as the VM's UUID. A
            /// change replaces the node: it leaves the cluster before the old machine is destroyed,
            /// and joins from the new one. A value that is unknown in the plan also replaces the
            /// node. Setting a known value for the first time, or removing the argument, does not.
            pub machine_id: Option<String>,
            /// The k3s version, such as `v1.34.3+k3s1`. The state records the version that is
            /// actually running. Without it, `channel` decides. A change upgrades the node in
            /// place, which restarts k3s and by default drains the node first. A downgrade or a
            /// skipped minor version fails the plan.
            #[tf(optional, computed)]
            pub version: Option<Parsed<K3sVersion>>,
            /// The release channel to install from, instead of `version`: `stable`, `latest`,
            /// `testing`, or a minor version such as `v1.34`. It is looked up at the install, and
            /// not on later plans. A new node of a running cluster takes the servers' version,
            /// unless the channel names another minor version. Defaults to `stable` if `version` is
            /// not set either. Changing it to another channel upgrades the node to that channel's
            /// current release.
            #[tf(check = checks::channel)]
            pub channel: Option<String>,
            /// Uploads the k3s binary and its images from the machine that runs the apply, so that
            /// the host needs no internet access. A change restarts nothing, and takes effect the
            /// next time that an apply works on the host.
            #[tf(default = false)]
            pub airgap: bool,
            /// The node's k3s settings, as YAML in the format of k3s's config.yaml. A change
            /// restarts k3s without draining the node. The plan fails for a setting that cannot
            /// change once the node has run, such as `data-dir`.
            #[tf(sensitive)]
            pub config: Option<Parsed<K3sConfig>>,
            /// Keys in `config` that a newer k3s has and this provider does not know yet. Listing a
            /// key here lets it pass validation. A change is only recorded, and restarts nothing.
            pub extra_config_keys: Option<Set<String>>,
            /// Registry mirrors and credentials, as YAML in the format of k3s's registries.yaml. A
            /// change restarts k3s without draining the node.
            #[tf(check = checks::registries)]
            pub registries: Option<SecretString>,
            /// Environment variables for the k3s service. Names that start with `K3S_` are an
            /// error; use `config` for those settings. A change restarts k3s without draining the
            /// node.
            #[tf(check = checks::environment)]
            pub environment: Option<Texts>,
            /// An HTTP proxy for downloading k3s and pulling images. A change restarts k3s without
            /// draining the node.
            pub proxy: Option<ProxyArgument>,
            /// Labels to keep on the Node, including role labels. Labels that others set are left
            /// alone. A change is made through the Kubernetes API, without a restart.
            #[tf(check = checks::labels)]
            pub labels: Option<Texts>,
            /// Taints to keep on the Node, each as `key=value:Effect`. Taints that others set are
            /// left alone. A change is made through the Kubernetes API, without a restart.
            #[tf(check = checks::taints)]
            pub taints: Option<Set<Parsed<Taint>>>,
            /// Whether to drain the node before an upgrade. Pods that are not drained keep running
            /// while k3s restarts. A change is only recorded, and restarts nothing.
            #[tf(default = true)]
            pub drain_on_upgrade: bool,
            /// How long a drain may take, as a duration. After that the upgrade or removal fails,
            /// unless the removal is forced. A change is only recorded, and restarts nothing.
            #[tf(default = "5m")]
            pub drain_timeout: Duration,
            /// Lets the node be removed even if its drain exceeds `drain_timeout`, it holds a Bound
            /// local volume, or the Kubernetes API is unreachable. Apply this setting before you
            /// remove the node from the configuration, or set `SLIPWAY_FORCE_REMOVAL` to the node's
            /// name for one command. A change is only recorded, and restarts nothing.
            #[tf(default = false)]
            pub force_removal: bool,
            $($own)*
            /// How long creating, updating and deleting the node may take. Defaults to 20 minutes
            /// for each operation. A change is only recorded, and restarts nothing.
            pub timeouts: Option<Timeouts>,
            /// The SSH host key that the host presented. Unless `ssh.host_key` is set, later
            /// connections require this key.
            #[tf(computed)]
            pub host_key: Option<String>,
            /// The bastion's address, followed by the SSH host key that it presented.
            #[tf(computed)]
            pub bastion_host_key: Option<String>,
            /// When the first of the node's own certificates expires. In their last 89 days, a plan
            /// renews them by restarting k3s.
            #[tf(computed)]
            pub certificates_expire_at: Option<String>,
            /// The problems that the last refresh found on the host, such as a stopped service or
            /// an edited file. The next apply tries to repair them, which may restart k3s.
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
    /// Installs and manages a k3s server (a control plane) on an existing host, over SSH. It
    /// bootstraps the cluster only if none of the cluster's `servers` holds any data, and otherwise
    /// joins. Destroying it drains the node, removes its etcd member and its Node, and uninstalls
    /// k3s, which deletes k3s's data on the host. Import it with the ID `[user@]host[:port]`.
    Server {
        /// The address at which other nodes reach this server. It must be listed in the cluster's
        /// `servers`. Defaults to `ssh.host`. A change restarts k3s, and cannot move an etcd member
        /// to another address.
        pub address: Option<Parsed<K3sAddress>>,
        /// Kubernetes manifests that k3s applies automatically, as a map from file name to YAML. A
        /// change rewrites the files without a restart. Removing a manifest leaves its objects in
        /// the cluster.
        #[tf(check = checks::manifests)]
        pub manifests: Option<Texts>,
        /// Allows a plan that results in a new, empty cluster, because it replaces every server or
        /// because all servers have lost their data. A change is only recorded, and restarts
        /// nothing.
        #[tf(default = false)]
        pub allow_cluster_rebuild: bool,
        /// The directory for snapshots, on the machine that runs the apply. Slipway saves a
        /// snapshot of etcd before an upgrade, and of etcd or SQLite before it wipes the last copy
        /// of the data. Snapshots contain the cluster's Secrets. Set `""` to save none. A change is
        /// only recorded, and restarts nothing.
        #[tf(default = "etcd-snapshots")]
        pub snapshot_directory: String,
    }
);

node!(
    /// Installs and manages a k3s agent (a worker) on an existing host, over SSH. Destroying it
    /// drains the node, deletes its Node, and uninstalls k3s, which deletes k3s's data on the host.
    /// Import it with the ID `[user@]host[:port]`.
    Agent {
        /// How many agents may be restarted, upgraded or removed at the same time. A change is only
        /// recorded, and restarts nothing.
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
