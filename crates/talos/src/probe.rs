//! One look at a node, and at the control planes around it.

use futures_util::FutureExt;
use futures_util::future::join_all;
use slipway_membership::{
    CORDON_MARK, Change, Datastore, Machine, Member, Presence, Role, Survey, Version,
};

use crate::proto::machine::{EtcdMember, EtcdMemberStatus, ServiceInfo};
use crate::proto::resources::{MachineStage, MachineStatusSpec, NodeStatusSpec};
use crate::{Address, Connection, Kind, Reached, Result, Route};

pub struct Sighting {
    pub machine: Machine,
    /// To a node that has proved itself.
    pub connection: Option<Connection>,
    pub(crate) node: Option<NodeStatusSpec>,
    pub(crate) services: Vec<ServiceInfo>,
    /// Of an etcd that passes its health check, which needs a quorum.
    etcd: Option<EtcdMemberStatus>,
}

impl Sighting {
    pub async fn of(route: &Route, role: Role) -> Self {
        Self::through(&route.node, &route.reach().await, role).await
    }

    async fn through(address: &Address, reached: &Result<Reached>, role: Role) -> Self {
        let unseen = |presence| Self {
            machine: Machine {
                address: address.to_string(),
                name: None,
                presence,
                kubernetes: None,
            },
            connection: None,
            node: None,
            services: Vec::new(),
            etcd: None,
        };
        match reached {
            Ok(Reached::Maintenance(_)) => unseen(Presence::Blank),
            Ok(Reached::Configured(connection)) => {
                let mut sighting = unseen(Presence::Blank);
                match sighting.examine(connection, role).boxed().await {
                    Ok(()) => Self { connection: Some(connection.clone()), ..sighting },
                    Err(error) => unseen(Presence::Silent(error.to_string())),
                }
            }
            Err(error) if error.kind == Kind::Foreign => {
                unseen(Presence::Foreign(error.to_string()))
            }
            Err(error) => unseen(Presence::Silent(error.to_string())),
        }
    }

    async fn examine(&mut self, connection: &Connection, role: Role) -> Result<()> {
        let (status, name);
        (status, name, self.node, self.services) = tokio::try_join!(
            connection.status(),
            connection.node_name(),
            connection.node_status(),
            connection.services()
        )?;
        let registers = name.as_ref().is_none_or(|name| !name.skip_node_registration);
        self.machine.name = name.map(|name| name.nodename);

        // Only now: the services must have been listed before the files are.
        let holds_data = role == Role::Worker || connection.has_etcd_files().await?;
        let etcd = self.service("etcd").cloned();
        if etcd.as_ref().is_some_and(is_up) {
            self.etcd = connection.etcd_status().await.ok();
        }
        let is_stable = matches!(status.stage(), MachineStage::Booting | MachineStage::Running);
        // The service gets this far only once /var is mounted.
        let has_looked =
            etcd.is_some_and(|it| matches!(it.state.as_str(), "Preparing" | "Failed" | "Finished"));
        self.machine.presence = if is_stable && holds_data {
            Presence::Installed { problem: self.problem(&status, role, registers) }
        } else if is_stable && has_looked {
            Presence::Waiting
        } else {
            Presence::Starting(stage(&status))
        };
        Ok(())
    }

    fn problem(&self, status: &MachineStatusSpec, role: Role, registers: bool) -> Option<String> {
        let failed = self.services.iter().find(|service| service.state == "Failed").map(ailment);
        let unmet = status.status.iter().flat_map(|status| &status.unmet_conditions);
        // A Node is not Ready until it has a CNI, which may be installed only later.
        let unmet: Vec<_> =
            unmet.filter(|it| it.name != "nodeReady").map(|it| it.reason.as_str()).collect();
        if !unmet.is_empty() {
            Some([unmet.join(", ")].into_iter().chain(failed).collect::<Vec<_>>().join("; "))
        } else if role == Role::ControlPlane && self.etcd.is_none() {
            Some("etcd does not answer".into())
        } else if status.stage() != MachineStage::Running {
            Some(stage(status))
        } else {
            (registers && self.node.is_none()).then(|| "its Node is not registered".into())
        }
    }

    pub(crate) fn service(&self, id: &str) -> Option<&ServiceInfo> {
        self.services.iter().find(|service| service.id == id)
    }

    pub fn is_cordoned_by_us(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.annotations.contains_key(CORDON_MARK))
    }
}

pub(crate) fn is_up(service: &ServiceInfo) -> bool {
    service.state == "Running" && service.health.as_ref().is_some_and(|health| health.healthy)
}

