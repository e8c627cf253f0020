//! One pass over a configuration, with providers of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use slipway_input::Environment;
use slipway_plugin::{Type, Value, msgpack, protocol};
use slipway_wait::CancellationToken;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tonic::Request;

use super::plugin::{Installed, Plugin, TypeSchema};
use crate::hcl::{Bindings, Declared, Globals, Module, ResourceMode, decode};
use crate::report::{Report, Result};
use crate::state::{Address, InstanceKey};
use crate::values::{Checked, convert, integer, text, untyped, with_sorted_sets};

/// One command.
pub struct Invocation {
    pub folder: PathBuf,
    pub config: Module,
    pub environment: Environment,
    pub installed: BTreeMap<&'static str, Arc<Installed>>,
    pub report: Report,
    interruption: CancellationToken,
    running: Mutex<Vec<Weak<dyn protocol::provider_server::Provider>>>,
}

pub struct Walk<'a> {
    pub run: &'a Invocation,
    plugins: BTreeMap<&'static str, (Plugin, OnceCell<Result<()>>)>,
    /// What references to each resource give. Without an entry, that is unknown.
    values: Mutex<BTreeMap<String, Value>>,
    slots: Semaphore,
    is_validation: bool,
}

pub fn encode(value: &Value) -> Option<protocol::Encoded> {
    Some(protocol::Encoded { msgpack: msgpack::encode(value) })
}

/// A provider's answer, which must be of the schema's type.
pub fn decode_answer(answer: Option<protocol::Encoded>, ty: &Type) -> Value {
    let Some(answer) = answer else { return Value::Null };
    with_sorted_sets(
        &msgpack::decode(&answer.msgpack, ty).unwrap_or_else(|error| panic!("{error}")),
    )
}

impl Invocation {
    pub fn new(
        folder: PathBuf,
        environment: Environment,
        installed: BTreeMap<&'static str, Arc<Installed>>,
    ) -> Self {
        let (config, report) = (Module::load(&folder), Report::default());
        let (interruption, running) = Default::default();
        Self { folder, config, environment, installed, report, interruption, running }
    }

    /// Ctrl-C: each provider is told to stop, and nothing more is begun.
    pub fn interrupt(&self) {
        self.interruption.cancel();
        for plugin in self.running.lock().unwrap().iter().filter_map(Weak::upgrade) {
            let stopped = plugin.stop_provider(Request::new(protocol::Nothing {})).now_or_never();
            stopped.expect("a provider answers a stop at once").unwrap();
        }
    }

    /// The name of a type's provider, and its schemas.
    pub fn provider_of(&self, type_name: &str) -> (&'static str, &Installed) {
        let name = type_name.split('_').next().unwrap();
        let found = self.installed.get_key_value(name);
        let (name, installed) =
            found.unwrap_or_else(|| panic!("add `{name}` with `Project::with`"));
        (name, installed)
    }

    pub fn schema(&self, mode: ResourceMode, type_name: &str) -> &TypeSchema {
        self.provider_of(type_name).1.schema(mode, type_name)
    }

    pub fn check<T>(
        &self,
        subject: &impl ToString,
        summary: &str,
        outcome: Checked<T>,
    ) -> Result<T> {
        outcome.map_err(|cause| self.report.error(&subject.to_string(), summary, &cause))
    }
}

impl<'a> Walk<'a> {
    pub fn new(run: &'a Invocation, parallelism: usize) -> Self {
        let start = |(name, installed): (&&'static str, &Arc<Installed>)| {
            let plugin = (installed.start)(run.environment.clone());
            run.running.lock().unwrap().push(Arc::downgrade(&plugin));
            (*name, (plugin, OnceCell::new()))
        };
        let plugins = run.installed.iter().map(start).collect();
        Self {
            run,
            plugins,
            values: Mutex::default(),
            slots: Semaphore::new(parallelism),
            is_validation: false,
        }
    }

    /// Variables are unknown too.
    pub fn for_validation(run: &'a Invocation) -> Self {
        Self { is_validation: true, ..Self::new(run, 1) }
    }

    pub fn unconfigured(&self, type_name: &str) -> &Plugin {
        &self.plugins[self.run.provider_of(type_name).0].0
    }

    /// The `provider` block of a type.
    pub fn settings(&self, type_name: &str) -> Result<Value> {
        let (name, installed) = self.run.provider_of(type_name);
        let body = self.run.config.providers.get(name).cloned().unwrap_or_default();
        let settings = decode(&installed.settings.block, &body, &Bindings::new(self));
        self.run.check(&name, "Invalid configuration", settings)
    }

    pub async fn configured(&self, type_name: &str) -> Result<&Plugin> {
        let name = self.run.provider_of(type_name).0;
        let (plugin, outcome) = &self.plugins[name];
        let configure = async || {
            let config = encode(&self.settings(type_name)?);
            let request = protocol::ValidateProviderRequest { config: config.clone() };
            let reply = plugin.validate_provider_config(Request::new(request)).await.unwrap();
            self.run.report.take(name, reply.into_inner().diagnostics)?;
            let request = Request::new(protocol::ConfigureRequest { config });
            let reply = plugin.configure_provider(request).await.unwrap();
            self.run.report.take(name, reply.into_inner().diagnostics)
        };
        outcome.get_or_init(configure).await.map(|()| plugin)
    }

