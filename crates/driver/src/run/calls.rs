//! The calls about one instance, each with the checks of its answer.

use slipway_plugin::{Value, protocol};
use tonic::Request;

use super::change::{Action, PlannedChange};
use super::plugin::TypeSchema;
use super::walk::{Walk, decode_answer, encode};
use crate::hcl::{Bindings, Declared, ResourceMode, decode};
use crate::report::Result;
use crate::rules;
use crate::state::{Address, Instance};
use crate::values::to_json;

/// A managed object, in the provider's current schema.
#[derive(Clone, Default)]
pub struct LiveObject {
    pub value: Value,
    pub private: Vec<u8>,
    pub is_tainted: bool,
}

impl Walk<'_> {
    fn managed(&self, address: &Address) -> &TypeSchema {
        self.run.schema(ResourceMode::Managed, address.type_name())
    }

    fn take(&self, address: &Address, diagnostics: Vec<protocol::Diagnostic>) -> Result<()> {
        self.run.report.take(&address.to_string(), diagnostics)
    }

    /// A value that is going into the state.
    fn storable(&self, mode: ResourceMode, address: &Address, value: Value) -> Result<Value> {
        let block = &self.run.schema(mode, address.type_name()).block;
        let is_known = value.is_wholly_known().then_some(()).ok_or("a value is unknown".into());
        let outcome = is_known.and_then(|()| rules::hides_write_only(block, &value));
        self.run.check(address, "Provider produced invalid object", outcome.map(|()| value))
    }

    pub fn to_instance(&self, address: &Address, object: &LiveObject) -> Instance {
        let declared = self.run.config.resources.get(&address.resource);
        Instance {
            schema_version: if address.is_data() { 0 } else { self.managed(address).version },
            attributes: to_json(&object.value),
            private: object.private.clone(),
            is_tainted: object.is_tainted,
            dependencies: declared.map(|it| self.run.config.dependencies(it)).unwrap_or_default(),
        }
    }

    /// Evaluates a block, and has the provider validate it.
    pub async fn configuration(
        &self,
        declared: &Declared,
        address: &Address,
        scope: &Bindings<'_>,
    ) -> Result<Value> {
        let type_name = declared.type_name.clone();
        let value =
            decode(&self.run.schema(declared.mode, &type_name).block, &declared.body, scope);
        let value = self.run.check(address, "Invalid configuration", value)?;
        let (plugin, config) = (self.unconfigured(&type_name), encode(&value));
        let reply =
            match declared.mode {
                ResourceMode::Managed => {
                    let capabilities = Some(protocol::ClientCapabilities { write_only: true });
                    let request =
                        protocol::ValidateResourceRequest { type_name, config, capabilities };
                    plugin.validate_resource_config(Request::new(request))
                }
                ResourceMode::Data => {
                    plugin.validate_data_resource_config(Request::new(protocol::ConfigRequest {
                        type_name,
                        config,
                    }))
                }
                ResourceMode::Ephemeral => plugin.validate_ephemeral_resource_config(Request::new(
                    protocol::ConfigRequest { type_name, config },
                )),
            };
        self.take(address, reply.await.unwrap().into_inner().diagnostics).map(|()| value)
    }

    /// Reads a data source, or opens an ephemeral resource.
    pub async fn look_up_source(
        &self,
        mode: ResourceMode,
        address: &Address,
        config: &Value,
    ) -> Result<Value> {
        let type_name = address.type_name();
        let plugin = self.configured(type_name).await?;
        let request = Request::new(protocol::ConfigRequest {
            type_name: type_name.into(),
            config: encode(config),
        });
        let (answer, diagnostics) = if mode == ResourceMode::Data {
            let reply = plugin.read_data_source(request).await.unwrap().into_inner();
            (reply.state, reply.diagnostics)
        } else {
            let reply = plugin.open_ephemeral_resource(request).await.unwrap().into_inner();
            (reply.result, reply.diagnostics)
        };
        self.take(address, diagnostics)?;
        self.storable(mode, address, decode_answer(answer, &self.run.schema(mode, type_name).ty))
    }

    /// Opens stored state, which a `moved` block may have brought from `source_type`.
    pub async fn open(
        &self,
        address: &Address,
        source_type: &str,
        stored: &Instance,
    ) -> Result<LiveObject> {
        let type_name = address.type_name().to_owned();
        let state = Some(protocol::StoredState { json: stored.attributes.to_string().into() });
        let (plugin, version) = (self.unconfigured(&type_name), stored.schema_version);
        let mut private = stored.private.clone();
        let reply = if source_type == type_name {
            let request = protocol::UpgradeRequest { type_name, version, state };
            plugin.upgrade_resource_state(Request::new(request)).await.unwrap().into_inner()
        } else {
            let request = protocol::MoveRequest {
                source_type_name: source_type.into(),
                source_version: version,
                source_state: state,
                source_private: private,
                type_name,
            };
            let reply =
                plugin.move_resource_state(Request::new(request)).await.unwrap().into_inner();
            private = reply.private.clone();
            reply
        };
        self.take(address, reply.diagnostics)?;
        let value = decode_answer(reply.state, &self.managed(address).ty);
        Ok(LiveObject {
            value: self.storable(ResourceMode::Managed, address, value)?,
            private,
            is_tainted: stored.is_tainted,
        })
    }

    /// The value is null if the object is gone.
    pub async fn refresh(&self, address: &Address, object: LiveObject) -> Result<LiveObject> {
        let type_name = address.type_name().to_owned();
        let plugin = self.configured(&type_name).await?;
        let request = protocol::ReadRequest {
            type_name,
            state: encode(&object.value),
            private: object.private,
        };
        let reply = plugin.read_resource(Request::new(request)).await.unwrap().into_inner();
        self.take(address, reply.diagnostics)?;
        let value = decode_answer(reply.state, &self.managed(address).ty);
        let value = self.storable(ResourceMode::Managed, address, value)?;
        Ok(LiveObject {
            is_tainted: object.is_tainted && !value.is_null(),
            value,
            private: reply.private,
        })
    }

    pub async fn import(&self, address: &Address, id: String) -> Result<LiveObject> {
        let type_name = address.type_name().to_owned();
        let plugin = self.configured(&type_name).await?;
        let request = Request::new(protocol::ImportRequest { type_name, id });
        let reply = plugin.import_resource_state(request).await.unwrap().into_inner();
        self.take(address, reply.diagnostics)?;
        let [imported] = <[_; 1]>::try_from(reply.resources).expect("one object is imported");
        let value = decode_answer(imported.state, &self.managed(address).ty);
        let object = self
            .refresh(address, LiveObject { value, private: imported.private, is_tainted: false })
            .await?;
        let exists = Some(object).filter(|it| !it.value.is_null()).ok_or(String::new());
        self.run.check(address, "Cannot import non-existent remote object", exists)
    }

    /// Returns the planned object, and whether the provider asks for a replacement.
    async fn propose(
        &self,
        address: &Address,
        prior: &LiveObject,
        config: &Value,
    ) -> Result<(LiveObject, bool)> {
        let (type_name, schema) = (address.type_name().to_owned(), self.managed(address));
        let plugin = self.configured(&type_name).await?;
        // A CLI proposes a merger of the two, which our providers do not read.
        let (planned, private) = (encode(config), prior.private.clone());
        let request = protocol::ChangeRequest {
            type_name,
            prior: encode(&prior.value),
            config: encode(config),
            planned,
            private,
        };
        let reply = plugin.plan_resource_change(Request::new(request)).await.unwrap().into_inner();
        self.take(address, reply.diagnostics)?;
        let value = decode_answer(reply.planned, &schema.ty);
        let check = || {
            rules::hides_write_only(&schema.block, &value)?;
            if !reply.relaxed_rules {
                rules::follows_configuration(&schema.block, [&prior.value, config, &value], "")?;
            }
            (reply.requires_replace.iter().filter(|_| !prior.value.is_null()))
                .try_fold(false, |any, path| {
                    Ok(rules::really_changes(path, &prior.value, &value)? || any)
                })
        };
        let must_replace = self.run.check(address, "Provider produced invalid plan", check())?;
        Ok((LiveObject { value, private: reply.private, is_tainted: false }, must_replace))
    }

    /// A null configuration plans a delete.
    pub async fn plan(
        &self,
        address: &Address,
        object: &LiveObject,
        config: &Value,
        is_forced: bool,
    ) -> Result<PlannedChange> {
        // A tainted object is planned as if it did not exist, and its private state is lost.
        let prior =
            if object.is_tainted && !config.is_null() { &LiveObject::default() } else { object };
        let (mut planned, must_replace) = self.propose(address, prior, config).await?;
        let action = match () {
            () if config.is_null() => Action::Delete,
            () if object.is_tainted => Action::Replace,
            () if object.value.is_null() => Action::Create,
            () if must_replace || is_forced => {
                (planned, _) = self
                    .propose(address, &LiveObject { value: Value::Null, ..planned }, config)
                    .await?;
                Action::Replace
            }
            () if planned.value == object.value => Action::Nothing,
            () => Action::Update,
        };
        Ok(PlannedChange {
            action,
            before: object.value.clone(),
            after: planned.value,
            private: planned.private,
        })
    }

    /// Returns what the state is to hold, even if the call failed.
    pub async fn apply(
        &self,
        address: &Address,
        change: &PlannedChange,
        config: &Value,
    ) -> Result<(LiveObject, Result<()>)> {
        let type_name = address.type_name().to_owned();
        let plugin = self.configured(&type_name).await?;
        let request = protocol::ChangeRequest {
            type_name,
            prior: encode(&change.before),
            planned: encode(&change.after),
            config: encode(config),
            private: change.private.clone(),
        };
        let reply = plugin.apply_resource_change(Request::new(request)).await.unwrap().into_inner();
        let outcome = self.take(address, reply.diagnostics);
        let value = decode_answer(reply.state, &self.managed(address).ty);
        if value.is_null() {
            outcome?;
        }
        let value = self.storable(ResourceMode::Managed, address, value)?;
        let outcome = outcome.and_then(|()| {
            let summary = "Provider produced inconsistent result after apply";
            self.run.check(address, summary, rules::keeps_promise(&change.after, &value, ""))
        });
        let is_tainted = outcome.is_err() && change.action == Action::Create;
        Ok((LiveObject { value, private: reply.private, is_tainted }, outcome))
    }
}
