//! How a lab is set up.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use crate::{LoadBalancerOption, proxmox};

/// Where a cloud runs. A lab that finds it set adds a project to that cloud, and starts none.
pub(crate) const CLOUD_VARIABLE: &str = "LAB_OPENSTACK_DIR";

#[derive(Clone, Debug)]
pub struct Options {
    /// The binary whose providers the mirror offers. By default, the one beside this program.
    pub slipway: PathBuf,
    /// The folder that `scripts/setup` fills. By default `SLIPWAY_TOOLS`, or else its usual place.
    pub tools: PathBuf,
    /// Added to every request to Proxmox and to a Talos node.
    pub latency: Duration,
    /// Whether the guests that boot Debian get real hosts.
    pub hosts: bool,
    /// Whether Talos clusters run the real controller manager and scheduler.
    pub controllers: bool,
    /// Whether to start a real OpenStack control plane, which needs root.
    pub openstack: bool,
    /// The folder of a control plane that already runs, to add a project to instead.
    pub running_cloud: Option<PathBuf>,
    pub load_balancers: Vec<LoadBalancerOption>,
    pub proxmox_version: proxmox::Version,
    pub proxmox_layout: proxmox::Layout,
}

impl Options {
    /// Whether the lab must be started inside a [`crate::Namespace`].
    pub fn needs_namespace(&self) -> bool {
        self.hosts
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            slipway: env::current_exe().unwrap_or_default().with_file_name("slipway"),
            tools: folder("SLIPWAY_TOOLS").unwrap_or_else(|| cache().join("tools")),
            latency: Duration::ZERO,
            hosts: false,
            controllers: false,
            openstack: false,
            running_cloud: folder(CLOUD_VARIABLE),
            load_balancers: Vec::new(),
            proxmox_version: proxmox::Version::default(),
            proxmox_layout: proxmox::Layout::default(),
        }
    }
}

/// The same rule as in `scripts/setup`.
fn cache() -> PathBuf {
    folder("SLIPWAY_CACHE").unwrap_or_else(|| {
        let home = || folder("HOME").unwrap_or_default().join(".cache");
        folder("XDG_CACHE_HOME").unwrap_or_else(home).join("slipway")
    })
}

fn folder(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
