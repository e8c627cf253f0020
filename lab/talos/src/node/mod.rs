//! The handle through which tests watch a machine, and the layers above drive it.

mod affiliates;
mod discovery;
mod logging;
mod site;

use std::convert::Infallible;
use std::fmt::Display;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result};
use tokio::sync::{Mutex, watch};
use uuid::Uuid;

use crate::config::Config;
use crate::state::{Boot, Counts, KubeletStatus, State, SystemDisk};
use crate::{Hardware, Mode, Release, resources};
pub(crate) use affiliates::{Affiliate, Registration};
pub(crate) use discovery::HIDDEN_PORT;
use site::Machine;
pub(crate) use site::{Catalog, Site};

/// A retry loop repeats a few messages for ever; one that is among this many is not shown again.
const RECENT_MESSAGES: usize = 8;

/// A handle to a machine. Clones refer to the same one.
#[derive(Clone)]
pub struct Node {
    pub(crate) site: Arc<Site>,
    pub(crate) machine: Arc<Machine>,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.machine, &other.machine)
    }
}

impl Node {
    /// The machine's own address, which its config may have changed.
    pub fn address(&self) -> Ipv4Addr {
        self.read(State::address)
    }

    pub fn hardware(&self) -> Hardware {
        self.read(|state| state.hardware.clone())
    }

    pub fn mode(&self) -> Mode {
        self.read(|state| state.boot.mode)
    }

    /// Waits, with no deadline, until the machine is in a mode.
    pub async fn wait_for(&self, mode: Mode) {
        self.until(|state| state.boot.mode == mode).await;
    }

    /// Waits until anything about the machine may have changed, so that no short state is missed.
    pub async fn changed(&self) {
        self.machine.state.subscribe().changed().await.ok();
    }

    /// The text of the config in force; while the machine is down, of the one that it will boot.
    pub fn applied_config(&self) -> Option<String> {
        self.read(|state| {
            let configs = [&state.boot.config, &state.disk.config];
            configs
                .into_iter()
                .find(|config| config.is_complete())
                .map(|config| config.text.clone())
        })
    }

    /// The release of Talos on the system disk.
    pub fn installed_release(&self) -> Option<Release> {
        self.read(|state| state.disk.installation.as_ref().map(|installed| installed.image.release))
    }

    /// Whether etcd has files on its disks, mounted or not.
    pub fn has_etcd_files(&self) -> bool {
        self.path("/var/lib/etcd").read_dir().is_ok_and(|mut files| files.next().is_some())
    }

    /// How often the machine has started. Installing from an ISO takes one more boot.
    pub fn boots(&self) -> u32 {
        self.read(|state| state.boots)
    }

    /// How many Bootstrap calls it has received, whatever it answered.
    pub fn bootstraps(&self) -> u32 {
        self.read(|state| state.counts.bootstraps)
    }

    /// How often a Bootstrap call has led to a new or restored etcd cluster here.
    pub fn clusters_bootstrapped(&self) -> u32 {
        self.read(|state| state.counts.clusters_bootstrapped)
    }

    pub fn snapshot_uploads(&self) -> u32 {
        self.read(|state| state.counts.snapshot_uploads)
    }

    /// An upload during a restore crashes machined, and so the machine.
    pub fn machined_crashes(&self) -> u32 {
        self.read(|state| state.counts.machined_crashes)
    }

    pub fn api_server_starts(&self) -> u32 {
        self.read(|state| state.counts.api_server_starts)
    }

    /// Whether its own API server is ready, over a healthy etcd.
    pub fn serves_kubernetes(&self) -> bool {
        self.read(State::serves_kubernetes)
    }

    /// Whether its API server has passed `/readyz`, which is before it serves the lab's other nodes.
    pub fn has_passed_readyz(&self) -> bool {
        self.read(|state| state.boot.has_passed_readyz && state.boot.is_up("etcd"))
    }

