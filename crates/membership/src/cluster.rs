//! What the nodes of one cluster share: turns, and knowledge of each other's work.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_lc_rs::digest::{SHA256, digest};
use slipway_wait::Deadline;
use tokio::time::Instant;

use crate::forecast::Forecast;
use crate::{Failure, Job, Role, Version};

/// The clusters that one provider has met in one plan or apply.
#[derive(Default)]
pub struct Clusters(Mutex<HashMap<String, Arc<Cluster>>>);

impl Clusters {
    /// `identity` is any text that all nodes of the cluster share, and no others: its CA, say.
    pub fn get(&self, identity: &str) -> Arc<Cluster> {
        let hash = hex::encode(&digest(&SHA256, identity.as_bytes()).as_ref()[..12]);
        let folder = std::env::temp_dir().join(format!("slipway-{hash}"));
        let mut clusters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Arc::new(Cluster::new(folder));
        clusters.entry(hash).or_insert_with(new).clone()
    }
}

pub struct Cluster {
    /// Locks and notes are files, because each provider alias, and each phase, is a process.
    folder: PathBuf,
    shared: Mutex<Shared>,
}

#[derive(Default)]
pub(crate) struct Shared {
    /// Jobs that have a step to take or are waiting for their own machine, and so will end.
    pub working: usize,
    /// Control planes that are being added or changed, and how many have been.
    pub control_planes_running: usize,
    pub control_planes_ended: usize,
    /// Whether this apply has changed a control plane, which the others may be recovering from.
    pub has_changed_control_plane: bool,
    /// Since when each control plane has been installed, and has waited for another to answer.
    pub awaiting_peers: BTreeMap<String, Instant>,
    /// How many locks [`Cluster::turn`] has given out.
    turns_granted: usize,
    /// Workers that gave their slot back, for the last control plane to finish.
    pub parked: Vec<Job>,
    /// The control planes that this apply removes.
    pub leaving: BTreeSet<String>,
    /// The node at which the rollout stopped.
    pub failed: Option<String>,
    pub has_snapshot: bool,
    pub forecast: Forecast,
    /// The version of Kubernetes that the plan gives each node.
    pub versions: BTreeMap<String, (Role, Version)>,
}

/// The right to disturb the cluster. It ends when it is dropped, or with the process.
pub struct Turn(#[expect(dead_code, reason = "closing the file unlocks it")] File);

impl Cluster {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, shared: Mutex::default() }
    }

    pub(crate) fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Control planes have one turn between them, and workers `max_unavailable`.
    pub(crate) fn try_turn(
        &self,
        role: Role,
        max_unavailable: u32,
    ) -> Result<Option<Turn>, Failure> {
        let names = match role {
            Role::ControlPlane => vec!["control-plane.lock".to_owned()],
            Role::Worker => {
                (0..max_unavailable).map(|slot| format!("worker-{slot}.lock")).collect()
            }
        };
        for name in names {
            let file = self.in_folder(|| File::create(self.folder.join(name)))?;
            match file.try_lock() {
                Ok(()) => return Ok(Some(Turn(file))),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(cause)) => return Err(self.unusable(&cause)),
            }
        }
        Ok(None)
    }

    /// Waits for a turn, for work that does not go through [`run`](Self::run). It fails once a
    /// node has been passed to [`halt`](Self::halt).
    pub async fn turn(&self, role: Role, deadline: &Deadline) -> Result<Turn, Failure> {
        let mut wait = deadline.waiting_for("its turn");
        let mut granted = self.shared().turns_granted;
        loop {
            let turn = self.try_turn(role, 1)?;
            self.check_not_halted()?;
            if let Some(turn) = turn {
                self.shared().turns_granted += 1;
                return Ok(turn);
            }
            // A queue that moves is not stuck, however long it is.
            let before = std::mem::replace(&mut granted, self.shared().turns_granted);
            if before != granted {
                wait.extend_to(&deadline.renewed());
            }
            wait.pause("another node is being changed").await?;
        }
    }

    /// Keeps every other node of this apply from being changed.
    pub fn halt(&self, failed_node: &str) {
        self.shared().failed.get_or_insert_with(|| failed_node.to_owned());
    }

    pub(crate) fn check_not_halted(&self) -> Result<(), Failure> {
        match &self.shared().failed {
            Some(node) => Err(Failure::Lasting(format!(
                "It was left as it is, because the rollout stopped at {node}."
            ))),
            None => Ok(()),
        }
    }

    pub fn founder(&self) -> Option<String> {
        self.note("founder")
    }

    /// Called before a machine is told to found the cluster, whose data may show only much later.
    pub fn choose_founder(&self, address: &str) -> Result<(), Failure> {
        self.write_note("founder", address)
    }

    pub(crate) fn note(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(name)).ok()
    }

    pub(crate) fn write_note(&self, name: &str, text: &str) -> Result<(), Failure> {
        self.in_folder(|| {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(text.as_bytes())?;
            file.persist(self.folder.join(name)).map(drop).map_err(Into::into)
        })
    }

    fn in_folder<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Result<T, Failure> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let made = builder.recursive(true).create(&self.folder);
        made.and_then(|()| work()).map_err(|cause| self.unusable(&cause))
    }

    fn unusable(&self, cause: &io::Error) -> Failure {
        Failure::Lasting(format!(
            "Cannot keep the cluster's lock in {}: {cause}. Set TMPDIR to a folder of your own.",
            self.folder.display()
        ))
    }
}
