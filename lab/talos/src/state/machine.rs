//! A whole machine, and the names and addresses that follow from its parts.

use std::net::Ipv4Addr;
use std::sync::Arc;

use super::{Boot, Mode, SystemDisk};
use crate::config::Config;
use crate::{Hardware, Platform};

pub(crate) struct State {
    pub hardware: Hardware,
    /// Those that it has, or had when it last ran.
    pub addresses: Vec<Ipv4Addr>,
    pub disk: SystemDisk,
    pub boot: Boot,
    pub boots: u32,
    pub counts: Counts,
    pub console: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub bootstraps: u32,
    pub clusters_bootstrapped: u32,
    pub snapshot_uploads: u32,
    pub machined_crashes: u32,
    pub api_server_starts: u32,
}

impl State {
    /// Where etcd and the API server listen.
    pub fn address(&self) -> Ipv4Addr {
        self.addresses.first().copied().unwrap_or(self.hardware.address)
    }

    /// Where a client outside the cluster reaches the machine.
    pub fn public_addresses(&self) -> Vec<Ipv4Addr> {
        self.hardware.floating.map_or_else(|| self.addresses.clone(), |floating| vec![floating])
    }

    /// Whether another node reaches this one there.
    pub fn is_at(&self, address: Ipv4Addr) -> bool {
        self.addresses.contains(&address)
            || self.boot.shared_addresses.held.contains(&address)
            || self.hardware.floating == Some(address)
    }

    /// Only a cloud's metadata tells a machine of its floating address.
    pub fn external_address(&self) -> Option<Ipv4Addr> {
        self.hardware.floating.filter(|_| self.hardware.platform == Platform::OpenStack)
    }

    pub fn known_addresses(&self) -> Vec<Ipv4Addr> {
        let own = self.addresses.iter().chain(&self.boot.shared_addresses.held);
        own.copied().chain(self.external_address()).collect()
    }

    /// The names that every server certificate of this machine carries.
    pub fn own_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.known_addresses().iter().map(Ipv4Addr::to_string).collect();
        let shared = &self.boot.shared_addresses;
        names.extend(shared.ever_held.difference(&shared.held).map(Ipv4Addr::to_string));
        names.extend([self.hostname(), self.fqdn()]);
        names.dedup();
        names
    }

    pub fn serves_kubernetes(&self) -> bool {
        self.boot.is_api_server_ready && self.boot.is_up("etcd")
    }

    /// The host name, with its domain if it has one.
    pub fn fqdn(&self) -> String {
        let config = &self.boot.config;
        let stable = self.disk.stable_hostname.as_deref().filter(|_| config.has_stable_hostname());
        match config.hostname().or(self.hardware.hostname.as_deref()).or(stable) {
            Some(name) => name.to_owned(),
            None => format!("talos-{}", self.address().to_string().replace('.', "-")),
        }
    }

    pub fn hostname(&self) -> String {
        self.fqdn().split('.').next().unwrap_or_default().to_owned()
    }

    /// The name of the Kubernetes Node.
    pub fn nodename(&self) -> String {
        let with_domain = self.boot.config.machine.kubelet.register_with_fqdn == Some(true);
        let mut name = if with_domain { self.fqdn() } else { self.hostname() };
        name = name.to_ascii_lowercase().replace('_', "-");
        name.retain(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
        name.trim_matches(['-', '.']).to_owned()
    }

    pub fn is_time_sync_disabled(&self) -> bool {
        let config = &self.boot.config;
        self.hardware.is_container()
            || config.at("/machine/time/disabled") == true
            || config.documents_of("TimeSyncConfig").any(|it| it["enabled"] == false)
    }

    pub fn is_running_control_plane(&self) -> bool {
        self.boot.mode == Mode::Configured && self.boot.config.is_control_plane()
    }

    pub fn adopt_config(&mut self, config: Config) {
        self.boot.config = Arc::new(config);
        self.save_config(self.boot.config.clone());
    }

    pub fn save_config(&mut self, config: Arc<Config>) {
        if self.disk.installation.is_some() {
            self.disk.config = config.clone();
        }
        self.boot.saved_config = Some(config);
    }
}
