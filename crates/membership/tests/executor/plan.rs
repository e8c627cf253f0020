//! The calls that Terraform makes in a plan. It is a process of its own, and only the saved plan
//! is left of it.

use std::collections::BTreeMap;

use slipway_membership::{Coordinator, Coordinators, NodeProposal, PlanNotice, PlanVerdict};

use crate::cluster::Cluster;
use crate::node::Style;
use crate::resource::{Key, Resource};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Create,
    /// Only the provider's own settings change.
    Record,
    Update,
    Replace,
    Destroy,
}

#[derive(Debug, Clone)]
pub struct Change {
    pub key: Key,
    pub action: Action,
    /// The planned private state, as JSON.
    pub private: String,
}

#[derive(Debug, Clone, Default)]
pub struct SavedPlan {
    pub state: BTreeMap<Key, Resource>,
    pub changes: Vec<Change>,
    pub warnings: Vec<&'static str>,
}

impl Cluster {
    /// That of a new process.
    pub fn coordinator(&self) -> std::sync::Arc<Coordinator> {
        let coordinator = Coordinators::new(Some(self.slots)).get("the cluster's CA");
        // `k3s_cluster` is opened before any of its nodes.
        for resource in self.state.borrow().values().filter(|_| self.style == Style::K3s) {
            coordinator.meet_control_planes(&resource.record().control_planes);
        }
        coordinator
    }

    /// The resources of the configuration and the state, in the order in which Terraform takes them.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys: Vec<_> = self.hosts.iter().map(|at| self.key(*at)).collect();
        let orphans =
            Vec::from_iter(self.state.borrow().keys().copied().filter(|it| !keys.contains(it)));
        keys.splice(if self.deletes_first { 0..0 } else { keys.len()..keys.len() }, orphans);
        keys.retain(|key| self.target.is_none_or(|host| host == key.host));
        keys.sort_by_key(|key| {
            self.first.iter().position(|it| *it == key.host).unwrap_or(usize::MAX)
        });
        keys
    }

    pub async fn plan(&self) -> Result<SavedPlan, PlanNotice> {
        let coordinator = self.coordinator();
        let mut plan = SavedPlan { state: self.state.borrow().clone(), ..SavedPlan::default() };
        for key in self.keys() {
            if let Some(stored) = plan.state.get_mut(&key) {
                coordinator.meet(&stored.record());
                if self.refreshes {
                    self.refresh(stored);
                    coordinator.meet(&stored.record());
                }
            }
            let planned = self.plan_one(&coordinator, key, plan.state.get(&key)).await;
            let (action, verdict) = planned.inspect_err(|refusal| {
                self.world().log.push(format!("the plan is refused: {}", refusal.summary));
            })?;
            let private = serde_json::to_string(&verdict.removal).unwrap();
            plan.changes.extend(action.map(|action| Change { key, action, private }));
            plan.warnings.extend(verdict.warnings.iter().map(|it| it.summary));
        }
        let changes: Vec<_> = plan.changes.iter().map(|it| (it.key.host, it.action)).collect();
        let options = (self.slots, self.target, self.refreshes, self.consent());
        self.world().log.push(format!("plan {options:?}: {changes:?}"));
        Ok(plan)
    }

    async fn plan_one(
        &self,
        coordinator: &Coordinator,
        key: Key,
        stored: Option<&Resource>,
    ) -> Result<(Option<Action>, PlanVerdict), PlanNotice> {
        let wanted = self.declare(key.host);
        let create = async |earlier| {
            let is_known = !self.has_unknown_addresses;
            let proposal =
                NodeProposal::Create { next: &self.next_node(key.host, is_known), earlier };
            coordinator
                .plan(proposal, async {
                    self.survey(coordinator, &wanted).await.filter(|_| is_known)
                })
                .await
        };
        let Some(stored) = stored else { return Ok((Some(Action::Create), create(None).await?)) };
        let (prior, look) = (&stored.record(), self.survey(coordinator, stored));
        if !self.hosts.contains(&key.host) || key != self.key(key.host) {
            let verdict = coordinator.plan(NodeProposal::Destroy { prior }, look).await?;
            return Ok((Some(Action::Destroy), verdict));
        }
        // The provider is not shown a tainted resource's state.
        if stored.is_tainted {
            return Ok((Some(Action::Replace), create(None).await?));
        }
        let (next, seems_empty) = (&self.next_node(key.host, true), stored.seems_empty);
        let is_other_machine = stored.machine_id != wanted.machine_id;
        let proposal = match is_other_machine {
            true => NodeProposal::Replace { prior, next },
            false => NodeProposal::Keep { prior, next, seems_empty },
        };
        let first = coordinator.plan(proposal, look).await?;
        if is_other_machine || self.replace.contains(&key.host) {
            return Ok((Some(Action::Replace), create(first.removal).await?));
        }
        let has_work = stored.is_unfinished
            || stored.software != wanted.software
            || wanted.restores_anew(Some(stored));
        let differs = (&stored.declared, &stored.restore_snapshot)
            != (&wanted.declared, &wanted.restore_snapshot);
        Ok((if has_work { Some(Action::Update) } else { differs.then_some(Action::Record) }, first))
    }
}
