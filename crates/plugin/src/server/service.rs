//! The Provider service: each call finds its type, decodes its values and runs under a guard.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use slipway_input::Environment;
use slipway_wait::CancellationToken;
use tonic::{Request, Response, Status};

use super::replies::{self, decode, diagnostics, encode, guarded};
use crate::lifecycle::{self, AnyDataSource, Change};
use crate::plan::reconcile;
use crate::provider::registry_of;
use crate::registry::{Named, find};
use crate::schema::{validate, wire};
use crate::{
    Context, Diagnostic, Model, Provider, Registry, Result, Schema, Sdk, Stored, Unset, Value,
    protocol as pb, secrets,
};

type Reply<T> = Result<Response<T>, Status>;

/// A provider behind the calls of the protocol, with no transport.
pub struct Service<P> {
    registry: Arc<Registry<P>>,
    environment: Environment,
    run: Mutex<Run<P>>,
}

/// What lasts for one plan or apply. In debug mode the process serves many.
struct Run<P> {
    /// `None` while its configuration is unknown.
    provider: Option<Arc<P>>,
    stop: CancellationToken,
}

fn configured<P>(provider: &Option<Arc<P>>) -> Result<&P> {
    provider.as_deref().ok_or_else(|| {
        Diagnostic::error(
            "The provider is not configured yet",
            "The `provider` block depends on values that are known only after apply.",
        )
        .advise(
            "Add `depends_on` for the resources that produce those values, or apply those \
             resources first with `-target`.",
        )
    })
}

fn change(cx: &Context, request: &pb::ChangeRequest, schema: &'static Schema) -> Result<Change> {
    Ok(Change {
        prior: decode(cx, request.prior.as_ref(), schema)?,
        planned: decode(cx, request.planned.as_ref(), schema)?,
        config: decode(cx, request.config.as_ref(), schema)?,
    })
}

fn stored<'a>(
    type_name: &'a str,
    version: i64,
    state: &'a Option<pb::StoredState>,
    sdk: Sdk,
) -> Stored<'a> {
    Stored { type_name, version, json: state.as_ref().map_or(&[], |state| &state.json), sdk }
}

impl<P: Provider> Service<P> {
    pub fn new(environment: Environment) -> Self {
        let run = Run { provider: None, stop: CancellationToken::new() };
        Self { registry: Arc::new(registry_of()), environment, run: Mutex::new(run) }
    }

    fn run(&self) -> MutexGuard<'_, Run<P>> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self, private: &[u8]) -> (Context, Option<Arc<P>>) {
        let run = self.run();
        (Context::new(run.stop.clone(), self.environment.clone(), private), run.provider.clone())
    }

    fn schemas(&self) -> pb::SchemaReply {
        let plain = |schema| wire::schema(schema, 0, Unset::Default);
        let sources = |types: &Named<dyn AnyDataSource<P>>| {
            types.iter().map(|(name, source)| (name.to_string(), plain(source.schema()))).collect()
        };
        pb::SchemaReply {
            provider: Some(plain(P::Config::schema())),
            resources: (self.registry.resources.iter())
                .map(|(name, r)| {
                    (name.to_string(), wire::schema(r.schema(), r.version(), r.unset()))
                })
                .collect(),
            data_sources: sources(&self.registry.data_sources),
            ephemeral_resources: sources(&self.registry.ephemeral_resources),
            functions: self.functions(),
            capabilities: Some(pb::ServerCapabilities {
                plan_destroy: true,
                schema_call_optional: true,
                move_state: true,
            }),
            diagnostics: Vec::new(),
        }
    }

    fn functions(&self) -> HashMap<String, pb::Function> {
        (self.registry.functions.iter())
            .map(|(name, f)| (name.to_string(), wire::function(f.parameters, &f.returns)))
            .collect()
    }

    async fn validate_source(
        types: &Named<dyn AnyDataSource<P>>,
        request: pb::ConfigRequest,
    ) -> Reply<pb::DiagnosticsReply> {
        let cx = Context::default();
        guarded(&cx, async {
            let source = find(types, &request.type_name)?;
            source.validate(&decode(&cx, request.config.as_ref(), source.schema())?, &cx);
            Ok(())
        })
        .await;
        Ok(Response::new(pb::DiagnosticsReply { diagnostics: diagnostics(&cx) }))
    }

    async fn read_source(
        &self,
        types: &Named<dyn AnyDataSource<P>>,
        request: pb::ConfigRequest,
    ) -> pb::StateReply {
        let (cx, provider) = self.begin(&[]);
        let result = guarded(&cx, async {
            let source = find(types, &request.type_name)?;
            let config = decode(&cx, request.config.as_ref(), source.schema())?;
            cx.gathered().type_name = request.type_name.clone();
            source.read(&config, configured(&provider)?, &cx).await
        })
        .await;
        pb::StateReply { private: Vec::new(), ..replies::state(&cx, result) }
    }
}

