//! What a refresh and a plan ask of the servers. An apply asks the same, and more.

use std::collections::HashSet;
use std::sync::Arc;

use slipway_api::{Error, Result};
use slipway_membership::{DatastoreStatus, Survey};
use slipway_wait::Deadline;

use super::Pool;
use crate::{
    CONTROL_PLANE, ClusterApi, ClusterNode, Contact, Forecast, Freshness, Inventory, Machine,
    Member, NodeTask, ObservedPool, PoolNode, Power, Scope, Stage,
};

impl Pool {
    /// Makes one short try. `nodes` are from [`nodes`](Self::nodes), of any pool of the cluster.
    pub async fn refresh(
        &self,
        before: &ObservedPool,
        nodes: Result<&[ClusterNode], String>,
        deadline: &Deadline,
    ) -> Result<ObservedPool> {
        let seen = nodes.clone().unwrap_or_default();
        let inventory = self.inventory(before, seen, Freshness::Recent, deadline).await?;
        let hosts = self.infrastructure.hosts(&inventory.machines).await?;
        Ok(ObservedPool { hosts, ..self.observation(before, inventory, nodes, deadline).await? })
    }

    pub(super) async fn observation(
        &self,
        before: &ObservedPool,
        inventory: Inventory,
        nodes: Result<&[ClusterNode], String>,
        deadline: &Deadline,
    ) -> Result<ObservedPool> {
        let mut observed = before.succeeded_by(&self.spec, inventory.clone(), nodes.clone());
        let expelled = self.expelled(&observed, deadline).await?;
        if expelled.is_empty() {
            return Ok(observed);
        }
        observed.removed.extend(expelled);
        Ok(observed.succeeded_by(&self.spec, inventory, nodes))
    }

    /// The UUIDs of control planes that a killed apply took out of etcd while their marks could not
    /// be written. Their kubelets come back Ready, so only etcd can tell.
    async fn expelled(&self, observed: &ObservedPool, deadline: &Deadline) -> Result<Vec<String>> {
        if !self.spec.is_control_plane()
            || self.spec.has_external_datastore
            || observed.api_silence.is_some()
        {
            return Ok(Vec::new());
        }
        let is_in_doubt = |it: &&Member| {
            let copy = it.node.as_ref().and_then(|node| node.mark.as_ref());
            it.has_joined()
                && it.is_in_service()
                && !observed.is_unadopted(it)
                && copy.is_none_or(|it| it.stage != Stage::Joined)
        };
        let doubted: Vec<_> = observed.members.iter().filter(is_in_doubt).collect();
        let Some((first, address)) = doubted.iter().find_map(|it| Some((it, it.address()?))) else {
            return Ok(Vec::new());
        };
        let control_planes = &self.control_planes(observed, Freshness::Recent, deadline).await?;
        let node = PoolNode::of(&first.machine.mark, address, control_planes);
        let job = self
            .distribution
            .job(NodeTask::Remove { has_joined: true }, node, deadline.clone())
            .await?;
        let Ok(Survey { datastore: DatastoreStatus::Etcd(seats), .. }) =
            job.distribution.observe(&[]).await
        else {
            return Ok(Vec::new());
        };
        // A list without a quorum may be old, and a member has no name until it has started.
        let is_certain = seats.iter().filter(|it| it.is_healthy).count() > seats.len() / 2
            && seats.iter().all(|it| !it.name.is_empty());
        let is_out = |it: &&Member| is_certain && seats.iter().all(|seat| seat.name != it.name());
        Ok(doubted.into_iter().filter(is_out).map(|it| it.machine.mark.uuid.clone()).collect())
    }

    /// The Nodes of the whole cluster.
    pub async fn nodes(
        &self,
        before: &ObservedPool,
        deadline: &Deadline,
    ) -> Result<Vec<ClusterNode>> {
        self.ask(before, deadline, |api| async move { api.nodes().await }).await
    }

    /// For a plan: why a removal would lose a Bound local volume, if it would.
    pub async fn check_volumes(
        &self,
        forecast: &Forecast,
        observed: &ObservedPool,
        deadline: &Deadline,
    ) -> Result<Option<String>> {
        let leaving = forecast.removed_nodes();
        self.ask(observed, deadline, |api| self.volume_at_risk(&leaving, observed, api)).await
    }