    /// One of the `-parallelism` slots.
    pub async fn slot(&self, address: &Address) -> Result<SemaphorePermit<'_>> {
        let slot = self.slots.acquire().await.unwrap();
        if self.run.interruption.is_cancelled() {
            return Err(self.run.report.error(&address.to_string(), "execution halted", ""));
        }
        Ok(slot)
    }

    /// The instances of a block, each with its `count` or `each`.
    pub fn expand(&self, declared: &Declared) -> Result<Vec<(Address, Bindings<'_>)>> {
        let scope = Bindings::new(self);
        let at = |key| Address { resource: declared.address.clone(), key };
        let expanded = || match (&declared.count, &declared.for_each) {
            (Some(count), _) => Ok((0..integer(&scope.eval(count)?)?)
                .map(|index| {
                    let count = Value::Map([("index".into(), index.into())].into());
                    (at(InstanceKey::Index(index as u64)), scope.bind("count", count))
                })
                .collect()),
            (_, Some(each)) => (scope
                .pairs(each)?
                .ok_or("it is known only after apply")?
                .into_iter())
            .map(|pair| Ok((at(InstanceKey::Name(text(&pair.0)?)), scope.bind_pair("each", pair))))
            .collect(),
            _ => Ok(vec![(at(InstanceKey::None), scope.clone())]),
        };
        self.run.check(&declared.address, "Invalid count or for_each", expanded())
    }

    /// Lets expressions see a resource's instances, which come in the order of their keys.
    pub fn publish(&self, declared: &Declared, instances: Vec<(InstanceKey, Value)>) {
        let mut instances = instances.into_iter().map(|(key, value)| (key, untyped(&value)));
        let named = |(key, value)| {
            if let InstanceKey::Name(name) = key { Some((name, value)) } else { None }
        };
        let value = match (&declared.count, &declared.for_each) {
            (Some(_), _) => Value::List(instances.map(|(_, value)| value).collect()),
            (_, Some(_)) => Value::Map(instances.filter_map(named).collect()),
            _ => instances.next().map_or(Value::Unknown, |(_, value)| value),
        };
        self.values.lock().unwrap().insert(declared.address.clone(), value);
    }

    /// Runs `step` on each instance of each block, after those that it depends on have succeeded.
    pub async fn each_instance<'w, F: Future<Output = Result<Value>>>(
        &'w self,
        step: impl Fn(&'w Declared, Address, Bindings<'w>) -> F,
    ) -> Result<()> {
        let (config, step) = (&self.run.config, &step);
        let graph =
            config.resources.iter().map(|(name, it)| (name.clone(), config.dependencies(it)));
        in_order(graph.collect(), |name| async move {
            let declared = &config.resources[&name];
            let instances = self.expand(declared)?.into_iter().map(|(address, scope)| async move {
                let _slot = self.slot(&address).await?;
                Ok((address.key.clone(), step(declared, address, scope).await?))
            });
            let instances = futures_util::future::join_all(instances).await;
            self.publish(declared, instances.into_iter().collect::<Result<_>>()?);
            Ok(())
        })
        .await
    }
}

/// Runs a step for each name, side by side, once the names that it waits for have succeeded.
pub async fn in_order<F: Future<Output = Result<()>>>(
    mut waiting: BTreeMap<String, BTreeSet<String>>,
    step: impl Fn(String) -> F,
) -> Result<()> {
    let (mut running, mut outcome) = (FuturesUnordered::new(), Ok(()));
    loop {
        let (ready, rest): (BTreeMap<_, _>, _) =
            waiting.into_iter().partition(|it| it.1.is_empty());
        waiting = rest;
        for name in ready.into_keys() {
            running.push(futures_util::future::join(step(name.clone()), std::future::ready(name)));
        }
        match running.next().await {
            Some((Ok(()), name)) => waiting.values_mut().for_each(|names| _ = names.remove(&name)),
            Some((failed, _)) => outcome = failed,
            None => break,
        }
    }
    assert!(outcome.is_err() || waiting.is_empty(), "these depend on each other: {waiting:?}");
    outcome
}

impl Globals for Walk<'_> {
    fn folder(&self) -> &Path {
        &self.run.folder
    }

    fn look_up(&self, name: &str) -> Checked<Value> {
        let (config, scope) = (&self.run.config, Bindings::new(self));
        let undeclared = || format!("`{name}` is not declared");
        match name.split_once('.').unwrap() {
            ("path", "module" | "root") => Ok(self.run.folder.to_str().unwrap().into()),
            ("local", name) => scope.eval(config.locals.get(name).ok_or_else(undeclared)?),
            ("var", _) if self.is_validation => Ok(Value::Unknown),
            ("var", name) => match self.run.environment.text(&[format!("TF_VAR_{name}")]) {
                Some(text) => Ok(Value::String(text)),
                None => scope.eval(
                    config.variables.get(name).and_then(Option::as_ref).ok_or_else(undeclared)?,
                ),
            },
            _ if !config.resources.contains_key(name) => Err(undeclared()),
            _ => Ok(self.values.lock().unwrap().get(name).cloned().unwrap_or(Value::Unknown)),
        }
    }

    fn call_provider(&self, provider: &str, function: &str, arguments: &[Value]) -> Checked<Value> {
        let declared = &self.run.provider_of(provider).1.functions[function];
        assert_eq!(arguments.len(), declared.parameters.len(), "the arguments of `{function}`");
        let typed = |(argument, parameter): (_, &protocol::Parameter)| {
            Ok(encode(&convert(argument, &Type::from_wire(&parameter.r#type).unwrap())?).unwrap())
        };
        let arguments =
            arguments.iter().zip(&declared.parameters).map(typed).collect::<Checked<_>>()?;
        let request = Request::new(protocol::CallRequest { name: function.into(), arguments });
        let reply = self.unconfigured(provider).call_function(request).now_or_never();
        let reply = reply.expect("a function is pure").unwrap().into_inner();
        let returns = Type::from_wire(&declared.returns.as_ref().unwrap().r#type).unwrap();
        reply
            .error
            .map_or_else(|| Ok(untyped(&decode_answer(reply.result, &returns))), |it| Err(it.text))
    }
}