#[tonic::async_trait]
impl<P: Provider> pb::provider_server::Provider for Service<P> {
    async fn get_provider_schema(&self, _: Request<pb::Nothing>) -> Reply<pb::SchemaReply> {
        let cx = Context::default();
        let schemas = guarded(&cx, async { Ok(self.schemas()) }).await.unwrap_or_default();
        Ok(Response::new(pb::SchemaReply { diagnostics: diagnostics(&cx), ..schemas }))
    }

    async fn get_functions(&self, _: Request<pb::Nothing>) -> Reply<pb::FunctionsReply> {
        Ok(Response::new(pb::FunctionsReply { functions: self.functions() }))
    }

    async fn validate_provider_config(
        &self,
        request: Request<pb::ValidateProviderRequest>,
    ) -> Reply<pb::ValidateProviderReply> {
        let cx = Context::default();
        guarded(&cx, async {
            let config = decode(&cx, request.get_ref().config.as_ref(), P::Config::schema())?;
            lifecycle::check::<P::Config>(&config, &cx, |_, _| {});
            Ok(())
        })
        .await;
        Ok(Response::new(pb::ValidateProviderReply { diagnostics: diagnostics(&cx) }))
    }

    async fn configure_provider(
        &self,
        request: Request<pb::ConfigureRequest>,
    ) -> Reply<pb::DiagnosticsReply> {
        // An earlier run's Ctrl-C is over, but one that comes from here on counts.
        if self.run().stop.is_cancelled() {
            self.run().stop = CancellationToken::new();
        }
        let (cx, _) = self.begin(&[]);
        let provider = guarded(&cx, async {
            let config = decode(&cx, request.get_ref().config.as_ref(), P::Config::schema())?;
            if !config.is_wholly_known() {
                return Ok(None);
            }
            cx.abandonable(P::configure(P::Config::from_object(&config)?, &cx)).await.map(Some)
        })
        .await;
        self.run().provider = provider.flatten().map(Arc::new);
        Ok(Response::new(pb::DiagnosticsReply { diagnostics: diagnostics(&cx) }))
    }

    async fn stop_provider(&self, _: Request<pb::Nothing>) -> Reply<pb::Nothing> {
        self.run().stop.cancel();
        Ok(Response::new(pb::Nothing {}))
    }

    async fn validate_resource_config(
        &self,
        request: Request<pb::ValidateResourceRequest>,
    ) -> Reply<pb::DiagnosticsReply> {
        let (request, cx) = (request.into_inner(), Context::default());
        guarded(&cx, async {
            let resource = self.registry.called(&request.type_name, &cx)?;
            let config = decode(&cx, request.config.as_ref(), resource.schema())?;
            if !request.capabilities.is_some_and(|client| client.write_only) {
                let found = validate::no_write_only_values(resource.schema(), &config);
                found.into_iter().for_each(|error| cx.report(error));
            }
            resource.validate(&config, &cx);
            Ok(())
        })
        .await;
        Ok(Response::new(pb::DiagnosticsReply { diagnostics: diagnostics(&cx) }))
    }

