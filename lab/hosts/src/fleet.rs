//! All the hosts of one lab.

use std::collections::{BTreeMap, HashSet};
use std::fs::Permissions;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use slipway_lab_balancer::{KUBERNETES_PORT, LoadBalancer};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::host::Site;
use crate::mirror::Mirror;
use crate::{Host, Machine, layer, network, s3};

const POLL: Duration = Duration::from_millis(250);
/// Waits until the lab has gone, however it went, and then for the hosts, which share the lock.
const JANITOR: &str = r#"cat; flock "$1" rm -rf --one-file-system "$1""#;

#[derive(Clone, Debug)]
pub struct HostFleetOptions {
    /// The folder that `scripts/setup` and `scripts/setup-hosts` fill.
    pub tools: PathBuf,
    /// A file to which a line of JSON is appended for every request to the mirror.
    pub request_log: PathBuf,
}

/// Owns the hosts. Dropping it cuts their power; [`HostFleet::stop`] also waits until they are gone.
pub struct HostFleet {
    site: Arc<Site>,
    mirror: Mirror,
    hosts: Arc<Mutex<Vec<Host>>>,
    tasks: Mutex<JoinSet<()>>,
    serial: AtomicU32,
    janitor: tokio::sync::Mutex<Child>,
}

impl HostFleet {
    /// Needs root, and a runtime whose threads are all in a new network namespace.
    pub async fn start(options: HostFleetOptions) -> Result<Self> {
        let HostFleetOptions { tools, request_log } = options;
        ensure!(
            tools.join("hosts/.pinned").is_file(),
            "{} holds no root file system: run scripts/setup-hosts",
            tools.join("hosts").display()
        );
        network::create().await?;
        let dir = tempfile::Builder::new()
            .prefix("slipway-lab-hosts-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make a folder for the hosts' disks")?;
        let janitor = Command::new("sh")
            .args(["-c", JANITOR, "janitor"])
            .arg(dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()?;
        let dir = dir.keep();
        layer::write(&dir).context("cannot write the files that the hosts share")?;
        let (hosts, mut tasks) = (Arc::default(), JoinSet::new());
        tasks.spawn(s3::listen().await?);
        tasks.spawn(route_added_addresses(Arc::clone(&hosts)));
        Ok(Self {
            mirror: Mirror::start(dir.join("releases"), &request_log).await?,
            site: Arc::new(Site { tools, dir }),
            hosts,
            tasks: tasks.into(),
            serial: AtomicU32::default(),
            janitor: janitor.into(),
        })
    }

    /// Starts a load balancer before port 6443 of its backends, or else of every host.
    pub async fn balance(&self, balancer: LoadBalancer) -> Result<()> {
        let (hosts, listed) = (self.hosts.clone(), balancer.backends.clone());
        let servers = move || {
            let mut hosts = hosts.lock().unwrap().clone();
            hosts.retain(|it| {
                (listed.is_empty() || listed.contains(&it.address())) && it.has_booted()
            });
            hosts.sort_by_key(Host::address);
            hosts.iter().map(|host| SocketAddrV4::new(host.address(), KUBERNETES_PORT)).collect()
        };
        let serving = balancer.listen(servers).await?;
        self.tasks.lock().unwrap().spawn(serving);
        Ok(())
    }

    /// Adds a host and powers it on. It has yet to boot when this returns.
    pub async fn add(&self, machine: Machine) -> Result<Host> {
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        let host = Host::new(self.site.clone(), serial, machine);
        host.power_on().await?;
        self.hosts.lock().unwrap().push(host.clone());
        Ok(host)
    }

    /// Cuts a host's power and discards its disk.
    pub async fn remove(&self, host: &Host) -> Result<()> {
        self.hosts.lock().unwrap().retain(|other| other != host);
        host.erase().await
    }

    /// The host at an address; the newest, if several were given the same one.
    pub fn host(&self, address: Ipv4Addr) -> Option<Host> {
        self.hosts().into_iter().rfind(|host| host.address() == address)
    }

    pub fn hosts(&self) -> Vec<Host> {
        self.hosts.lock().unwrap().clone()
    }

    /// From now on, packets for each of these floating addresses go to its fixed one.
    pub async fn translate(&self, floating: &BTreeMap<Ipv4Addr, Ipv4Addr>) -> Result<()> {
        network::translate(&self.site.tools.join("hosts/rootfs"), floating).await
    }

    pub fn release_url(&self) -> &str {
        &self.mirror.url
    }

    /// The folder that the mirror serves, with a folder for each version. A test may change it.
    pub fn releases(&self) -> &Path {
        &self.mirror.folder
    }

    /// Ends every process and removes every file.
    pub async fn stop(&self) -> Result<()> {
        self.tasks.lock().unwrap().abort_all();
        let hosts = std::mem::take(&mut *self.hosts.lock().unwrap());
        for host in hosts {
            host.power_off().await;
        }
        // Waiting closes its input.
        let status = self.janitor.lock().await.wait().await?;
        ensure!(status.success(), "cannot remove {}", self.site.dir.display());
        Ok(())
    }
}

/// A host may give itself more addresses, as kube-vip and keepalived do.
async fn route_added_addresses(hosts: Arc<Mutex<Vec<Host>>>) {
    let mut routed = HashSet::new();
    loop {
        tokio::time::sleep(POLL).await;
        let hosts = hosts.lock().unwrap().clone();
        for address in hosts.iter().flat_map(Host::added_addresses) {
            if routed.insert(address)
                && let Err(error) = network::assign(address).await
            {
                tracing::warn!("{error:#}");
            }
        }
    }
}
