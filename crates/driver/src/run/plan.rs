//! The refresh and the plan, which are one walk.

use std::collections::BTreeMap;
use std::sync::Mutex;

use futures_util::future::join_all;
use serde_json::Value as Json;
use slipway_plugin::Value;

use super::calls::LiveObject;
use super::change::{Action, PlannedChange, SavedPlan};
use super::walk::{Invocation, Walk};
use crate::hcl::{Bindings, Declared, ResourceMode};
use crate::report::Result;
use crate::schema::Member;
use crate::state::{Address, Instance, State};
use crate::values::{from_json, text, to_json};

#[derive(Clone, Default, clap::Args)]
pub struct PlanOptions {
    #[arg(long)]
    pub destroy: bool,
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    pub refresh: bool,
    #[arg(long)]
    pub refresh_only: bool,
    #[arg(long)]
    pub replace: Vec<String>,
    #[arg(long, default_value_t = 10)]
    pub parallelism: usize,
}

struct Planner<'a> {
    walk: Walk<'a>,
    options: &'a PlanOptions,
    /// What has yet to be looked at, each with the type that it was stored as.
    stored: Mutex<BTreeMap<Address, (String, Instance)>>,
    plan: Mutex<SavedPlan>,
}

pub async fn plan(run: &Invocation, state: State, options: &PlanOptions) -> Result<SavedPlan> {
    if !options.destroy {
        return Planner::new(run, state, options).plan_configuration().await;
    }
    // A destroy refreshes by making an ordinary plan first.
    let state = match options.refresh && !state.instances.is_empty() {
        true => Planner::new(run, state, options).plan_configuration().await?.state,
        false => state,
    };
    let options = PlanOptions { refresh: false, ..options.clone() };
    let planner = Planner::new(run, state.clone(), &options);
    publish_stored(&planner.walk, &state);
    planner.plan_deletes().await?;
    Ok(SavedPlan { is_destroy: true, ..planner.plan.into_inner().unwrap() })
}

/// Lets providers' settings refer to what the state holds.
pub fn publish_stored(walk: &Walk<'_>, state: &State) {
    for declared in walk.run.config.resources.values() {
        let own =
            state.instances.iter().filter(|(address, _)| address.resource == declared.address);
        let own = own.map(|(address, it)| (address.key.clone(), from_json(&it.attributes)));
        walk.publish(declared, own.collect());
    }
}

/// The outputs that are not null. `None` stands for one that is not known yet.
pub fn outputs(walk: &Walk<'_>) -> Result<BTreeMap<String, Option<Json>>> {
    let mut outputs = BTreeMap::new();
    for (name, expression) in &walk.run.config.outputs {
        let value = walk.run.check(name, "Invalid output", Bindings::new(walk).eval(expression))?;
        if !value.is_null() {
            outputs.insert(name.clone(), value.is_wholly_known().then(|| to_json(&value)));
        }
    }
    Ok(outputs)
}

impl<'a> Planner<'a> {
    fn new(run: &'a Invocation, state: State, options: &'a PlanOptions) -> Self {
        let mut plan = SavedPlan::default();
        plan.state.outputs = state.outputs;
        let mut stored = BTreeMap::new();
        for (old, instance) in state.instances.into_iter().filter(|(address, _)| !address.is_data())
        {
            let moved = run.config.moves.iter().find_map(|(to, from)| match () {
                () if *from == old.to_string() => Some(Address::parse(to)),
                () if *from == old.resource => {
                    Some(Address { resource: to.clone(), ..old.clone() })
                }
                () => None,
            });
            plan.has_moves_or_new_outputs |= moved.is_some();
            stored.insert(moved.unwrap_or(old.clone()), (old.type_name().to_owned(), instance));
        }
        Self {
            walk: Walk::new(run, options.parallelism),
            options,
            stored: stored.into(),
            plan: plan.into(),
        }
    }

    async fn plan_configuration(self) -> Result<SavedPlan> {
        let step = |declared, address, scope| self.plan_instance(declared, address, scope);
        self.walk.each_instance(step).await?;
        self.plan_deletes().await?;
        let outputs = outputs(&self.walk)?;
        let mut plan = self.plan.into_inner().unwrap();
        let stored = plan.state.outputs.iter().map(|(name, it)| (name.clone(), Some(it.clone())));
        plan.has_moves_or_new_outputs |= outputs != stored.collect();
        Ok(plan)
    }

