//! What the machines of one fleet share.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use slipway_lab_balancer::LoadBalancer;
use slipway_lab_factory::Factory;
use slipway_lab_faults::Countdown;
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::affiliates::Departed;
use crate::state::State;
use crate::tools::Tools;
use crate::{Hardware, InstallerFault};

/// What the machines share.
pub(crate) struct Site {
    pub tools: Tools,
    pub subnet: Ipv4Net,
    pub latency: Duration,
    pub request_log: Option<File>,
    pub dir: TempDir,
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
    pub factory: OnceLock<Arc<Factory>>,
    pub inventory: Mutex<Inventory>,
}

#[derive(Default)]
pub(crate) struct Inventory {
    pub machines: Vec<Arc<Machine>>,
    pub balancers: Vec<LoadBalancer>,
    pub boot_times: HashMap<Ipv4Addr, Duration>,
    pub without_time_server: HashSet<Ipv4Addr>,
    pub catalog: Catalog,
    pub installer_faults: Vec<(String, InstallerFault)>,
    /// The machines that have gone down, and that the discovery service may still list.
    pub departed: Vec<Departed>,
    pub slowness: Option<u32>,
    pub countdown: Option<Countdown>,
    pub intercepts_kubernetes: bool,
    pub runs_controllers: bool,
    /// What `talosctl validate` has said, by mode and config, so that it runs once for each.
    pub verdicts: HashMap<(&'static str, String), (bool, String)>,
}

pub(crate) struct Machine {
    /// Stands for its root directory.
    pub dir: PathBuf,
    pub state: watch::Sender<State>,
    /// Everything that runs on the machine is owned by this task, so ending it cuts the power.
    pub power: tokio::sync::Mutex<Option<JoinHandle<()>>>,
}

/// What a test has said of the images whose references contain some text.
#[derive(Default)]
pub(crate) struct Catalog {
    pub pull_times: Vec<(String, Duration)>,
    pub removed: Vec<String>,
}

impl Site {
    pub fn inventory(&self) -> MutexGuard<'_, Inventory> {
        self.inventory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn admit(&self, hardware: &Hardware) -> Result<()> {
        for address in [hardware.address].into_iter().chain(hardware.floating) {
            ensure!(
                self.subnet.contains(&address),
                "{address} is not in the subnet {}",
                self.subnet
            );
        }
        Ok(())
    }

    pub fn shut_down(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.inventory().machines.clear();
    }
}
