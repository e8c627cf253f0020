use std::any::TypeId;

use async_trait::async_trait;

use super::Typed;
use crate::context::{CONFIGURED, HELD, UNDECIDED, UPSTREAM};
use crate::plan::engine::{self, Configured, Outcome, Rules};
use crate::plan::reconcile::{self, Surprise};
use crate::plan::undecided;
use crate::schema::{Placement, mocked};
use crate::{
    Context, Diagnostic, Intent, Partial, Plan, Resource, Result, Schema, Sdk, Stored, Unset, Value,
};

/// The three values of a plan or an apply. Null stands for no object.
pub struct Change {
    pub prior: Value,
    pub planned: Value,
    pub config: Value,
}

#[async_trait]
pub trait AnyResource<P>: Send + Sync {
    fn schema(&self) -> &'static Schema;
    fn version(&self) -> i64;
    fn unset(&self) -> Unset;
    fn sdk(&self) -> Sdk;
    /// Equal for the names of one resource.
    fn identity(&self) -> TypeId;
    fn validate(&self, config: &Value, cx: &Context);
    fn upgrade(&self, stored: &Stored<'_>, provider: Option<&P>) -> Result<Value>;
    fn move_from(&self, stored: &Stored<'_>, cx: &Context) -> Option<Result<Value>>;
    async fn import(&self, id: &str, provider: &P, cx: &Context) -> Result<Value>;
    async fn read(&self, state: &Value, provider: &P, cx: &Context) -> Result<Value>;
    async fn plan(&self, change: Change, provider: Option<&P>, cx: &Context) -> Result<Outcome>;
    async fn apply(&self, change: &Change, provider: &P, cx: &Context) -> Result<Value>;
}

#[async_trait]
impl<R: Resource> AnyResource<R::Provider> for Typed<R> {
    fn schema(&self) -> &'static Schema {
        R::schema()
    }

    fn version(&self) -> i64 {
        R::SCHEMA_VERSION
    }

    fn unset(&self) -> Unset {
        R::UNSET
    }

    fn sdk(&self) -> Sdk {
        R::SDK
    }

    fn identity(&self) -> TypeId {
        TypeId::of::<R>()
    }

    fn validate(&self, config: &Value, cx: &Context) {
        let config = mocked::hide(R::schema(), &without_unfit_blanks::<R>(config));
        super::check(&config, cx, R::validate);
    }

    fn upgrade(&self, stored: &Stored<'_>, provider: Option<&R::Provider>) -> Result<Value> {
        if stored.version > R::SCHEMA_VERSION {
            let detail = format!(
                "The state holds this `{}` in schema version {}, but this release of Slipway \
                 reads only versions up to {}.",
                stored.type_name,
                stored.version,
                R::SCHEMA_VERSION
            );
            return Err(Diagnostic::error("State from a newer release", detail).advise(
                "Upgrade Slipway. If another provider wrote the state, see docs/switching.md in \
                 Slipway's manual for the releases that Slipway can take over from.",
            ));
        }
        let as_stored = stored.value(R::schema()).unwrap_or_default();
        let upgraded = match R::upgrade(stored) {
            Err(_)
                if stored.version == R::SCHEMA_VERSION
                    && mocked::is_in(R::schema(), &as_stored) =>
            {
                return Ok(as_stored);
            }
            upgraded => upgraded?,
        };
        provider.inspect(|provider| upgraded.opened(provider));
        let upgraded = upgraded.to_object();
        Ok(with_defaults::<R>(&reconcile::respell(R::schema(), &upgraded, &as_stored)))
    }

    fn move_from(&self, stored: &Stored<'_>, cx: &Context) -> Option<Result<Value>> {
        // Another type's record says nothing of this one's arguments, so this is like an import.
        cx.remember(CONFIGURED, &None::<Configured>);
        Some(R::move_from(stored)?.map(|moved| with_defaults::<R>(&moved.to_object())))
    }

    async fn import(&self, id: &str, provider: &R::Provider, cx: &Context) -> Result<Value> {
        let imported = cx.abandonable(R::import(id, provider, cx)).await?;
        Ok(with_defaults::<R>(&imported.to_object()))
    }

    async fn read(&self, state: &Value, provider: &R::Provider, cx: &Context) -> Result<Value> {
        let stored = R::from_object(state)?;
        take_over(&stored, cx);
        hold_defaults(&stored, cx.recall(HELD).unwrap_or_default(), cx);
        Ok(match cx.abandonable(stored.read(provider, cx)).await? {
            // The apply opens this state again, and must find it as the plan did.
            Some(current) => {
                fill_defaults::<R>(&reconcile::respell(R::schema(), &current.to_object(), state))
            }
            None => Value::Null,
        })
    }

    async fn plan(
        &self,
        change: Change,
        provider: Option<&R::Provider>,
        cx: &Context,
    ) -> Result<Outcome> {
        let Change { prior, config, .. } = change;
        if config.is_null() {
            if let Some(provider) = provider.filter(|_| !prior.is_null()) {
                cx.abandonable(R::from_object(&prior)?.plan_destroy(provider, cx)).await?;
            }
            return Ok(Outcome::default());
        }
        mocked::refuse(R::schema(), &without_unfit_blanks::<R>(&config))?;
        let prior = Some(&prior).filter(|prior| !prior.is_null());
        let model = prior.map(R::from_object).transpose()?;
        // A plan need not follow a refresh.
        model.iter().for_each(|stored| take_over(stored, cx));
        let mut intent = Intent {
            config: without_unfit_blanks::<R>(&config),
            prior: model,
            prior_object: prior.cloned().unwrap_or_default(),
            configured: cx.recall(CONFIGURED),
            inherits: R::inherits(&Partial::new(&config)),
        };
        cx.abandonable(R::interpret(&mut intent, provider, cx)).await?;
        let is_interpreted = intent.config != config;
        let Intent { config, configured, inherits, .. } = intent;
        let held: Configured = cx.recall(HELD).unwrap_or_default();
        let managed = configured.as_ref().map(|configured| configured | &held);

        let rules = Rules {
            unset: R::UNSET,
            sdk: R::SDK,
            configured: managed.as_ref(),
            is_upstream_state: cx.is_upstream_state(),
            inherits,
        };
        let refine = async |outcome| -> Result<Outcome> {
            let mut plan = Plan {
                outcome,
                prior: prior.map(R::from_object).transpose()?,
                prior_object: prior.cloned().unwrap_or_default(),
                configured: configured.clone().unwrap_or_default(),
                config: config.clone(),
            };
            cx.abandonable(R::plan(&mut plan, provider, cx)).await?;
            // By the strict rules, nothing inside a list that the user wrote may be filled in.
            plan.outcome.relaxed |= R::schema().attributes.iter().any(|attribute| {
                let [planned, others @ ..] = [&plan.outcome.planned, &config, &plan.prior_object]
                    .map(|it| it.get(attribute.name));
                attribute.placement == Placement::BlockOrList
                    && !config.get(attribute.name).is_null()
                    && !others.contains(&planned)
            });
            plan.outcome.relaxed |= R::SDK == Sdk::Legacy
                && undecided::overrides_config(R::schema(), &plan.outcome.planned, &config);
            let relaxed = plan.outcome.relaxed || is_interpreted;
            if relaxed && R::SDK == Sdk::Framework && (is_interpreted || !plan.outcome.excused) {
                return Err(Diagnostic::bug(
                    "The provider made a plan that is valid only under the legacy SDK's relaxed \
                     rules.",
                ));
            }
            let open = undecided::open_paths(R::schema(), &plan.outcome.planned);
            match relaxed && prior.is_some() && !open.is_empty() {
                true => cx.remember(UNDECIDED, &open),
                false => cx.gathered().private.remove(UNDECIDED),
            }
            Ok(Outcome { relaxed, ..plan.outcome })
        };

        let declared = engine::plan(R::schema(), &config, prior, rules);
        let Some(prior) = prior.filter(|_| !declared.changed) else {
            return refine(declared).await;
        };
        let untouched = cx.gathered().clone();
        let refined = refine(declared).await?;
        if refined.planned == *prior || cx.has_errors() {
            return Ok(refined);
        }
        // The hook alone calls for a write, so start again from the plan of one: volatile outputs
        // are unknown, and unrecorded arguments get recorded instead of replacing the object later.
        *cx.gathered() = untouched;
        refine(engine::update(R::schema(), &config, prior, rules)).await
    }

    async fn apply(&self, change: &Change, provider: &R::Provider, cx: &Context) -> Result<Value> {
        let Change { prior, planned, config } = change;
        let config = &without_unfit_blanks::<R>(config);
        let open: Vec<String> = cx.recall(UNDECIDED).unwrap_or_default();
        cx.gathered().private.remove(UNDECIDED);
        let planned = &undecided::reopen(R::schema(), planned, &open);
        cx.gathered().was_overruled = *planned != change.planned;
        if planned.is_null() {
            R::from_object(prior)?.delete(provider, cx).await?;
            return Ok(Value::Null);
        }
        let configured = match R::UNSET {
            Unset::LeaveAlone => engine::configured(R::schema(), config),
            Unset::Default => Configured::new(),
        };
        // If the apply fails, what the user removed must still count as removed next time.
        let before = cx.recall::<Configured>(CONFIGURED);
        if before.is_some() || prior.is_null() {
            cx.remember(CONFIGURED, &(&before.unwrap_or_default() | &configured));
        }

        cx.gathered().config = config.clone();
        let wanted = R::from_object(&reconcile::wanted(R::schema(), planned, config))?;
        let result = match prior {
            Value::Null => wanted.create(provider, cx).await?,
            prior => wanted.update(R::from_object(prior)?, provider, cx).await?,
        };
        cx.remember(CONFIGURED, &configured);
        hold_defaults(&result, Configured::new(), cx);
        if cx.is_upstream_state() {
            cx.remember(UPSTREAM, &false);
        }

        let (state, surprises) =
            reconcile::settle(R::schema(), &result.to_object(), planned, R::UNSET);
        for Surprise { path, promised, actual } in surprises {
            let detail = format!(
                "The plan said that `{path}` would be {promised}, and after the apply it is \
                 {actual}. The state holds the real value. Run a plan to see what still differs \
                 from the configuration."
            );
            cx.report(Diagnostic::error("The result differs from the plan", detail).at(path));
        }
        for path in undecided::outdated(R::schema(), &state, config, &open) {
            let detail = "This apply gave the argument a new value, as a result of another \
                          change. If the configuration sets the argument, remove it or set it to \
                          the value that is now in the state. If it is listed in \
                          `ignore_changes`, there is nothing to do.";
            cx.report(Diagnostic::warning(format!("`{path}` has changed"), detail).at(path));
        }
        Ok(state)
    }
}

/// To the legacy SDK, `""` leaves the choice to the provider, whatever the field is to hold.
fn without_unfit_blanks<R: Resource>(config: &Value) -> Value {
    if R::SDK == Sdk::Framework {
        return config.clone();
    }
    R::schema().transform(config, &|attribute, value| {
        let is_blank = attribute.computed && value == Value::from("");
        if is_blank && (attribute.check_type)(&value).is_err() { Value::Null } else { value }
    })
}

/// Another provider's state stands in for the record of what its configuration set.
fn take_over<R: Resource>(stored: &R, cx: &Context) {
    if let Some(managed) = stored.managed_upstream(cx) {
        cx.remember(CONFIGURED, &engine::stated(R::schema(), &managed.to_object()));
        cx.remember(UPSTREAM, &true);
    }
}

/// Adds what `state` has at its defaults to those that are `held` already.
fn hold_defaults<R: Resource>(state: &R, mut held: Configured, cx: &Context) {
    if let Some(part) = state.held_to_defaults(cx) {
        held.extend(engine::at_their_defaults(R::schema(), &part.to_object()));
        cx.remember(HELD, &held);
    }
}

/// Fills in what state from elsewhere lacks, so that a new argument shows as no change.
fn with_defaults<R: Resource>(state: &Value) -> Value {
    fill_defaults::<R>(&reconcile::respell(R::schema(), state, &Value::Null))
}

fn fill_defaults<R: Resource>(state: &Value) -> Value {
    R::schema().with_defaults(state, |attribute| R::UNSET == Unset::Default || attribute.local)
}