    async fn upgrade_resource_state(
        &self,
        request: Request<pb::UpgradeRequest>,
    ) -> Reply<pb::StateReply> {
        let (request, (cx, provider)) = (request.into_inner(), self.begin(&[]));
        let state = guarded(&cx, async {
            let resource = self.registry.called(&request.type_name, &cx)?;
            let stored =
                stored(&request.type_name, request.version, &request.state, resource.sdk());
            resource.upgrade(&stored, provider.as_deref())
        })
        .await;
        Ok(Response::new(replies::state(&cx, state)))
    }

    async fn move_resource_state(
        &self,
        request: Request<pb::MoveRequest>,
    ) -> Reply<pb::StateReply> {
        let request = request.into_inner();
        let (cx, provider) = self.begin(&request.source_private);
        let state = guarded(&cx, async {
            // The source's provider is no guide: OpenTofu 1.11 sends only its local name.
            let (from, to) = (&request.source_type_name, &request.type_name);
            let resource = self.registry.called(to, &cx)?;
            let source =
                stored(from, request.source_version, &request.source_state, resource.sdk());
            let is_itself = (self.registry.resources.get(from.as_str()))
                .is_some_and(|other| other.identity() == resource.identity());
            if is_itself {
                return resource.upgrade(&source, provider.as_deref());
            }
            resource.move_from(&source, &cx).unwrap_or_else(|| {
                let has_our_prefix = from.starts_with(&format!("{}_", P::NAME));
                if has_our_prefix && !self.registry.resources.contains_key(from.as_str()) {
                    return Err(crate::registry::not_implemented(from));
                }
                let detail = format!("The state of a `{from}` cannot be moved to a `{to}`.");
                Err(Diagnostic::error("Unsupported move", detail).advise(
                    "Removing the `moved` block alone would destroy the old resource and create a \
                     new one. See docs/switching.md in Slipway's manual for the moves that are \
                     supported.",
                ))
            })
        })
        .await;
        Ok(Response::new(replies::state(&cx, state)))
    }

    async fn import_resource_state(
        &self,
        request: Request<pb::ImportRequest>,
    ) -> Reply<pb::ImportReply> {
        let pb::ImportRequest { type_name, id } = request.into_inner();
        let (cx, provider) = self.begin(&[]);
        let state = guarded(&cx, async {
            self.registry.called(&type_name, &cx)?.import(&id, configured(&provider)?, &cx).await
        })
        .await;
        let private = replies::private(&cx);
        let imported = state.map(|s| pb::Imported { type_name, state: Some(encode(&s)), private });
        let resources = imported.into_iter().collect();
        Ok(Response::new(pb::ImportReply { resources, diagnostics: diagnostics(&cx) }))
    }

    async fn read_resource(&self, request: Request<pb::ReadRequest>) -> Reply<pb::StateReply> {
        let request = request.into_inner();
        let (cx, provider) = self.begin(&request.private);
        let state = guarded(&cx, async {
            let resource = self.registry.called(&request.type_name, &cx)?;
            let state = decode(&cx, request.state.as_ref(), resource.schema())?;
            match provider {
                Some(provider) => resource.read(&state, &provider, &cx).await,
                None => {
                    let detail = "The `provider` block depends on values that are known only \
                                  after apply, so the plan uses the last known state of this \
                                  resource.";
                    cx.report(Diagnostic::warning("Not refreshed", detail));
                    Ok(state)
                }
            }
        })
        .await;
        let mut reply = replies::state(&cx, state);
        reply.state = reply.state.or(request.state);
        Ok(Response::new(reply))
    }