    pub(super) async fn volume_at_risk(
        &self,
        leaving: &[&str],
        observed: &ObservedPool,
        api: Arc<dyn ClusterApi>,
    ) -> Result<Option<String>> {
        let mut marks = Vec::new();
        for member in leaving.iter().filter_map(|name| observed.member(name)) {
            let is_guarded = member.is_in_service() && !self.policy.discards_local_volumes;
            marks.extend(
                (is_guarded && !self.policy.is_forced(&member.machine.mark))
                    .then_some(&member.machine.mark),
            );
        }
        for mark in marks {
            let volumes = api.local_volumes(&mark.name).await?;
            if !volumes.is_empty() {
                return Ok(Some(format!(
                    "These local volumes are Bound, and their data is on {}: {}. Removing that \
                     node would lose the data.\n\nMove the data elsewhere and delete their \
                     PersistentVolumeClaims. To discard the data instead, set \
                     `discard_local_volumes = true` (and apply that first, if you are destroying \
                     the pool). See docs/runbooks/stuck-drain.md in Slipway's manual.",
                    mark.name,
                    volumes.join(", ")
                )));
            }
        }
        Ok(None)
    }

    /// Asks the cluster's endpoint, and the control planes only if that fails.
    async fn ask<T, F: Future<Output = Result<T>>>(
        &self,
        before: &ObservedPool,
        deadline: &Deadline,
        question: impl Fn(Arc<dyn ClusterApi>) -> F,
    ) -> Result<T> {
        let silence = match question(self.distribution.api(&[])?).await {
            Ok(answer) => return Ok(answer),
            Err(silence) => silence,
        };
        match self.control_planes(before, Freshness::Recent, deadline).await {
            Ok(contacts) if !contacts.is_empty() => question(self.api(&contacts)?).await,
            _ => Err(silence),
        }
    }

    pub(super) fn api(&self, control_planes: &[Contact]) -> Result<Arc<dyn ClusterApi>> {
        self.distribution.api(&Vec::from_iter(control_planes.iter().map(|it| it.address)))
    }

    /// A pool finds them by their marks.
    pub(super) async fn control_planes(
        &self,
        own: &ObservedPool,
        freshness: Freshness,
        deadline: &Deadline,
    ) -> Result<Vec<Contact>> {
        let addresses = |machines: &mut dyn Iterator<Item = &Machine>| {
            let marks =
                machines.map(|it| &it.mark).filter(|it| it.cluster_id == self.spec.cluster_id);
            marks
                .filter(|it| it.stage != Stage::Left)
                .filter_map(|it| Some(Contact::of(it, it.address?)))
                .collect()
        };
        if self.spec.is_control_plane() {
            // A server of an external datastore that is gone would only be waited for.
            let counts =
                |it: &&Machine| !self.spec.has_external_datastore || it.power != Power::Gone;
            return Ok(addresses(&mut own.members.iter().map(|it| &it.machine).filter(counts)));
        }
        let scope = Scope { pool: Some(CONTROL_PLANE), ..self.scope() };
        let listed = self.infrastructure.list(scope, &[], freshness, deadline).await?;
        Ok(addresses(&mut listed.machines.iter()))
    }

    /// The pool's machines, and those that only the last observation or a Node remembers.
    pub(super) async fn inventory(
        &self,
        before: &ObservedPool,
        nodes: &[ClusterNode],
        freshness: Freshness,
        deadline: &Deadline,
    ) -> Result<Inventory> {
        let spec = &self.spec;
        let mut known: Vec<_> = before.machines().filter(|it| !it.id.is_empty()).cloned().collect();
        // The import of a pool does not know its cluster.
        for Machine { mark, .. } in known.iter_mut().filter(|it| it.mark.cluster_id.is_empty()) {
            (mark.cluster, mark.cluster_id) = (spec.name.cluster.clone(), spec.cluster_id.clone());
        }
        let names: HashSet<_> = known.iter().map(|it| it.mark.name.clone()).collect();
        let marks = nodes.iter().filter_map(|it| it.mark.as_deref());
        let marks =
            marks.filter(|it| it.cluster_id == spec.cluster_id && it.pool == spec.name.pool);
        let unknown = marks.filter(|it| it.id.is_some() && !names.contains(&it.name));
        known.extend(unknown.map(|mark| Machine::of_mark(mark.clone(), Power::On)));
        let mut inventory =
            self.infrastructure.list(self.scope(), &known, freshness, deadline).await?;
        inventory.machines.retain(|it| it.mark.cluster_id == spec.cluster_id);
        Ok(inventory)
    }

    /// A new node must not be ahead of the API servers, whatever the handle says.
    pub(super) fn check_control_plane_leads(&self, observed: &ObservedPool) -> Result<()> {
        let wanted = self.spec.versions.kubernetes;
        let oldest =
            observed.oldest_control_plane.as_ref().filter(|_| !self.spec.is_control_plane());
        match oldest.and_then(|it| Some((&it.name, it.kubernetes()?))) {
            Some((name, running)) if running < wanted => Err(Error::refused(format!(
                "The pool cannot move to Kubernetes {wanted} while the control plane {name} runs \
                 {running}. Upgrade the `slipway_cluster` first."
            ))),
            _ => Ok(()),
        }
    }
}
