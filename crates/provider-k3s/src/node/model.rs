use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_k3s::{Address, Config, Extras, Host, Role, Setup, Taint, Version};
use slipway_plugin::{Model, Parsed, Result, Set};

use crate::K3s;
use crate::checks::{self, Proxy, Texts};
use crate::handle::Handle;
use crate::ssh::{Recorded, Ssh};
use slipway_node_resource::Timeouts;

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
            pub version: Option<Parsed<Version>>,
            /// Instead of `version`: `stable`, `latest`, `testing`, or a minor such as `v1.34`. It is
            /// looked up once, and again when it changes. A new node of a running cluster takes the
            /// servers' version. With neither argument, it is `stable`.
            #[tf(check = checks::channel)]
            pub channel: Option<String>,
            /// Sends the binary and the images from this machine, so that the host needs no way out.
            #[tf(default = false)]
            pub airgap: bool,
            /// The node's settings, as the YAML of k3s's config.yaml. A change restarts k3s.
            pub config: Option<Parsed<Config>>,
            /// Keys of `config` that a newer k3s has and this provider does not know.
            pub extra_config_keys: Option<Set<String>>,
            /// The YAML of k3s's registries.yaml. A change restarts k3s.
            #[tf(check = checks::registries)]
            pub registries: Option<SecretString>,
            /// Variables for the service. A change restarts k3s.
            #[tf(check = checks::environment)]
            pub environment: Option<Texts>,
            /// An HTTP proxy for downloads and for image pulls. A change restarts k3s.
            pub proxy: Option<Proxy>,
            /// Labels to keep on the Node, roles included. Others are left alone.
            #[tf(check = checks::labels)]
            pub labels: Option<Texts>,
            /// Taints to keep on the Node, each as `key=value:Effect`. Others are left alone.
            #[tf(check = checks::taints)]
            pub taints: Option<Set<Parsed<Taint>>>,
            /// Whether an upgrade first moves the pods away. They outlive a restart of k3s.
            #[tf(default = true)]
            pub drain_on_upgrade: bool,
            /// How long pods may take to go. After that an upgrade stops, and a removal goes on.
            #[tf(default = "5m")]
            pub drain_timeout: Duration,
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
    };
}

node!(
    /// A k3s server. It founds the cluster only if every declared server says that there is none;
    /// otherwise it joins. Import it by `[user@]host[:port]`.
    Server {
        /// Its entry in the cluster's `servers`, where other nodes reach it. By default, `ssh.host`.
        pub address: Option<Parsed<Address>>,
        /// YAML that k3s applies, by file name. Removing one leaves its objects in the cluster.
        #[tf(check = checks::manifests)]
        pub manifests: Option<Texts>,
        /// Allows a plan that replaces every server, and so loses all that Kubernetes stores.
        #[tf(default = false)]
        pub allow_cluster_rebuild: bool,
    }
);

node!(
    /// A k3s agent. Import it by `[user@]host[:port]`.
    Agent {
        /// How many agents may be restarted or upgraded at once.
        #[tf(default = 1, range = 1..=1000)]
        pub max_unavailable: u32,
    }
);

node!(
    /// A node of either role. It is no type of the provider.
    Node {
        /// As in [`Server`].
        pub address: Option<Parsed<Address>>,
        /// As in [`Server`].
        pub manifests: Option<Texts>,
        /// As in [`Server`].
        #[tf(default = false)]
        pub allow_cluster_rebuild: bool,
        /// As in [`Agent`].
        #[tf(default = 1)]
        pub max_unavailable: u32,
        /// Which of the two it came from.
        #[tf(default = false)]
        pub is_server: bool,
    }
);

impl Node {
    pub fn role(&self) -> Role {
        if self.is_server { Role::Server } else { Role::Agent }
    }

    pub fn address(&self) -> &Address {
        self.address.as_ref().unwrap_or(&self.ssh.host)
    }

    pub fn extras(&self) -> Extras {
        Extras {
            manifests: self.manifests.clone().unwrap_or_default(),
            labels: self.labels.clone().unwrap_or_default(),
            taints: self.taints.iter().flat_map(|it| &it.0).map(|it| it.0.clone()).collect(),
        }
    }

    pub fn setup(&self) -> Result<Setup> {
        Ok(Setup {
            cluster: self.cluster.open()?,
            role: self.role(),
            name: Some(self.name.clone()),
            address: self.is_server.then(|| self.address().clone()),
            config: self.config.clone().map(|it| it.0).unwrap_or_default(),
            registries: self.registries.as_ref().map(|it| it.expose_secret().into()),
            environment: self.environment.clone().unwrap_or_default(),
            proxy: self.proxy.as_ref().map(Into::into),
            extras: self.extras(),
        })
    }

    /// The host, not yet connected, which must show the keys that `known` has recorded.
    pub fn host(&self, known: &Self, k3s: &K3s) -> Result<std::sync::Arc<Host>> {
        let (host, bastion) = (known.host_key.as_deref(), known.bastion_host_key.as_deref());
        Ok(Host::new(self.ssh.login(k3s.ssh.as_ref(), &Recorded { host, bastion })?))
    }

    pub fn record_keys(&mut self, host: &Host) {
        (self.host_key, self.bastion_host_key) = host.keys();
    }

    pub fn record_expiry(&mut self, probe: &slipway_k3s::Probe) {
        let end = probe.certificates_expire().map(humantime::format_rfc3339_seconds);
        self.certificates_expire_at = end.map(|end| end.to_string());
    }
}
