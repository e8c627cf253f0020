//! What all resources share: region, timeouts, the project they belong to, and their errors.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_openstack_server::sentence;
use slipway_plugin::{
    Context, Diagnostic, Intent, Key, Model, Partial, Path, Plan, Timeouts, Value, async_trait,
};

use super::explain::explain;
use super::fields::{is_empty_value, text};
use super::history;
use super::operation::{LOOKUP_LIMIT, Op};
use super::provider::OpenStack;

/// A refresh makes one short try.
const REFRESH_LIMIT: Duration = Duration::from_secs(30);

/// The fields that [`resource!`] adds.
pub(crate) trait Placed: Model + Clone + Default {
    const REGION_KEY: Key<Self, Option<String>>;

    fn id(&self) -> &str;
    fn region(&self) -> Option<&str>;
    fn timeouts(&self) -> Timeouts;
    fn set_id(&mut self, id: &str);
    fn set_region(&mut self, region: &str);
}

/// What is particular to one type. Each method may read all that the cloud reports into `self`:
/// after a write, only what the plan left open is taken from it.
#[async_trait]
pub(crate) trait Managed: Placed {
    const KIND: &'static str;
    const MINUTES: u64 = 10;
    /// The blocks that the cloud fills in when none is written.
    const CHOSEN: &'static [&'static str] = &[];

    fn check(_config: &Partial<'_, Self>, _cx: &Context) {}

    /// Where the cloud may choose a value, an empty one means the same as none.
    fn drop_blanks(intent: &mut Intent<Self>, _cx: &Context) {
        intent.take_blank_as_unset();
    }

    /// Drops the changes that are none in meaning.
    async fn reinterpret(
        _intent: &mut Intent<Self>,
        _op: Option<&Op<'_>>,
        _cx: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Refines the plan for an object that exists.
    fn refine(_plan: &mut Plan<Self>, _prior: &Self, _cx: &Context) {}

    async fn make(&mut self, op: &Op<'_>) -> Result<()>;

    /// Returns false if the object is gone.
    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool>;

    async fn change(&mut self, _prior: &Self, _op: &Op<'_>) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()>;

    /// Like `refresh`, with nothing known but the ID.
    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        self.refresh(op).await
    }

    /// Saves the ID, so that a later failure orphans nothing.
    fn exists_as(&mut self, id: &str, op: &Op<'_>) {
        self.set_id(id);
        op.cx.checkpoint(self);
    }
}

/// Declares a resource, less the fields that all have. Its behaviour is its [`Managed`].
macro_rules! resource {
    ($(#[$doc:meta])* pub(crate) struct $name:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(slipway_plugin::Model, Clone, Default)]
        pub(crate) struct $name {
            $($fields)*
            /// The object's ID, which `import` also takes.
            #[tf(computed)]
            id: Option<String>,
            /// The region that the object is in. Defaults to the provider's region.
            #[tf(optional, computed, replace)]
            region: Option<String>,
            /// How long each operation may take. Defaults to 30 minutes for each operation on a
            /// server or an image, and to 10 minutes on any other type. A change is only recorded
            /// in the state.
            #[tf(single_block)]
            timeouts: Option<slipway_plugin::Timeouts>,
        }

        const _: () = {
            use slipway_plugin::{Context, Intent, Key, Partial, Plan, Resource, Result};
            use $crate::{fields::text, history, managed, provider::OpenStack};

            impl managed::Placed for $name {
                const REGION_KEY: Key<Self, Option<String>> = Self::REGION;

                fn id(&self) -> &str {
                    text(&self.id)
                }
                fn region(&self) -> Option<&str> {
                    self.region.as_deref().filter(|name| !name.is_empty())
                }
                fn timeouts(&self) -> slipway_plugin::Timeouts {
                    self.timeouts.clone().unwrap_or_default()
                }
                fn set_id(&mut self, id: &str) {
                    self.id = Some(id.to_owned());
                }
                fn set_region(&mut self, region: &str) {
                    self.region = Some(region.to_owned());
                }
            }

            #[slipway_plugin::async_trait]
            impl Resource for $name {
                type Provider = OpenStack;
                const SDK: slipway_plugin::Sdk = slipway_plugin::Sdk::Legacy;

                fn validate(config: &Partial<'_, Self>, cx: &Context) {
                    <Self as managed::Managed>::check(config, cx);
                }
                fn managed_upstream(&self, cx: &Context) -> Option<Self> {
                    history::is_foreign(cx).then(|| self.clone())
                }
                async fn interpret(it: &mut Intent<Self>, cloud: Option<&OpenStack>, cx: &Context) -> Result<()> {
                    managed::interpret(it, cloud, cx).await
                }
                async fn plan(plan: &mut Plan<Self>, _: Option<&OpenStack>, cx: &Context) -> Result<()> {
                    managed::plan(plan, cx);
                    Ok(())
                }
                async fn plan_destroy(&self, _: &OpenStack, cx: &Context) -> Result<()> {
                    history::note_final_destroy(cx);
                    Ok(())
                }
                async fn create(self, cloud: &OpenStack, cx: &Context) -> Result<Self> {
                    managed::write(self, None, cloud, cx).await
                }
                async fn read(self, cloud: &OpenStack, cx: &Context) -> Result<Option<Self>> {
                    managed::read(self, cloud, cx).await
                }
                async fn update(self, prior: Self, cloud: &OpenStack, cx: &Context) -> Result<Self> {
                    managed::write(self, Some(prior), cloud, cx).await
                }
                async fn delete(self, cloud: &OpenStack, cx: &Context) -> Result<()> {
                    managed::delete(self, cloud, cx).await
                }
                async fn import(id: &str, cloud: &OpenStack, cx: &Context) -> Result<Self> {
                    managed::import(id, cloud, cx).await
                }
            }
        };
    };
}
pub(super) use resource;

/// Such as `server web-1 (ID)`.
fn label<T: Managed>(object: &T) -> String {
    match (object.to_object().get("name"), object.id()) {
        (Value::String(name), "") if !name.is_empty() => format!("{} {name}", T::KIND),
        (Value::String(name), id) if !name.is_empty() => format!("{} {name} ({id})", T::KIND),
        (_, "") => format!("a {}", T::KIND),
        (_, id) => format!("{} {id}", T::KIND),
    }
}

fn failure<T: Managed>(verb: &str, object: &T, error: &Error) -> Diagnostic {
    explain(format!("Cannot {verb} {}", label(object)), error)
}

fn limit<T: Managed>(written: Option<Duration>) -> Duration {
    written.unwrap_or(Duration::from_secs(60 * T::MINUTES))
}

/// Seen from another project, everything seems gone and would be made again.
async fn check_project(op: &Op<'_>) -> Result<()> {
    let project = op.project().await?;
    match history::project(op.cx) {
        Some(own) if own != project.id() => Err(Error::refused(format!(
            "it belongs to the project {own}, but the provider is logged in to the project {} \
             ({}). Check `tenant_name`, `cloud` and the OS_ environment variables. If the object \
             has really moved to another project, remove it from the state and import it again",
            project.text("name"),
            project.id()
        ))),
        _ => {
            history::note_project(project.id(), op.cx);
            Ok(())
        }
    }
}

pub async fn interpret<T: Managed>(
    intent: &mut Intent<T>,
    cloud: Option<&OpenStack>,
    cx: &Context,
) -> slipway_plugin::Result<()> {
    T::drop_blanks(intent, cx);
    T::CHOSEN.iter().for_each(|block| intent.leave_to_provider(block));
    let prior = intent.prior().cloned().unwrap_or_default();
    let op = cloud.map(|cloud| Op::new(cloud, prior.region(), LOOKUP_LIMIT, cx));
    // State that was made with no region at all lies in the only one that there was.
    let is_own_region = |op: &Op| intent.config().value(T::REGION_KEY).as_ref() == Some(&op.region);
    if prior.region().is_none() && op.as_ref().is_some_and(is_own_region) {
        intent.keep(T::REGION_KEY);
    }
    T::reinterpret(intent, op.as_ref(), cx).await.map_err(|error| failure("plan", &prior, &error))
}

pub fn plan<T: Managed>(plan: &mut Plan<T>, cx: &Context) {
    if let Some(prior) = plan.prior().cloned() {
        T::refine(plan, &prior, cx);
        if history::awaits_record(cx)
            && !plan.is_update()
            && !plan.is_replacement()
            && knows_less(&prior, plan)
        {
            // Any change has the plan made again as an update, in which this is left as it is.
            plan.set_unknown(T::REGION_KEY);
        }
    }
}

/// Whether something is written that the import could not learn, such as user data. Until an
/// update has recorded it, the official provider would replace the object.
fn knows_less<T: Managed>(imported: &T, plan: &Plan<T>) -> bool {
    let Some(Value::Map(written)) = plan.config().known().map(|it| it.to_object()) else {
        return false;
    };
    let imported = imported.to_object();
    written.iter().filter(|(_, value)| !is_empty_value(value)).any(|(name, value)| match value {
        Value::String(_) => value != imported.get(name),
        _ => is_empty_value(imported.get(name)),
    })
}

/// Creates or updates.
pub async fn write<T: Managed>(
    wanted: T,
    prior: Option<T>,
    cloud: &OpenStack,
    cx: &Context,
) -> slipway_plugin::Result<T> {
    let (verb, timeout) = match prior {
        None => ("create", wanted.timeouts().create),
        Some(_) => ("update", wanted.timeouts().update),
    };
    if prior.is_none() || cx.is_upstream_state() {
        history::record_as_written(cx);
    }
    let op = Op::new(cloud, wanted.region(), limit::<T>(timeout), cx);
    let mut actual = wanted.clone();
    actual.set_region(&op.region);
    let work = async {
        check_project(&op).await?;
        match &prior {
            None => actual.make(&op).await,
            Some(prior) => actual.change(prior, &op).await,
        }
    };
    work.await.map_err(|error| failure(verb, &actual, &error))?;
    history::note_write(cx);
    T::from_object(&completed(wanted.to_object(), &actual.to_object(), T::CHOSEN))
}

/// The plan, with what it left open taken from `actual`. An output such as a port's `device_id`
/// may have been changed by another resource of the same apply, which the next refresh shows.
fn completed(planned: Value, actual: &Value, chosen: &[&str]) -> Value {
    match (planned, actual) {
        (Value::Null, _) => actual.clone(),
        (Value::Map(fields), _) => {
            let complete = |(name, planned): (String, Value)| {
                let is_empty =
                    matches!(&planned, Value::List(it) | Value::Set(it) if it.is_empty());
                let planned =
                    if is_empty && chosen.contains(&&*name) { Value::Null } else { planned };
                let value = completed(planned, actual.get(&name), &[]);
                (name, value)
            };
            Value::Map(fields.into_iter().map(complete).collect())
        }
        (Value::List(planned), Value::List(actual)) if planned.len() == actual.len() => {
            Value::List(
                planned.into_iter().zip(actual).map(|(p, a)| completed(p, a, &[])).collect(),
            )
        }
        (Value::Set(planned), Value::Set(actual)) => {
            let mut unclaimed: Vec<_> = actual.iter().filter(|it| !planned.contains(it)).collect();
            let outcome = |planned: Value| {
                let is_it = |it: &&Value| completed(planned.clone(), it, &[]) == **it;
                unclaimed.iter().position(is_it).map_or(planned, |at| unclaimed.remove(at).clone())
            };
            Value::Set(planned.into_iter().map(outcome).collect())
        }
        (planned, _) => planned,
    }
}

pub async fn read<T: Managed>(
    prior: T,
    cloud: &OpenStack,
    cx: &Context,
) -> slipway_plugin::Result<Option<T>> {
    let op = Op::new(cloud, prior.region(), REFRESH_LIMIT, cx);
    let mut current = prior.clone();
    let work = async {
        cloud.outage.get().cloned().map_or(Ok(()), Err)?;
        check_project(&op).await?;
        current.refresh(&op).await
    };
    match work.await {
        Ok(exists) => Ok(exists.then_some(current)),
        Err(error) if error.is_transient() || error.kind == Kind::TimedOut => {
            cx.keep_state("OpenStack", label(&prior), sentence(&error));
            if error.kind == Kind::Unreachable {
                cloud.outage.get_or_init(|| error);
            }
            Ok(Some(prior))
        }
        Err(error) => Err(failure("refresh", &prior, &error)),
    }
}

pub async fn delete<T: Managed>(
    prior: T,
    cloud: &OpenStack,
    cx: &Context,
) -> slipway_plugin::Result<()> {
    let op = Op::new(cloud, prior.region(), limit::<T>(prior.timeouts().delete), cx);
    let work = async {
        check_project(&op).await?;
        prior.remove(&op).await
    };
    work.await.map_err(|error| failure("destroy", &prior, &error))
}

pub async fn import<T: Managed>(
    id: &str,
    cloud: &OpenStack,
    cx: &Context,
) -> slipway_plugin::Result<T> {
    let op = Op::new(cloud, None, LOOKUP_LIMIT, cx);
    let mut object = T::default();
    object.set_id(id.trim());
    object.set_region(&op.region);
    history::note_import(cx);
    match object.adopt(&op).await {
        Ok(true) => Ok(object),
        Ok(false) => Err(failure(
            "import",
            &object,
            &Error::refused("the project has no object of this type with that ID"),
        )),
        Err(error) => Err(failure("import", &object, &error)),
    }
}

/// Leaves an optional argument to the apply, unless the configuration sets it.
pub fn reopen<T: Model, F: slipway_plugin::Field>(plan: &mut Plan<T>, key: Key<T, Option<F>>) {
    let config = plan.config();
    if !config.is_set(key) {
        plan.set_unknown(Path::from(key));
    }
}

/// The written value of an argument, if it is known and differs from the state.
pub fn edited<T: Model>(
    intent: &Intent<T>,
    key: Key<T, Option<String>>,
    prior: &Option<String>,
) -> Option<String> {
    intent.config().value(key).filter(|written| written != text(prior))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_element_of_a_set_is_completed_from_the_one_that_it_has_become() {
        let segment = |kind: &str, id: Value| {
            Value::Map([("kind".into(), kind.into()), ("id".into(), id)].into())
        };
        let planned = Value::Set(vec![segment("vlan", Value::Null)]);
        let actual = Value::Set(vec![segment("flat", 0.into()), segment("vlan", 7.into())]);
        assert!(completed(planned, &actual, &[]) == Value::Set(vec![segment("vlan", 7.into())]));
    }
}
