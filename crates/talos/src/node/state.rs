//! What is kept of a node from one operation to the next.

use std::fmt;
use std::str::FromStr;

use slipway_api::{Error, Kind, Result};
use slipway_talos_config::Secrets;

use super::TalosNodeSpec;
use crate::running_image::RunningImage;
use crate::{Rollback, TalosConnection};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TalosNodeStatus {
    Joined,
    /// It has no config.
    Maintenance,
    /// A control plane that is not in etcd.
    NotJoined,
    /// A step was cut short.
    Unfinished,
}

/// What was last seen of a node. It is empty until the first apply.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TalosNodeState {
    pub status: Option<TalosNodeStatus>,
    pub config_digest: Option<String>,
    /// The name of its Node.
    pub node_name: Option<String>,
    /// The SMBIOS UUID. Another machine at the node's address is never changed or reset.
    pub machine_uuid: Option<String>,
    pub talos_version: Option<String>,
    /// The ID of the schematic that it runs.
    pub schematic: Option<String>,
    /// The release of Kubernetes with which it was last seen healthy.
    pub kubernetes_version: Option<String>,
    /// The ID of a control plane's member of etcd.
    pub etcd_member: Option<u64>,
    /// Whether its Node has ever been Ready.
    pub was_ready: bool,
    /// Whether an apply has seen to a worker's labels and taints, so that a difference is a drift.
    pub keeps_marks: bool,
}

/// A node as it was before a change.
pub struct PriorTalosNode {
    pub origin: TalosNodeOrigin,
    pub state: TalosNodeState,
    /// `false` after a create that did not end. No data is known to depend on such a node.
    pub has_joined: bool,
}

pub enum TalosNodeOrigin {
    /// Another tool made it, and no spec has been applied to it yet.
    Imported,
    /// Its last spec, and the secrets of that if the caller still has them.
    Applied { spec: Box<TalosNodeSpec>, secrets: Option<Box<Secrets>> },
}

impl PriorTalosNode {
    pub(super) fn spec(&self) -> Option<&TalosNodeSpec> {
        match &self.origin {
            TalosNodeOrigin::Imported => None,
            TalosNodeOrigin::Applied { spec, .. } => Some(spec),
        }
    }

    /// Until a refresh has seen the node's schematic, a plan cannot be sure to show an upgrade for it.
    pub(super) fn heeds_schematic(&self) -> bool {
        let is_new = self.spec().is_none() || self.state.is(TalosNodeStatus::Maintenance);
        is_new || self.state.schematic.is_some()
    }
}

impl TalosNodeState {
    pub fn is(&self, status: TalosNodeStatus) -> bool {
        self.status == Some(status)
    }

    /// What it was last seen to run. `recorded` is the installer in its config.
    pub(super) fn running_image(&self, recorded: Option<&str>) -> Option<RunningImage> {
        let (release, schematic) = (self.talos_version.clone()?, self.schematic.clone());
        Some(RunningImage { release, schematic, recorded: recorded.map(String::from) })
    }

    /// Only a step that did not end may be taken back, as far as `kubernetes_version`.
    pub(super) fn rollback(&self) -> Rollback {
        match self.status {
            None | Some(TalosNodeStatus::Joined) => Rollback::Never,
            Some(_) => Rollback::Always,
        }
    }

    /// The machine's UUID, unless it is another machine than this one.
    pub(super) async fn check_machine(
        &self,
        connection: &TalosConnection,
    ) -> Result<Option<String>> {
        match (connection.machine_uuid().await?, &self.machine_uuid) {
            (Some(found), Some(known))
                if found != *known && !self.is(TalosNodeStatus::Maintenance) =>
            {
                let why = format!(
                    "the machine at this address has the SMBIOS UUID {found}, but the state \
                     records {known}. Check whether another machine has taken the address. If \
                     this is the right machine, remove this resource from the state and import \
                     it again"
                );
                Err(Error::new(Kind::Untrusted, why))
            }
            (found, _) => Ok(found),
        }
    }
}

impl fmt::Display for TalosNodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Joined => "joined",
            Self::Maintenance => "maintenance",
            Self::NotJoined => "not_joined",
            Self::Unfinished => "unfinished",
        })
    }
}

impl FromStr for TalosNodeStatus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = [Self::Joined, Self::Maintenance, Self::NotJoined, Self::Unfinished];
        let found = all.into_iter().find(|status| status.to_string() == text);
        found.ok_or_else(|| format!("{text:?} is not the status of a node."))
    }
}
