//! One look at the control planes, and at which member of etcd each of them is.

use futures_util::future::join_all;
use slipway_api::Result;
use slipway_membership::{DatastoreStatus, EtcdMember, MachineStatus, NodeRole};
use slipway_version::Version;

use crate::probe::Probe;
use crate::proto;
use crate::{Reached, TalosAddress, TalosConnection, TalosRoute};

/// The control planes as they are now, and etcd's members as they were just before.
pub(crate) struct ControlPlanes {
    pub probes: Vec<Probe>,
    pub datastore: DatastoreStatus,
}

impl ControlPlanes {
    pub async fn look(routes: &[TalosRoute]) -> Self {
        let reached = join_all(routes.iter().map(TalosRoute::reach)).await;
        let lists = join_all(reached.iter().map(member_list)).await;
        let listed = lists.into_iter().flatten().max_by_key(|(is_current, _)| *is_current);
        let looks = routes.iter().zip(&reached);
        let looks =
            looks.map(|(route, reached)| Probe::through(route, reached, NodeRole::ControlPlane));
        let probes = join_all(looks).await;
        let identify = |listed| identify(listed, &probes);
        let datastore = match listed {
            Some((_, members)) => {
                DatastoreStatus::Etcd(members.into_iter().map(identify).collect())
            }
            None => DatastoreStatus::Unknown,
        };
        Self { probes, datastore }
    }

    pub fn machines(&self) -> Vec<MachineStatus> {
        self.probes.iter().map(|probe| probe.machine.clone()).collect()
    }

    /// Adds each running API server's version, as its node's config has it.
    pub async fn learn_versions(&mut self) {
        join_all(self.probes.iter_mut().map(async |probe| {
            let config = probe.connection.as_ref()?.config(false).await.ok()?;
            let kubelet = || config.kubernetes_version().and_then(Version::of);
            probe.machine.kubernetes = config.api_server_version().or_else(kubelet);
            Some(())
        }))
        .await;
    }
}

/// A node's own list of members, and whether it has a quorum to be current.
async fn member_list(reached: &Result<Reached>) -> Option<(bool, Vec<proto::machine::EtcdMember>)> {
    let Ok(Reached::Configured(connection)) = reached else { return None };
    let etcd = running_etcd(connection).await?;
    Some((etcd.is_up(), connection.etcd_members().await.ok()?))
}

/// A call to etcd would hang on a node where it does not run.
pub(crate) async fn running_etcd(
    connection: &TalosConnection,
) -> Option<proto::machine::ServiceInfo> {
    connection
        .services()
        .await
        .ok()?
        .into_iter()
        .find(|it| it.id == "etcd" && it.state == "Running")
}

fn identify(listed: proto::machine::EtcdMember, probes: &[Probe]) -> EtcdMember {
    let running =
        probes.iter().find(|it| it.etcd.as_ref().is_some_and(|etcd| etcd.member_id == listed.id));
    let hosts: Vec<_> =
        listed.peer_urls.iter().filter_map(|url| TalosAddress::of_url(url)).collect();
    let mut silent = probes.iter().filter(|it| it.etcd.is_none());
    let by_address =
        silent.clone().find(|it| hosts.iter().any(|host| host.to_string() == it.machine.address));
    let by_name = || {
        silent.find(|it| {
            it.machine.is_installed() && it.machine.name.as_ref() == Some(&listed.hostname)
        })
    };
    let etcd = running.and_then(|it| it.etcd.as_ref());
    EtcdMember {
        id: listed.id,
        address: running.or(by_address).or_else(by_name).map(|it| it.machine.address.clone()),
        is_learner: listed.is_learner,
        is_healthy: etcd.is_some_and(|etcd| etcd.leader != 0),
        is_leader: etcd.is_some_and(|etcd| etcd.leader == listed.id),
        name: listed.hostname,
    }
}

/// The addresses of etcd's members as one control plane lists them, each with its ID.
pub(crate) async fn member_addresses(
    connection: &TalosConnection,
) -> Result<Vec<(u64, TalosAddress)>> {
    let address = |member: proto::machine::EtcdMember| {
        Some((member.id, TalosAddress::of_url(member.peer_urls.first()?)?))
    };
    Ok(connection.etcd_members().await?.into_iter().filter_map(address).collect())
}