    /// What has gone wrong on the machine, oldest first, including what later came right.
    pub fn console(&self) -> Vec<String> {
        self.read(|state| state.console.clone())
    }
}

impl Node {
    pub(crate) fn new(site: Arc<Site>, hardware: Hardware) -> Self {
        let state = State {
            disk: SystemDisk::as_delivered(&hardware),
            addresses: vec![hardware.address],
            hardware,
            boot: Boot::default(),
            boots: 0,
            counts: Counts::default(),
            console: Vec::new(),
        };
        let dir = site.dir.path().join(Uuid::new_v4().to_string());
        let machine = Machine { dir, state: watch::Sender::new(state), power: Mutex::default() };
        Self { site, machine: Arc::new(machine) }
    }

    /// Every machine of the site, oldest first.
    pub(crate) fn all(site: &Arc<Site>) -> Vec<Self> {
        let machines = site.inventory().machines.clone();
        machines.into_iter().map(|machine| Self { site: site.clone(), machine }).collect()
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.machine.state.borrow())
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.machine.state.send_modify(|state| result = Some(change(state)));
        result.expect("send_modify calls its closure")
    }

    /// For a change that Talos's resources show.
    pub(crate) fn update_resources<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.update(|state| {
            let result = change(state);
            resources::record_versions(state);
            result
        })
    }

    pub(crate) fn update_pods<T>(&self, change: impl FnOnce(&mut KubeletStatus) -> T) -> T {
        self.update(|state| {
            state.boot.kubelet.pod_changes += 1;
            change(&mut state.boot.kubelet)
        })
    }

    pub(crate) async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // Cannot fail: `self` holds the sender.
        self.machine.state.subscribe().wait_for(condition).await.ok();
    }

    /// Runs `work` on some inputs, and starts it afresh whenever they change.
    pub(crate) async fn follow<I: Clone + PartialEq, F: Future<Output = ()>>(
        &self,
        inputs: impl Fn(&State) -> I,
        work: impl Fn(I) -> F,
    ) -> Infallible {
        loop {
            let current = self.read(&inputs);
            let working = work(current.clone());
            tokio::select! {
                () = async { working.await; std::future::pending().await } => {}
                () = self.until(|state| inputs(state) != current) => {}
            }
        }
    }

    /// Lets one of the lab's [times](crate::times) pass.
    pub(crate) async fn pause(&self, time: Duration) {
        let factor = self.site.inventory().slowness.unwrap_or(1);
        tokio::time::sleep(time * factor).await;
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.read(|state| state.boot.config.clone())
    }

    /// Notes a setback that a healthy cluster has too while it forms.
    pub(crate) fn note(&self, message: impl Display) {
        if let Some(message) = self.print(message) {
            tracing::debug!("Talos node {}: {message}", self.address());
        }
    }

    /// Reports a failure that waiting will not cure.
    pub(crate) fn warn(&self, message: impl Display) {
        if let Some(message) = self.print(message) {
            tracing::warn!("Talos node {}: {message}", self.address());
        }
    }

    fn print(&self, message: impl Display) -> Option<String> {
        let message = format!("{message:#}");
        self.update(|State { console, .. }| {
            let repeated = console.iter().rev().take(RECENT_MESSAGES).any(|line| *line == message);
            (!repeated).then(|| {
                console.push(message.clone());
                message
            })
        })
    }

    /// Where a path of the machine is on the host. It must hold no `..`.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.machine.dir.join(path.trim_start_matches('/'))
    }

    pub(crate) fn write(
        &self,
        path: &str,
        contents: &(impl AsRef<[u8]> + ?Sized),
    ) -> Result<String> {
        let path = self.path(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path.display().to_string())
    }

    pub(crate) fn erase(&self, path: &str) -> Result<()> {
        remove_tree(&self.path(path))
    }
}

pub(crate) fn remove_tree(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", path.display())),
    }
}
