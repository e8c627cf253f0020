//! What the planner is told.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use slipway_version::Version;

use crate::Joined;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeRole {
    ControlPlane,
    Worker,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Present,
    /// It has its config, and has joined if there is a cluster. Another job bootstraps that.
    Configured,
    /// There is a cluster. Another job configures the machine.
    Bootstrapped,
    Absent,
}

/// Whether a bootstrap starts from a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restore {
    No,
    /// The snapshot was named in an earlier apply.
    IfEmpty,
    /// It is an error if this apply does not.
    Required,
}

#[derive(Debug, Clone)]
pub struct Wanted {
    pub goal: Goal,
    pub role: NodeRole,
    /// The Node's name, if it is known while the machine is blank or silent.
    pub name: Option<String>,
    /// The kubelet's version.
    pub kubernetes: Option<Version>,
    /// Whether a control plane can be installed before there is a cluster, and then waits for one.
    /// If not, [`bootstrap`](crate::Distribution::bootstrap) installs it.
    pub installs_before_bootstrap: bool,
    pub joined: Joined,
    /// Its resource is being created, and is to be the only one that has the machine.
    pub is_new: bool,
    /// Whether a cluster that has had data may be bootstrapped again, empty.
    pub may_rebuild: bool,
    pub restore: Restore,
    /// No budget, volume or silent API stops its removal.
    pub is_forced: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Presence {
    /// It does not answer, for this reason.
    Silent(String),
    /// It answers, but belongs to another cluster or has another role. It is never touched.
    Foreign(String),
    /// Nothing is installed.
    Blank,
    /// It is ours, and it is too early or too late in its boot to tell more.
    Starting(String),
    /// A control plane that is installed, and certainly holds none of the cluster's data.
    Waiting,
    /// An installed worker, or a control plane that holds data, and what ails it if anything does.
    /// A Node that only lacks a CNI is not ailing.
    Installed { problem: Option<String> },
}

#[derive(Debug, Clone)]
pub struct MachineStatus {
    /// As the user declared it.
    pub address: String,
    /// The name under which it registers, once it is installed.
    pub name: Option<String>,
    pub presence: Presence,
    /// The version of Kubernetes that it runs.
    pub kubernetes: Option<Version>,
}

impl MachineStatus {
    pub fn is_installed(&self) -> bool {
        matches!(self.presence, Presence::Installed { .. })
    }

    pub fn is_healthy(&self) -> bool {
        self.presence == Presence::Installed { problem: None }
    }

    pub(crate) fn holds_no_data(&self) -> bool {
        matches!(self.presence, Presence::Blank | Presence::Waiting)
    }

    /// Such as "cp1 at 192.0.2.1", or only the address while its name is not known.
    pub(crate) fn label(&self) -> String {
        label(self.name.as_deref(), &self.address)
    }

    /// Such as "cp1 at 192.0.2.1 does not answer: connection refused".
    pub fn describe(&self) -> String {
        let state = match &self.presence {
            Presence::Silent(why) => format!("does not answer: {why}"),
            Presence::Foreign(why) => format!("is not a node of this cluster: {why}"),
            Presence::Blank => "has nothing installed".into(),
            Presence::Starting(why) => format!("is starting: {why}"),
            Presence::Waiting => "has not joined etcd".into(),
            Presence::Installed { problem: Some(why) } => format!("is not healthy: {why}"),
            Presence::Installed { problem: None } => "is healthy".into(),
        };
        format!("{} {state}", self.label())
    }
}

pub(crate) fn label(name: Option<&str>, address: &str) -> String {
    match name.filter(|it| !it.is_empty() && *it != address) {
        Some(name) => format!("{name} at {address}"),
        None => address.into(),
    }
}

/// A member of etcd.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EtcdMember {
    pub id: u64,
    /// The name of its Node. Empty until it has started.
    pub name: String,
    /// The [`MachineStatus::address`] of the target or declared control plane that it is, or once was.
    pub address: Option<String>,
    pub is_learner: bool,
    /// It runs, and reaches a quorum.
    pub is_healthy: bool,
    pub is_leader: bool,
}

#[derive(Debug, Clone)]
pub enum DatastoreStatus {
    /// It outlives every control plane.
    External,
    /// A file on the only control plane.
    Sqlite,
    /// No control plane could list the members.
    Unknown,
    Etcd(Vec<EtcdMember>),
}