    /// Opens and refreshes what the state has at an address. Its value is null if there is nothing.
    async fn current(&self, address: &Address) -> Result<LiveObject> {
        let Some((source_type, stored)) = self.stored.lock().unwrap().remove(address) else {
            return Ok(LiveObject::default());
        };
        let mut object = self.walk.open(address, &source_type, &stored).await?;
        if self.options.refresh {
            object = self.walk.refresh(address, object).await?;
        }
        if !object.value.is_null() {
            let mut instance = self.walk.to_instance(address, &object);
            instance.dependencies.extend(stored.dependencies);
            self.plan.lock().unwrap().state.instances.insert(address.clone(), instance);
        }
        Ok(object)
    }

    fn record(&self, address: &Address, object: &LiveObject) {
        let instance = self.walk.to_instance(address, object);
        self.plan.lock().unwrap().state.instances.insert(address.clone(), instance);
    }

    async fn plan_instance(
        &self,
        declared: &Declared,
        address: Address,
        scope: Bindings<'_>,
    ) -> Result<Value> {
        let (walk, run) = (&self.walk, self.walk.run);
        if declared.mode != ResourceMode::Managed {
            let config = walk.configuration(declared, &address, &scope).await?;
            return self.plan_source(declared, address, config).await;
        }
        let mut object = self.current(&address).await?;
        if let Some(id) =
            run.config.imports.get(&address.to_string()).filter(|_| object.value.is_null())
        {
            let id =
                run.check(&address, "Invalid import id", scope.eval(id).and_then(|id| text(&id)))?;
            object = walk.import(&address, id).await?;
            self.record(&address, &object);
            self.plan.lock().unwrap().imports.insert(address.clone());
        }
        if self.options.refresh_only {
            return Ok(if object.value.is_null() { Value::Unknown } else { object.value });
        }
        let config = walk.configuration(declared, &address, &scope).await?;
        let is_forced = self.options.replace.contains(&address.to_string());
        let change = walk.plan(&address, &object, &config, is_forced).await?;
        self.plan.lock().unwrap().changes.insert(address, change.clone());
        Ok(change.after)
    }

    async fn plan_source(
        &self,
        declared: &Declared,
        address: Address,
        config: Value,
    ) -> Result<Value> {
        let waits_for_a_change = self.plan.lock().unwrap().changes.iter().any(|(other, change)| {
            !other.is_data()
                && change.action != Action::Nothing
                && declared.mentions.contains(&other.resource)
        });
        let is_data = declared.mode == ResourceMode::Data;
        if config.is_wholly_known() && !(is_data && waits_for_a_change) {
            let value = self.walk.look_up_source(declared.mode, &address, &config).await?;
            if is_data {
                self.record(
                    &address,
                    &LiveObject { value: value.clone(), ..LiveObject::default() },
                );
            }
            return Ok(value);
        }
        let pending = |it: &Member, value: Value| {
            if it.is_computed && value.is_null() { Value::Unknown } else { value }
        };
        let after = self
            .walk
            .run
            .schema(declared.mode, &declared.type_name)
            .block
            .rewrite(&config, &pending);
        if is_data {
            let change = PlannedChange {
                action: Action::Read,
                before: Value::Null,
                after: after.clone(),
                private: Vec::new(),
            };
            self.plan.lock().unwrap().changes.insert(address, change);
        }
        Ok(after)
    }

    /// For whatever the state holds and no block has claimed.
    async fn plan_deletes(&self) -> Result<()> {
        let left: Vec<_> = self.stored.lock().unwrap().keys().cloned().collect();
        let deletes = left.into_iter().map(|address| async move {
            let _slot = self.walk.slot(&address).await?;
            let object = self.current(&address).await?;
            if !object.value.is_null() && !self.options.refresh_only {
                let change = self.walk.plan(&address, &object, &Value::Null, false).await?;
                self.plan.lock().unwrap().changes.insert(address, change);
            }
            Ok(())
        });
        join_all(deletes).await.into_iter().collect()
    }
}
