//! What the planner answers.

use std::fmt;

use crate::Hardware;

/// The reasons of the Events after which nothing more is due on a node.
pub const FINISHED_REASONS: [&str; 7] =
    ["Adopted", "Started", "Joined", "Updated", "Migrated", "Forgotten", "Deleted"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Marks an imported machine as the pool's.
    Adopt {
        node: String,
    },
    /// With this hardware, since what it has may be why it did not start.
    Start {
        node: String,
        hardware: Hardware,
    },
    /// `hardware` lacks the disks that it is to get from the node that it `replaces`.
    Create {
        node: String,
        host: String,
        hardware: Hardware,
        replaces: Option<String>,
    },
    Join {
        node: String,
    },
    /// In place. `changes` names what differs.
    Update {
        node: String,
        resize: Option<Hardware>,
        changes: Vec<String>,
    },
    Migrate {
        node: String,
        host: String,
        restarts: bool,
    },
    /// Takes it out of the cluster, and powers it off.
    Remove {
        node: String,
        cause: Cause,
    },
    /// Takes out of the cluster one whose machine is gone.
    Forget {
        node: String,
    },
    /// Takes out of the cluster one whose machine cannot be reached, and so stays.
    Abandon {
        node: String,
        lost_disks: Vec<String>,
    },
    /// The `kept_disks` go to the `heir` first.
    Delete {
        node: String,
        heir: Option<String>,
        kept_disks: Vec<String>,
        lost_disks: Vec<String>,
    },
}

/// Why a node is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Surplus,
    Replaced,
    /// Its replacement comes afterwards.
    MakesRoom,
    Dead,
    NeverJoined,
    Interrupted,
    /// Its removal was interrupted, and it has no Node left to drain.
    AlreadyLeft,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Decision {
    /// These may run at once. The health checks come first if they are `gated`.
    Take {
        steps: Vec<Step>,
        gated: bool,
        caveats: Vec<String>,
    },
    /// For nodes to be healthy.
    Wait(String),
    Refuse(String),
    Done,
}

impl Decision {
    /// `None` if there are no steps.
    pub fn take(steps: impl IntoIterator<Item = Step>, gated: bool) -> Option<Self> {
        let steps = Vec::from_iter(steps);
        (!steps.is_empty()).then_some(Self::Take { steps, gated, caveats: Vec::new() })
    }

    pub fn with_caveats(mut self, more: impl IntoIterator<Item = String>) -> Self {
        if let Self::Take { caveats, .. } = &mut self {
            caveats.extend(more);
        }
        self
    }
}

impl Step {
    pub fn node(&self) -> &str {
        match self {
            Self::Start { node, .. }
            | Self::Create { node, .. }
            | Self::Join { node }
            | Self::Adopt { node }
            | Self::Update { node, .. }
            | Self::Migrate { node, .. }
            | Self::Remove { node, .. }
            | Self::Forget { node }
            | Self::Abandon { node, .. }
            | Self::Delete { node, .. } => node,
        }
    }

    /// Whether it may change which machines the pool has, or where they are.
    pub fn changes_machines(&self) -> bool {
        !matches!(self, Self::Update { .. } | Self::Adopt { .. })
    }

    pub(crate) fn skips_surge(&self) -> bool {
        matches!(self, Self::Remove { cause: Cause::MakesRoom, .. })
    }

    /// The reasons of its Events: when it begins, and when it has ended.
    pub(crate) fn reasons(&self) -> [&'static str; 2] {
        match self {
            Self::Adopt { .. } => ["Adopting", "Adopted"],
            Self::Start { .. } => ["Starting", "Started"],
            Self::Create { .. } => ["Creating", "Created"],
            Self::Join { .. } => ["Joining", "Joined"],
            Self::Update { .. } => ["Updating", "Updated"],
            Self::Migrate { .. } => ["Migrating", "Migrated"],
            Self::Remove { .. } => ["Removing", "Removed"],
            Self::Forget { .. } | Self::Abandon { .. } => ["Removing", "Forgotten"],
            Self::Delete { .. } => ["Deleting", "Deleted"],
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start { node, .. } => write!(f, "Start {node}, whose machine is off"),
            Self::Create { node, host, replaces, .. } => {
                write!(f, "Create {node} on {host}")?;
                replaces.iter().try_for_each(|old| write!(f, ", to replace {old}"))
            }
            Self::Adopt { node } => write!(f, "Adopt {node} as it is, with no restart"),
            Self::Join { node } => write!(f, "Join {node} to the cluster"),
            Self::Update { node, resize: Some(_), changes } => {
                write!(f, "Drain and restart {node}: {}", changes.join(", "))
            }
            Self::Update { node, changes, .. } => {
                write!(f, "Update {node}: {}", changes.join(", "))
            }
            Self::Migrate { node, host, restarts: false } => {
                write!(f, "Migrate {node} to {host}, live")
            }
            Self::Migrate { node, host, .. } => write!(f, "Drain {node}, and restart it on {host}"),
            Self::Remove { node, cause } => {
                let why = match cause {
                    Cause::Surplus => "which the pool no longer needs",
                    Cause::Replaced => "which has been replaced",
                    Cause::MakesRoom => "to make room for its replacement",
                    Cause::Dead => "which is down and is to be replaced",
                    Cause::NeverJoined => "which has not joined and is out of date",
                    Cause::Interrupted => "whose removal was interrupted",
                    Cause::AlreadyLeft => return write!(f, "Finish removing {node}"),
                };
                let verb = if matches!(cause, Cause::Dead) { "Remove" } else { "Drain and remove" };
                write!(f, "{verb} {node}, {why}")
            }
            Self::Forget { node } => write!(f, "Remove {node}, whose machine was deleted"),
            Self::Abandon { node, lost_disks } => {
                write!(f, "Remove {node}, and leave its machine, which cannot be reached")?;
                name_loss(f, lost_disks)
            }
            Self::Delete { node, heir, kept_disks, lost_disks } => {
                write!(f, "Delete the machine of {node}")?;
                if let Some(heir) = heir {
                    write!(f, ", once {heir} has its disks: {}", kept_disks.join(", "))?;
                }
                name_loss(f, lost_disks)
            }
        }
    }
}

fn name_loss(f: &mut fmt::Formatter<'_>, disks: &[String]) -> fmt::Result {
    match disks {
        [] => Ok(()),
        lost => write!(f, ". THE DATA ON THESE DISKS IS LOST: {}", lost.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_is_down_is_not_said_to_be_drained() {
        let step = |cause| Step::Remove { node: "w1".into(), cause }.to_string();
        assert!(step(Cause::Dead).starts_with("Remove w1, which is down"));
        assert!(step(Cause::Surplus).starts_with("Drain and remove w1"));
        assert_eq!(step(Cause::AlreadyLeft), "Finish removing w1");
    }
}