/// What it takes to make an installed machine as it is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeChange {
    None,
    /// The machine and its etcd keep running.
    Live,
    /// The machine or its etcd restarts. `drain` is for a restart that ends the pods.
    Restart {
        drain: bool,
    },
    /// A new version of Kubernetes or of the system: a restart, after a snapshot.
    Upgrade {
        drain: bool,
    },
}

/// What the target needs besides its change. Neither disturbs it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lacks {
    /// Those of the change, which it may not have yet.
    pub images: bool,
    /// Labels or taints, which it cannot give its own Node.
    pub marks: bool,
}

/// What a distribution sees.
#[derive(Debug, Clone)]
pub struct Survey {
    pub target: MachineStatus,
    pub change: NodeChange,
    pub lacks: Lacks,
    /// Every declared control plane, the target too if it is one. While none of them holds the
    /// cluster's data, also those of the state that do.
    pub control_planes: Vec<MachineStatus>,
    pub datastore: DatastoreStatus,
}

impl Survey {
    /// The version that all control planes run. One that has yet to join will start with its own.
    pub fn common_kubernetes(&self) -> Option<Version> {
        let joined = self.control_planes.iter().filter(|it| !it.holds_no_data());
        let mut versions = joined.map(|it| it.kubernetes);
        let first = versions.next()?;
        first.filter(|_| versions.all(|it| it == first))
    }
}

/// The target's Node in Kubernetes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeObject {
    pub is_ready: bool,
    /// The target's address is one of the Node's.
    pub is_at_target: bool,
    pub is_cordoned_by_us: bool,
    pub kubelet: Option<Version>,
}

#[derive(Debug, Clone)]
pub struct Observed {
    pub survey: Survey,
    /// `None` if there is no such Node, or no API server answers.
    pub node: Option<NodeObject>,
    /// The Node that the target had under its former name is still there.
    pub has_former_node: bool,
    /// Read only for a removal that they can stop.
    pub local_volumes: Vec<String>,
    /// An API server answered, so there is a cluster, even if no control plane can be reached.
    pub kubernetes_answers: bool,
    /// A control plane of this apply is at work, or may be about to start.
    pub control_planes_go_first: bool,
    /// The control plane that was last told to bootstrap the cluster. Its data may not show yet.
    pub bootstrap_node: Option<String>,
    /// The cluster is known to have had data.
    pub has_existed: bool,
    /// Its secrets are older than this apply, and the target has not looked for it for long.
    pub may_find_cluster: bool,
    /// The target has been up for long enough to have discovered others.
    pub has_looked_around: bool,
    /// Whether this apply has restored the cluster, has saved a snapshot for an upgrade, and has
    /// saved the data that it wipes.
    pub has_restored: bool,
    pub has_snapshot: bool,
    pub is_saved: bool,
    /// Every control plane that holds the data is being removed.
    pub everything_goes: bool,
    /// The plan allows the target to go though it is the last holder, or etcd has no quorum.
    pub may_end_cluster: bool,
    /// Nothing takes the target's place, and no control plane is being added or changed.
    pub is_only_destroyed: bool,
    /// The names of members that are down, and that the plan does not keep.
    pub given_up: BTreeSet<String>,
}

impl Observed {
    /// A control plane holds data, or an API server answers.
    pub fn has_cluster(&self) -> bool {
        self.survey.has_cluster() || self.kubernetes_answers
    }
}

/// The steps of this run that leave no trace to observe. Forgetting them is safe.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub installed: bool,
    /// It has bootstrapped from a snapshot, and what follows that is still to do.
    pub is_restoring: bool,
    /// A drain has begun, and has ended.
    pub cordoned: bool,
    pub drained: bool,
    pub handed_over: bool,
    pub applied: bool,
    pub finished: bool,
    pub left_etcd: bool,
    pub tried_to_save: bool,
    /// It has been wiped without leaving the cluster, which ends with it.
    pub ends_cluster: bool,
    pub wiped: bool,
    /// A refusal has held for a while, with no other node at work.
    pub has_waited: bool,
    /// The machine was healthy, and its Node Ready, before it was changed. So they must be again.
    pub was_healthy: bool,
    pub was_ready: bool,
}
