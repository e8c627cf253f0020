//! What the planner is told.

use slipway_version::Version;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeRole {
    ControlPlane,
    Worker,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Present,
    Absent,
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

    /// Such as "192.0.2.1 does not answer: connection refused".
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
        format!("{} {state}", self.address)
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
    /// Not etcd on the control planes, so there are no members to keep.
    External,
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

/// What a distribution sees.
#[derive(Debug, Clone)]
pub struct Survey {
    pub target: MachineStatus,
    pub change: NodeChange,
    /// Every declared control plane, the target too if it is one. While none of them holds the
    /// cluster's data, also those that are still to be removed.
    pub control_planes: Vec<MachineStatus>,
    pub datastore: DatastoreStatus,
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

/// Whether this apply still has control planes to change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PendingChanges {
    None,
    ControlPlanes,
    /// The plan was made on another machine.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Observed {
    pub survey: Survey,
    /// `None` if there is no such Node, or no API server answers.
    pub node: Option<NodeObject>,
    /// An API server answered, so there is a cluster, even if no control plane can be reached.
    pub kubernetes_answers: bool,
    pub pending_changes: PendingChanges,
    /// The control plane that was last told to bootstrap the cluster. Its data may not show yet.
    pub bootstrap_node: Option<String>,
    /// Every declared control plane is being removed.
    pub everything_goes: bool,
    /// The state is known to hold another control plane that is not being removed.
    pub another_stays: bool,
    pub has_snapshot: bool,
}

/// The steps of this run that leave no trace to observe. Forgetting them is safe.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub installed: bool,
    pub drained: bool,
    pub handed_over: bool,
    pub applied: bool,
    pub finished: bool,
    pub left_etcd: bool,
    pub wiped: bool,
    /// The Node was Ready before it was changed, so it must be again.
    pub was_ready: bool,
}