    async fn plan_resource_change(
        &self,
        request: Request<pb::ChangeRequest>,
    ) -> Reply<pb::PlanReply> {
        let request = request.into_inner();
        let (cx, provider) = self.begin(&request.private);
        let outcome = guarded(&cx, async {
            let resource = self.registry.called(&request.type_name, &cx)?;
            resource.plan(change(&cx, &request, resource.schema())?, provider.as_deref(), &cx).await
        })
        .await
        .unwrap_or_default();
        Ok(Response::new(pb::PlanReply {
            planned: Some(encode(&outcome.planned)),
            requires_replace: outcome.replace.iter().map(replies::path).collect(),
            relaxed_rules: outcome.relaxed,
            private: replies::private(&cx),
            diagnostics: diagnostics(&cx),
        }))
    }

    async fn apply_resource_change(
        &self,
        request: Request<pb::ChangeRequest>,
    ) -> Reply<pb::ApplyReply> {
        let request = request.into_inner();
        let (cx, provider) = self.begin(&request.private);
        let registry = Arc::clone(&self.registry);
        // In a task of its own, so that a dropped connection cannot abandon a write half-way.
        let applied = tokio::spawn(async move {
            let state = guarded(&cx, async {
                let resource = registry.called(&request.type_name, &cx)?;
                let change = change(&cx, &request, resource.schema())?;
                let apply = resource.apply(&change, configured(&provider)?, &cx);
                Ok(guarded(&cx, apply).await.or_else(|| {
                    let checkpoint = cx.gathered().checkpoint.take()?;
                    Some(reconcile::respell(resource.schema(), &checkpoint, &change.planned))
                }))
            })
            .await;
            let relaxed_rules = cx.gathered().was_overruled;
            pb::ApplyReply {
                relaxed_rules,
                state: state.flatten().as_ref().map(encode).or(request.prior),
                private: replies::private(&cx),
                diagnostics: diagnostics(&cx),
            }
        });
        applied.await.map(Response::new).map_err(|cause| Status::internal(cause.to_string()))
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<pb::ConfigRequest>,
    ) -> Reply<pb::DiagnosticsReply> {
        Self::validate_source(&self.registry.data_sources, request.into_inner()).await
    }

    async fn read_data_source(&self, request: Request<pb::ConfigRequest>) -> Reply<pb::StateReply> {
        Ok(Response::new(self.read_source(&self.registry.data_sources, request.into_inner()).await))
    }

    async fn validate_ephemeral_resource_config(
        &self,
        request: Request<pb::ConfigRequest>,
    ) -> Reply<pb::DiagnosticsReply> {
        Self::validate_source(&self.registry.ephemeral_resources, request.into_inner()).await
    }

    async fn open_ephemeral_resource(
        &self,
        request: Request<pb::ConfigRequest>,
    ) -> Reply<pb::OpenReply> {
        let read = self.read_source(&self.registry.ephemeral_resources, request.into_inner()).await;
        Ok(Response::new(pb::OpenReply { diagnostics: read.diagnostics, result: read.state }))
    }

    // An ephemeral resource here is a value, such as a credential: it holds nothing to release.
    async fn close_ephemeral_resource(&self, _: Request<pb::Nothing>) -> Reply<pb::Nothing> {
        Ok(Response::new(pb::Nothing {}))
    }

    async fn call_function(&self, request: Request<pb::CallRequest>) -> Reply<pb::CallReply> {
        let (request, cx) = (request.into_inner(), Context::default());
        let function = find(&self.registry.functions, &request.name);
        let result: Option<Value> =
            guarded(&cx, async { function.clone()?.call(&request.arguments) }).await;
        let error = cx.gathered().diagnostics.pop().map(|error| pb::CallError {
            argument: function.ok().and_then(|f| f.blamed_argument(&error)).map(|at| at as i64),
            // The CLI ends the sentence itself.
            text: secrets::seen().hide(&error.detail).trim_end_matches('.').to_owned(),
        });
        Ok(Response::new(pb::CallReply { result: result.as_ref().map(encode), error }))
    }
}
