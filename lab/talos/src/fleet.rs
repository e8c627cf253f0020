//! All the machines of one subnet.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ipnet::Ipv4Net;
use slipway_lab_balancer::LoadBalancer;
use slipway_lab_factory::Factory;
use slipway_lab_faults::{Api, CallFault, Countdown};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::node::Site;
use crate::tools::Tools;
use crate::{Hardware, InstallerFault, Node, endpoint};

#[derive(Clone, Debug)]
pub struct FleetOptions {
    /// The folder that `scripts/setup` fills.
    pub tools: PathBuf,
    /// Must lie in 127.0.0.0/8. Nothing outside it is listened on or dialled.
    pub subnet: Ipv4Net,
    /// Added to every call of the Talos API.
    pub latency: Duration,
    /// A file to which a line of JSON is appended for every call.
    pub request_log: Option<PathBuf>,
}

impl FleetOptions {
    pub fn new(tools: impl Into<PathBuf>, subnet: Ipv4Net) -> Self {
        Self { tools: tools.into(), subnet, latency: Duration::ZERO, request_log: None }
    }
}

/// Owns the machines. Dropping it cuts their power; [`Fleet::stop`] also waits until they are gone.
pub struct Fleet {
    site: Arc<Site>,
}

impl Fleet {
    /// Must be called inside a Tokio runtime.
    pub fn start(options: FleetOptions) -> Result<Self> {
        let FleetOptions { tools, subnet, latency, request_log } = options;
        ensure!(
            subnet.network().is_loopback() && subnet.broadcast().is_loopback(),
            "the subnet {subnet} does not lie in 127.0.0.0/8"
        );
        let request_log = request_log.map(|path| {
            let file = File::options().create(true).append(true).open(&path);
            file.with_context(|| format!("cannot open {}", path.display()))
        });
        let site = Arc::new(Site {
            tools: Tools::find(&tools)?,
            subnet,
            latency,
            request_log: request_log.transpose()?,
            dir: private_dir().context("cannot make a folder for the machines' disks")?,
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            factory: OnceLock::new(),
            inventory: Mutex::default(),
        });
        let endpoints = futures_util::future::join(
            endpoint::hold_elections(site.clone()),
            endpoint::watch_daemon_sets(site.clone()),
        );
        site.tasks.spawn(site.stopping.clone().run_until_cancelled_owned(endpoints));
        Ok(Self { site })
    }

    /// Lets a factory refuse installer images, and say what is in its images. Only the first call counts.
    pub fn pull_through(&self, factory: Arc<Factory>) {
        self.site.factory.get_or_init(|| factory);
    }

    /// From now on each installer whose reference contains `text` has this fault, or none.
    pub fn set_installer_fault(&self, text: &str, fault: Option<InstallerFault>) {
        let faults = &mut self.site.inventory().installer_faults;
        faults.retain(|(earlier, _)| earlier != text);
        faults.extend(fault.map(|fault| (text.to_owned(), fault)));
    }

    /// Starts a load balancer. At port 50000 it serves the Talos API, and at any other Kubernetes's.
    pub async fn balance(&self, balancer: LoadBalancer) -> Result<()> {
        endpoint::balance(&self.site, balancer).await
    }

    /// Adds a machine and powers it on.
    pub async fn add(&self, hardware: Hardware) -> Result<Node> {
        self.site.admit(&hardware)?;
        let node = Node::new(self.site.clone(), hardware);
        self.site.inventory().machines.push(node.machine.clone());
        node.power_on().await;
        Ok(node)
    }

    /// Cuts a machine's power and discards its disks.
    pub async fn remove(&self, node: &Node) -> Result<()> {
        self.site.inventory().machines.retain(|other| !Arc::ptr_eq(other, &node.machine));
        node.power_off().await;
        node.erase("")
    }

    /// The machine at an address; the newest, if several were given the same one.
    pub fn node(&self, address: Ipv4Addr) -> Option<Node> {
        let mut nodes = self.nodes().into_iter();
        nodes.rfind(|node| node.read(|it| it.hardware.address == address || it.is_at(address)))
    }

    pub fn nodes(&self) -> Vec<Node> {
        Node::all(&self.site)
    }

    /// Sets how long each later boot takes at an address, whether or not a machine is there yet.
    pub fn set_boot_time(&self, address: Ipv4Addr, time: Duration) {
        self.site.inventory().boot_times.insert(address, time);
    }

    /// Sets how long it takes to pull each image whose reference contains `text`, such as `etcd`.
    pub fn set_pull_time(&self, text: &str, time: Duration) {
        self.site.inventory().catalog.pull_times.push((text.to_owned(), time));
    }

    /// From now on, no image of etcd or Kubernetes whose reference contains `text` is found.
    pub fn remove_image(&self, text: &str) {
        self.site.inventory().catalog.removed.push(text.to_owned());
    }

    pub fn restore_image(&self, text: &str) {
        self.site.inventory().catalog.removed.retain(|removed| removed != text);
    }

    /// Without a time server, the machine at an address starts neither etcd nor its kubelet.
    pub fn set_time_server_reachable(&self, address: Ipv4Addr, is_reachable: bool) {
        let cut_off = &mut self.site.inventory().without_time_server;
        if is_reachable {
            cut_off.remove(&address)
        } else {
            cut_off.insert(address)
        };
    }

    /// Makes all that the lab simulates take `factor` times its usual time.
    pub fn slow_down(&self, factor: u32) {
        self.site.inventory().slowness = Some(factor.max(1));
    }

    /// Runs the real controller manager and scheduler too. Call it before the bootstrap.
    pub fn run_controllers(&self) {
        self.site.inventory().runs_controllers = true;
    }

    /// Puts a proxy before each API server that starts from now on, for [`Api::Kubernetes`].
    pub fn intercept_kubernetes(&self) {
        self.site.inventory().intercepts_kubernetes = true;
    }

    /// Aims a fault at the `nth` call from now, to any node. Polls that repeat are not counted.
    pub fn inject(&self, api: Api, nth: usize, fault: CallFault) {
        self.site.inventory().countdown = Some(Countdown::new(&[api], nth, fault));
    }

    pub fn fault_has_struck(&self) -> bool {
        self.site.inventory().countdown.as_ref().is_some_and(Countdown::has_struck)
    }

    pub fn clear_fault(&self) {
        self.site.inventory().countdown = None;
    }

    /// Ends every process and removes every file.
    pub async fn stop(&self) -> Result<()> {
        self.site.shut_down();
        self.site.tasks.wait().await;
        crate::node::remove_tree(self.site.dir.path())
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.site.shut_down();
    }
}

/// The disks hold the clusters' keys.
fn private_dir() -> std::io::Result<TempDir> {
    let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix("slipway-lab-talos-").permissions(owner_only).tempdir()
}
