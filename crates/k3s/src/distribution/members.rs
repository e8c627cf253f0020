//! etcd's members, matched with the declared servers.

use slipway_api::{Error, Kind, Result};
use slipway_membership::{DatastoreStatus, EtcdMember, Goal};

use super::Driver;
use crate::etcd::{Listed, View};
use crate::{K3sAddress, K3sDatastore};

/// Stands for a member that is known only through its Node.
const UNKNOWN_ID: u64 = 0;

impl Driver {
    async fn view(&self) -> Option<View> {
        let hosts: Vec<_> = self.task.known_servers().map(K3sAddress::to_string).collect();
        let etcd = self.etcd.as_ref()?;
        let view = etcd.view(&hosts).await;
        if view.is_some() || self.task.goal != Goal::Absent {
            return view;
        }
        // A server that goes may never have been told of those that came since.
        let nodes = self.api.nodes_with_role("etcd").await.ok()?;
        etcd.view(&Vec::from_iter(nodes.iter().filter_map(|it| Some(it.etcd_address()?.into()))))
            .await
    }

    /// Returns a function, because the target's own addresses are asked for after the list.
    pub(super) async fn members(&self) -> impl FnOnce(&[&str]) -> DatastoreStatus {
        let view = self.view().await;
        let is_cut_off = self.etcd.is_some() && self.task.host.open_session().is_none();
        let from_nodes = match &view {
            None if is_cut_off => self.members_from_nodes().await.ok(),
            _ => None,
        };
        let datastore = &self.task.setup.cluster.datastore;
        move |own_addresses: &[&str]| match (view, from_nodes) {
            _ if *datastore == K3sDatastore::Sqlite => DatastoreStatus::Sqlite,
            _ if *datastore != K3sDatastore::Etcd => DatastoreStatus::External,
            (Some(view), _) => DatastoreStatus::Etcd(
                view.members.iter().map(|it| self.member(it, &view, own_addresses)).collect(),
            ),
            (None, Some(members)) if !members.is_empty() => DatastoreStatus::Etcd(members),
            (None, _) => DatastoreStatus::Unknown,
        }
    }

    fn member(&self, listed: &Listed, view: &View, own_addresses: &[&str]) -> EtcdMember {
        let answer = view.answers.values().find(|answer| answer.id == listed.id);
        let host = listed.host().unwrap_or_default();
        let declared = self.task.setup.cluster.servers.iter().find(|server| {
            let answers_there =
                view.answers.get(server.as_str()).is_some_and(|it| it.id == listed.id);
            answers_there || server.as_str() == host
        });
        let is_own = own_addresses.contains(&host.as_str())
            || (answer.is_none() && listed.node_name() == self.task.name);
        EtcdMember {
            id: listed.id,
            name: listed.node_name().into(),
            address: declared.or(is_own.then_some(&self.task.address)).map(K3sAddress::to_string),
            is_learner: listed.is_learner,
            is_healthy: answer.is_some_and(|answer| answer.reaches_quorum),
            is_leader: answer.is_some_and(|answer| answer.is_leader),
        }
    }

    /// Only servers need reach etcd's port, so without this node's host it may be out of reach.
    async fn members_from_nodes(&self) -> Result<Vec<EtcdMember>> {
        let member = |node: &crate::NodeObject| {
            let host = node.etcd_address()?;
            let servers = &self.task.setup.cluster.servers;
            let own = (node.name() == self.task.name).then_some(&self.task.address);
            let address = own.or(servers.iter().find(|server| server.as_str() == host));
            Some(EtcdMember {
                id: UNKNOWN_ID,
                name: node.name().into(),
                address: address.map(K3sAddress::to_string),
                is_learner: node.is_etcd_learner(),
                is_healthy: node.problem().is_none(),
                is_leader: false,
            })
        };
        Ok(self.api.nodes_with_role("etcd").await?.iter().filter_map(member).collect())
    }

    pub(super) async fn remove(&self, member: &EtcdMember) -> Result<()> {
        if member.id == UNKNOWN_ID {
            // k3s then removes the member.
            return self.api.kubernetes.delete_node(&member.name).await;
        }
        let (etcd, view) = self.etcd_and_view().await?;
        let (through, _) = other_voter(&view, member.id)?;
        etcd.remove(through, member.id).await
    }

    /// etcd takes one learner at a time, and k3s waits five minutes before it drops one.
    pub(super) async fn remove_own_learner(&self) {
        let DatastoreStatus::Etcd(members) = self.members().await(&[]) else { return };
        let own = self.task.address.as_str();
        for member in
            members.iter().filter(|it| it.is_learner && it.address.as_deref() == Some(own))
        {
            self.remove(member).await.inspect_err(|why| tracing::warn!("{own}: {why}")).ok();
        }
    }

    pub(super) async fn move_leader(&self) -> Result<()> {
        let (etcd, view) = self.etcd_and_view().await?;
        let Some((host, leader)) = view.answers.iter().find(|(_, it)| it.is_leader) else {
            return Ok(());
        };
        etcd.move_leader(host, other_voter(&view, leader.id)?.1).await
    }

    async fn etcd_and_view(&self) -> Result<(&crate::etcd::Etcd, View)> {
        let silent = || Error::new(Kind::Unavailable, "no etcd member is responding");
        self.etcd.as_ref().zip(self.view().await).ok_or_else(silent)
    }
}

fn other_voter(view: &View, except: u64) -> Result<(&str, u64)> {
    let found = view.answers.iter().find(|(_, it)| it.id != except && it.reaches_quorum);
    let none = || Error::new(Kind::Unavailable, "no other etcd member has quorum");
    found.map(|(host, answer)| (host.as_str(), answer.id)).ok_or_else(none)
}
