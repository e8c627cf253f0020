//! Wiping a node, and seeing that through.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_wait::Deadline;
use tokio::time::Instant;

use crate::connection::WRITE_LIMIT;
use crate::proto::machine::{ResetPartitionSpec, ResetRequest};
use crate::proto::resources::{IdentitySpec, VolumeStatusSpec};
use crate::{Reached, TalosConnection, TalosRoute};

pub(crate) const NOT_WIPED: &str = "The node runs in a container, so it was stopped and not \
    wiped. Remove the container and its volumes.";
/// From Talos 1.14 on, these parts of /var may have partitions of their own.
const PROMOTABLE_VOLUMES: [&str; 4] = ["ETCD", "CRI", "KUBELET", "LOG"];
/// Talos closes its API before it wipes, which takes seconds. A machine that stays off, or comes
/// back at another address, gives no sign that it is done.
const WIPE_LIMIT: Duration = Duration::from_secs(20);

/// What a reset does to a node.
#[derive(PartialEq, Eq)]
pub(crate) enum Ending {
    Wiped,
    /// A container has no volumes that Talos could wipe.
    Stopped,
}

/// What a reboot changes, and what only a wipe does.
struct Marks {
    boot: Vec<u8>,
    identity: Option<IdentitySpec>,
}

enum Sighting {
    Wiped,
    Unwiped,
    Answering,
    Silent,
}

impl TalosConnection {
    /// Wipes the config and /var, and keeps Talos itself and the user's volumes.
    /// It is not graceful: the engine has done what that would, which fails on etcd's last member.
    async fn reset(&self, reboot: bool) -> Result<Ending> {
        let volumes =
            self.list_if_known::<VolumeStatusSpec>("runtime", "VolumeStatuses.block").await?;
        let located = volumes.iter().flatten().filter(|(_, volume)| !volume.location.is_empty());
        let promoted = located.map(|(it, _)| &*it.id).filter(|id| PROMOTABLE_VOLUMES.contains(id));
        let wipe = |label: &str| ResetPartitionSpec { label: label.into(), wipe: true };
        let labels = ["STATE", "EPHEMERAL"].into_iter().chain(promoted);
        let system_partitions_to_wipe = labels.map(wipe).collect();
        let plain = ResetRequest { reboot, ..ResetRequest::default() };
        let request = ResetRequest { system_partitions_to_wipe, ..plain.clone() };
        match self.call::<_, ()>("Reset", request, WRITE_LIMIT).await {
            // On any other platform, a reset that names no volume would wipe every disk.
            Err(error) if error.kind != Kind::Uncertain && self.is_container().await? => {
                self.call("Reset", plain, WRITE_LIMIT).await.map(|()| Ending::Stopped)
            }
            sent => sent.map(|()| Ending::Wiped),
        }
    }

    async fn marks(&self) -> Result<Marks> {
        let (boot, identity) =
            tokio::try_join!(self.boot_id(), self.only("cluster", "Identities.cluster"))?;
        Ok(Marks { boot, identity })
    }
}

impl TalosRoute {
    /// Resets the node, and waits until its power may be cut. Unless it is to reboot, it stays off.
    pub(crate) async fn reset(&self, reboot: bool, deadline: &Deadline) -> Result<Ending> {
        let connection = self.configured().await?;
        let before = connection.marks().await?;
        let ending = connection.reset(reboot).await?;
        let limit = if ending == Ending::Wiped { WIPE_LIMIT } else { Duration::ZERO };
        let mut wait = deadline.waiting_for(format!("{} to reset", self.node));
        let mut silent_since = None;
        loop {
            let seen = match wait.race(self.sight(&before)).await? {
                Sighting::Wiped => return Ok(ending),
                Sighting::Unwiped => {
                    let why = "the reset failed, and the node came back without being wiped; \
                               run `talosctl dmesg` to see why";
                    return Err(Error::refused(why));
                }
                Sighting::Answering => {
                    silent_since = None;
                    "the node has not shut down yet"
                }
                Sighting::Silent => {
                    if silent_since.get_or_insert_with(Instant::now).elapsed() >= limit {
                        return Ok(ending);
                    }
                    "the node's API has stopped, and Talos may still be wiping the disk"
                }
            };
            wait.pause(seen).await?;
        }
    }

    async fn sight(&self, before: &Marks) -> Sighting {
        let now = match self.reach().await {
            Ok(Reached::Maintenance(_)) => return Sighting::Wiped,
            Ok(Reached::Configured(connection)) => connection.marks().await,
            Err(_) => return Sighting::Silent,
        };
        match now.ok().filter(|now| now.boot != before.boot).and_then(|now| now.identity) {
            None => Sighting::Answering,
            // Its platform has given it a config again.
            Some(now) if before.identity.as_ref().is_some_and(|old| *old != now) => Sighting::Wiped,
            Some(_) => Sighting::Unwiped,
        }
    }
}
