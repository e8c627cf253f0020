//! Machines and etcd, as far as quorum is concerned. It knows nothing of the planner's rules.

use slipway_version::Version;

use crate::{DatastoreStatus, EtcdMember, MachineStatus, NodeObject, NodeRole, Presence};

#[derive(Debug, Clone)]
pub struct Host {
    pub role: NodeRole,
    pub has_power: bool,
    /// Ticks until it answers again.
    pub boot: u8,
    pub installed: Option<Version>,
    /// The member whose data it holds.
    pub data: Option<u64>,
    /// It was told to found a cluster, and its data does not show yet.
    pub is_founding: bool,
    /// It has left etcd, and tries to join again only after a restart.
    pub has_left: bool,
    pub node: Option<Registration>,
}

#[derive(Debug, Clone)]
pub struct Registration {
    pub kubelet: Version,
    pub is_cordoned: bool,
}

#[derive(Debug, Clone)]
pub struct Seat {
    pub id: u64,
    pub host: usize,
    pub is_learner: bool,
}

#[derive(Debug, Clone, Default)]
pub struct World {
    pub hosts: Vec<Host>,
    pub seats: Vec<Seat>,
    pub leader: Option<u64>,
    last_id: u64,
}

impl Host {
    pub fn blank(role: NodeRole) -> Self {
        Self {
            role,
            has_power: true,
            boot: 0,
            installed: None,
            data: None,
            is_founding: false,
            has_left: false,
            node: None,
        }
    }

    pub fn is_up(&self) -> bool {
        self.has_power && self.boot == 0
    }

    /// Its Node is in Kubernetes, not on its disk.
    pub fn wipe(&mut self) {
        *self =
            Self { has_power: self.has_power, node: self.node.take(), ..Self::blank(self.role) };
        self.restart();
    }

    pub fn restart(&mut self) {
        (self.boot, self.has_left) = (2, false);
    }
}

impl World {
    fn runs(&self, seat: &Seat) -> bool {
        self.hosts[seat.host].is_up() && self.hosts[seat.host].data == Some(seat.id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| !seat.is_learner)
    }

    pub fn has_quorum(&self) -> bool {
        self.voters().filter(|seat| self.runs(seat)).count() > self.voters().count() / 2
    }

    fn votes(&self, host: usize) -> bool {
        self.has_quorum() && self.voters().any(|seat| seat.host == host && self.runs(seat))
    }

    pub fn seat(&mut self, host: usize, is_learner: bool) -> u64 {
        self.last_id += 1;
        self.seats.push(Seat { id: self.last_id, host, is_learner });
        self.last_id
    }

    /// One machine does the next thing that it would do unaided.
    pub fn tick(&mut self, at: usize) {
        let host = self.hosts[at].clone();
        let own = self.seats.iter().position(|seat| seat.host == at);
        if !host.is_up() {
            self.hosts[at].boot = host.boot.saturating_sub(host.has_power.into());
        } else if host.is_founding {
            let is_alone =
                self.seats.iter().all(|seat| self.hosts[seat.host].data != Some(seat.id));
            assert!(is_alone, "{at} founds a second cluster");
            self.seats.clear();
            (self.hosts[at].data, self.hosts[at].is_founding) = (Some(self.seat(at, false)), false);
        } else if let Some(kubelet) = host.installed.filter(|_| self.has_quorum() && !host.has_left)
        {
            let takes_members = self.seats.iter().all(|seat| !seat.is_learner && self.runs(seat));
            match own.map(|own| (own, self.seats[own].clone())) {
                None if host.role == NodeRole::ControlPlane
                    && takes_members
                    && host.data.is_none() =>
                {
                    self.seat(at, true);
                }
                Some((_, seat)) if seat.is_learner && host.data.is_none() => {
                    self.hosts[at].data = Some(seat.id);
                }
                Some((own, seat)) if seat.is_learner => self.seats[own].is_learner = false,
                _ if host.role == NodeRole::Worker || self.votes(at) => {
                    let is_cordoned = host.node.is_some_and(|node| node.is_cordoned);
                    self.hosts[at].node = Some(Registration { kubelet, is_cordoned });
                }
                _ => {}
            }
        }
        if !self.voters().any(|seat| Some(seat.id) == self.leader && self.runs(seat)) {
            let elected = self.voters().find(|seat| self.runs(seat)).map(|seat| seat.id);
            self.leader = elected;
        }
    }

    pub fn machine(&self, at: usize) -> MachineStatus {
        let host = &self.hosts[at];
        let is_well = host.node.is_some() && (host.role == NodeRole::Worker || self.votes(at));
        let presence = match host.installed {
            _ if !host.has_power || host.boot > 1 => Presence::Silent("off".into()),
            _ if host.boot > 0 => Presence::Starting("booting".into()),
            None => Presence::Blank,
            Some(_) if host.role == NodeRole::ControlPlane && host.data.is_none() => {
                Presence::Waiting
            }
            Some(_) => Presence::Installed { problem: (!is_well).then(|| "ailing".into()) },
        };
        let kubernetes = host.installed.filter(|_| host.is_up());
        MachineStatus {
            address: at.to_string(),
            name: kubernetes.map(|_| name(at)),
            presence,
            kubernetes,
        }
    }

    /// What the `declared` control planes say of etcd.
    pub fn datastore(&self, declared: &[usize]) -> DatastoreStatus {
        if !self.seats.iter().any(|seat| declared.contains(&seat.host) && self.runs(seat)) {
            return DatastoreStatus::Unknown;
        }
        let member = |seat: &Seat| EtcdMember {
            id: seat.id,
            name: name(seat.host),
            address: declared.contains(&seat.host).then(|| seat.host.to_string()),
            is_learner: seat.is_learner,
            is_healthy: self.runs(seat) && self.has_quorum(),
            is_leader: self.leader == Some(seat.id) && self.has_quorum(),
        };
        DatastoreStatus::Etcd(self.seats.iter().map(member).collect())
    }

    pub fn node(&self, at: usize) -> Option<NodeObject> {
        let host = &self.hosts[at];
        host.node.as_ref().filter(|_| self.has_quorum()).map(|node| NodeObject {
            is_ready: host.is_up() && host.installed.is_some(),
            is_at_target: true,
            is_cordoned_by_us: node.is_cordoned,
            kubelet: Some(node.kubelet),
        })
    }
}

pub fn name(host: usize) -> String {
    format!("node-{host}")
}
