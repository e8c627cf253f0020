//! Carries out a saved plan: the deletes, and then the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use futures_util::future::join_all;
use slipway_plugin::Value;

use super::calls::LiveObject;
use super::change::{Action, PlannedChange, SavedPlan};
use super::plan::{outputs, publish_stored};
use super::walk::{Invocation, Walk, in_order};
use crate::hcl::{Bindings, Declared, ResourceMode};
use crate::report::Result;
use crate::rules;
use crate::state::{Address, Instance, State};
use crate::values::from_json;

struct Applier<'a> {
    walk: Walk<'a>,
    plan: &'a SavedPlan,
    state: Mutex<State>,
}

/// The state is saved whatever the outcome.
pub async fn apply(run: &Invocation, plan: &SavedPlan, parallelism: usize) -> Result<()> {
    let applier =
        Applier { walk: Walk::new(run, parallelism), plan, state: plan.state.clone().into() };
    let outcome = applier.apply_all().await;
    applier.state.into_inner().unwrap().save(&run.folder);
    outcome
}

impl Applier<'_> {
    async fn apply_all(&self) -> Result<()> {
        publish_stored(&self.walk, &self.plan.state);
        self.delete_all().await?;
        let mut known = BTreeMap::new();
        if !self.plan.is_destroy {
            let step = |declared, address, scope| self.apply_instance(declared, address, scope);
            self.walk.each_instance(step).await?;
            known.extend(
                outputs(&self.walk)?.into_iter().filter_map(|(name, it)| Some((name, it?))),
            );
        }
        self.state.lock().unwrap().outputs = known;
        Ok(())
    }

    /// Dependants go first.
    async fn delete_all(&self) -> Result<()> {
        let doomed = || self.plan.changes.iter().filter(|(_, change)| change.action.deletes());
        let dependants = |resource: &String| -> BTreeSet<_> {
            let depends = |it: &&Address| self.needs(it).contains(resource);
            doomed().map(|it| it.0).filter(depends).map(|it| it.resource.clone()).collect()
        };
        let graph = doomed().map(|(it, _)| (it.resource.clone(), dependants(&it.resource)));
        in_order(graph.collect(), |resource| async move {
            let own = doomed().filter(|(address, _)| address.resource == resource);
            let deletes: Vec<_> =
                own.map(|(address, change)| self.delete(address, change)).collect();
            join_all(deletes).await.into_iter().collect()
        })
        .await
    }

    /// The resources that an instance depends on, however indirectly.
    fn needs(&self, address: &Address) -> BTreeSet<String> {
        let stored = &self.plan.state.instances;
        let (mut open, mut seen) = (stored[address].dependencies.clone(), BTreeSet::new());
        while let Some(resource) = open.pop_first() {
            if seen.insert(resource.clone()) {
                let own = stored.iter().filter(|(other, _)| other.resource == resource);
                open.extend(own.flat_map(|(_, instance)| instance.dependencies.clone()));
            }
        }
        seen.remove(&address.resource);
        seen
    }

    async fn delete(&self, address: &Address, planned: &PlannedChange) -> Result<()> {
        let _slot = self.walk.slot(address).await?;
        let change =
            PlannedChange { action: Action::Delete, after: Value::Null, ..planned.clone() };
        let (left, outcome) = self.walk.apply(address, &change, &Value::Null).await?;
        let stored = &self.plan.state.instances[address];
        let mut state = self.state.lock().unwrap();
        state.instances.remove(address);
        if !left.value.is_null() {
            let (is_tainted, dependencies) = (stored.is_tainted, stored.dependencies.clone());
            let kept =
                Instance { is_tainted, dependencies, ..self.walk.to_instance(address, &left) };
            state.instances.insert(address.clone(), kept);
        }
        outcome
    }

    fn record(&self, address: &Address, object: &LiveObject) {
        let instance = self.walk.to_instance(address, object);
        self.state.lock().unwrap().instances.insert(address.clone(), instance);
    }

    async fn apply_instance(
        &self,
        declared: &Declared,
        address: Address,
        scope: Bindings<'_>,
    ) -> Result<Value> {
        let (walk, run) = (&self.walk, self.walk.run);
        let stored = self.state.lock().unwrap().instances.get(&address).cloned();
        let planned = self.plan.changes.get(&address).filter(|it| it.action != Action::Nothing);
        if declared.mode == ResourceMode::Ephemeral
            || planned.is_some_and(|it| it.action == Action::Read)
        {
            let config = walk.configuration(declared, &address, &scope).await?;
            let value = walk.look_up_source(declared.mode, &address, &config).await?;
            if declared.mode == ResourceMode::Data {
                self.record(
                    &address,
                    &LiveObject { value: value.clone(), ..LiveObject::default() },
                );
            }
            return Ok(value);
        }
        let object = match stored {
            Some(stored) if declared.mode == ResourceMode::Data => {
                return Ok(from_json(&stored.attributes));
            }
            Some(stored) => walk.open(&address, address.type_name(), &stored).await?,
            None => LiveObject::default(),
        };
        let Some(planned) = planned else { return Ok(object.value) };

        // The CLI plans again, now that more is known, and holds the provider to its first plan.
        let config = walk.configuration(declared, &address, &scope).await?;
        let change = walk.plan(&address, &object, &config, false).await?;
        let is_as_planned = match (planned.action, change.action) {
            (Action::Create | Action::Replace, Action::Create)
            | (Action::Update, Action::Update | Action::Nothing) => {
                rules::keeps_promise(&planned.after, &change.after, "")
            }
            (before, now) => Err(format!("the action changed from {before:?} to {now:?}")),
        };
        run.check(&address, "Provider produced inconsistent final plan", is_as_planned)?;
        if change.action == Action::Nothing {
            return Ok(object.value);
        }
        let (result, outcome) = walk.apply(&address, &change, &config).await?;
        if !result.value.is_null() {
            self.record(&address, &result);
        }
        outcome.map(|()| result.value)
    }
}
