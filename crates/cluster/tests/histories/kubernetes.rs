//! The model's API server, which answers while etcd has a quorum.

use std::sync::MutexGuard;

use async_trait::async_trait;
use serde_json::Value;
use slipway_api::{Error, Kind, Result};
use slipway_cluster::{ClusterApi, ClusterNode, Health, Mark};
use slipway_kubernetes::{Claim, Drain, LeaseState, NodeEvent, NodeSummary, ObjectQuery};
use slipway_membership::NodeApi;

use crate::world::{NodeObject, Shared, World};

pub const KUBELET: &str = "v1.34.3";

pub struct ApiServer(pub Shared);

fn reach(world: &World) -> Result<()> {
    world
        .has_quorum()
        .then_some(())
        .ok_or_else(|| Error::new(Kind::Uncertain, "the API does not answer"))
}

impl ApiServer {
    async fn read(&self) -> Result<MutexGuard<'_, World>> {
        let world = self.0.request().await;
        reach(&world).map(|()| world)
    }

    async fn write<T>(&self, what: String, effect: impl FnOnce(&mut World) -> T) -> Result<T> {
        self.0.write(what, |world| reach(world).map(|()| effect(world))).await
    }

    async fn edit_node(
        &self,
        verb: &str,
        name: &str,
        edit: impl FnOnce(&mut NodeObject),
    ) -> Result<()> {
        self.write(format!("{verb} {name}"), |world| _ = world.nodes.get_mut(name).map(edit)).await
    }
}

#[async_trait]
impl ClusterApi for ApiServer {
    async fn nodes(&self) -> Result<Vec<ClusterNode>> {
        let node = |(name, node): (&String, &NodeObject)| ClusterNode {
            name: name.clone(),
            is_control_plane: name.contains("-cp-"),
            address: Some(node.address),
            health: if node.is_ready() {
                Health::Healthy
            } else {
                Health::Down("it does not report".into())
            },
            is_cordoned: node.is_cordoned,
            is_cordoned_by_us: node.is_cordoned,
            kubelet: KUBELET.into(),
            boot_id: node.boot.to_string(),
            mark: node.mark.clone().map(Box::new),
            ..ClusterNode::default()
        };
        Ok(self.read().await?.nodes.iter().map(node).collect())
    }

    async fn annotate(&self, mark: &Mark) -> Result<()> {
        self.edit_node("annotate", &mark.name, |node| node.mark = Some(mark.clone())).await
    }

    async fn post_event(&self, event: &NodeEvent) -> Result<()> {
        let begins_a_step = event.reason.ends_with("ing")
            && event.reason != "Waiting"
            && event.message.contains(&event.node);
        self.read().await?.steps.extend(begins_a_step.then(|| event.message.clone()));
        Ok(())
    }

    async fn claims(&self) -> Result<Vec<Claim>> {
        let claims = self.read().await?.claims.clone();
        Ok(claims.into_iter().map(|(name, holder)| Claim { name, holder }).collect())
    }

    async fn claim(&self, Claim { name, holder }: &Claim) -> Result<bool> {
        let claim = |world: &mut World| {
            world.claims.entry(name.clone()).or_insert(holder.clone()) == holder
        };
        self.write(format!("claim {name} for {holder}"), claim).await
    }

    async fn release(&self, Claim { name, holder }: &Claim) -> Result<()> {
        let release = |world: &mut World| {
            assert!(
                world.vms.values().all(|vm| vm.mark.name != *holder),
                "{holder} still has a machine"
            );
            world.claims.retain(|own, its| (own, &*its) != (name, holder));
        };
        self.write(format!("release {name}"), release).await
    }

    async fn objects(&self, _: &ObjectQuery) -> Result<Option<Vec<Value>>> {
        self.read().await.map(|_| None)
    }

    async fn local_volumes(&self, _: &str) -> Result<Vec<String>> {
        self.read().await.map(|_| Vec::new())
    }

    async fn detaching_volumes(&self, _: &str) -> Result<Vec<String>> {
        self.read().await.map(|_| Vec::new())
    }
}

#[async_trait]
impl NodeApi for ApiServer {
    async fn node(&self, name: &str) -> Result<Option<NodeSummary>> {
        Ok(self.read().await?.nodes.get(name).map(|node| NodeSummary {
            is_ready: node.is_ready(),
            addresses: vec![node.address.to_string()],
            is_cordoned_by_us: node.is_cordoned,
            kubelet: None,
        }))
    }

    async fn evict_pods(&self, name: &str, _: &mut Drain) -> Result<()> {
        self.edit_node("drain", name, |node| node.is_cordoned = true).await
    }

    async fn uncordon(&self, name: &str) -> Result<()> {
        self.edit_node("uncordon", name, |node| node.is_cordoned = false).await
    }

    async fn delete_node(&self, name: &str) -> Result<()> {
        self.write(format!("delete the Node {name}"), |world| _ = world.nodes.remove(name)).await
    }

    async fn local_volumes(&self, name: &str) -> Result<Vec<String>> {
        ClusterApi::local_volumes(self, name).await
    }

    async fn lease(&self, name: &str) -> Result<LeaseState> {
        Ok(self.read().await?.leases.get(name).cloned().unwrap_or_default())
    }

    async fn write_lease(&self, name: &str, next: LeaseState) -> Result<bool> {
        let mut world = self.read().await?;
        let version = Some(world.next_number().to_string());
        let lease = world.leases.entry(name.into()).or_default();
        let is_current = lease.version == next.version;
        if is_current {
            *lease = LeaseState { version, ..next };
        }
        Ok(is_current)
    }
}