/// A service's state and its last word.
pub(crate) fn ailment(service: &ServiceInfo) -> String {
    let last = service.events.as_ref().and_then(|history| history.events.last());
    format!("{} is {}: {}", service.id, service.state, last.map_or("", |event| &event.msg))
}

fn stage(status: &MachineStatusSpec) -> String {
    format!("its stage is {:?}", status.stage())
}

/// The control planes as they are now, and etcd's members as they were just before.
pub(crate) struct ControlPlanes {
    pub sightings: Vec<Sighting>,
    pub datastore: Datastore,
}

impl ControlPlanes {
    pub async fn look(routes: &[Route]) -> Self {
        let reached = join_all(routes.iter().map(Route::reach)).await;
        let lists = join_all(reached.iter().map(member_list)).await;
        let listed = lists.into_iter().flatten().max_by_key(|(is_current, _)| *is_current);
        let looks = routes.iter().zip(&reached);
        let looks = looks
            .map(|(route, reached)| Sighting::through(&route.node, reached, Role::ControlPlane));
        let sightings = join_all(looks).await;
        let identify = |listed| identify(listed, &sightings);
        let datastore = match listed {
            Some((_, members)) => Datastore::Etcd(members.into_iter().map(identify).collect()),
            None => Datastore::Unknown,
        };
        Self { sightings, datastore }
    }

    pub fn machines(&self) -> Vec<Machine> {
        self.sightings.iter().map(|sighting| sighting.machine.clone()).collect()
    }

    /// Adds each running API server's version, as its node's config has it.
    pub async fn learn_versions(&mut self) {
        join_all(self.sightings.iter_mut().map(async |sighting| {
            let config = sighting.connection.as_ref()?.config(false).await.ok()?;
            sighting.machine.kubernetes = config.kubernetes_version().and_then(Version::of);
            Some(())
        }))
        .await;
    }
}

/// A node's own list of members, and whether it has a quorum to be current.
async fn member_list(reached: &Result<Reached>) -> Option<(bool, Vec<EtcdMember>)> {
    let Ok(Reached::Configured(connection)) = reached else { return None };
    let services = connection.services().await.ok()?;
    // The call would hang on a node whose etcd does not run.
    let etcd = services.iter().find(|it| it.id == "etcd" && it.state == "Running")?;
    Some((is_up(etcd), connection.etcd_members().await.ok()?))
}

fn identify(listed: EtcdMember, sightings: &[Sighting]) -> Member {
    let running = sightings
        .iter()
        .find(|it| it.etcd.as_ref().is_some_and(|etcd| etcd.member_id == listed.id));
    let hosts: Vec<_> = listed.peer_urls.iter().filter_map(|url| Address::of_url(url)).collect();
    let mut silent = sightings.iter().filter(|it| it.etcd.is_none());
    let by_address =
        silent.clone().find(|it| hosts.iter().any(|host| host.to_string() == it.machine.address));
    let by_name = || {
        silent.find(|it| {
            it.machine.is_installed() && it.machine.name.as_ref() == Some(&listed.hostname)
        })
    };
    let etcd = running.and_then(|it| it.etcd.as_ref());
    Member {
        id: listed.id,
        address: running.or(by_address).or_else(by_name).map(|it| it.machine.address.clone()),
        is_learner: listed.is_learner,
        is_healthy: etcd.is_some_and(|etcd| etcd.leader != 0),
        is_leader: etcd.is_some_and(|etcd| etcd.leader == listed.id),
        name: listed.hostname,
    }
}

/// The addresses of etcd's members as one control plane lists them, each with its ID.
pub(crate) async fn member_addresses(connection: &Connection) -> Result<Vec<(u64, Address)>> {
    let address =
        |member: EtcdMember| Some((member.id, Address::of_url(member.peer_urls.first()?)?));
    Ok(connection.etcd_members().await?.into_iter().filter_map(address).collect())
}

/// Surveys the cluster of a control plane whose peers are not declared, by asking it for them.
pub(crate) async fn survey_from(route: &Route) -> Result<Survey> {
    let own = Sighting::of(route, Role::ControlPlane).await;
    let mut routes = vec![route.clone()];
    if let (Some(connection), Some(etcd)) = (&own.connection, &own.etcd) {
        let through = Route {
            endpoint: Some(route.endpoint.clone().unwrap_or(route.node.clone())),
            ..route.clone()
        };
        let others =
            member_addresses(connection).await?.into_iter().filter(|(id, _)| *id != etcd.member_id);
        routes.extend(others.map(|(_, address)| through.to(&address)));
    }
    let seen = ControlPlanes::look(&routes).await;
    let control_planes = seen.machines();
    Ok(Survey {
        target: control_planes[0].clone(),
        change: Change::None,
        control_planes,
        datastore: seen.datastore,
    })
}
