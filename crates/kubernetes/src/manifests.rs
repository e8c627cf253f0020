//! Server-side apply.

use std::collections::HashMap;

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::core::Status;
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use slipway_api::Result;

use crate::{Kubernetes, is_missing, transient};

const PREVIEWS_AT_ONCE: usize = 8;

/// An object that the cluster did not take, and that is as it was.
#[derive(Debug, Clone)]
pub struct Rejected {
    pub object: Value,
    pub reason: String,
    /// Its kind, its namespace or a webhook may be about to come.
    pub may_pass: bool,
}

/// Such as `ConfigMap kube-system/coredns`.
pub fn describe_object(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or("object");
    let path = ["namespace", "name"].map(|key| object["metadata"][key].as_str());
    format!("{kind} {}", Vec::from_iter(path.into_iter().flatten()).join("/"))
}

impl Kubernetes {
    /// Applies objects on the server's side, as the field manager `manager`. One that is rejected
    /// does not hold up the others.
    pub async fn apply(&self, objects: &[Value], manager: &str) -> Result<Vec<Rejected>> {
        let (mut kinds, mut rejected) = (Kinds::new(self.nodes().await?.1), Vec::new());
        let options = PatchParams::apply(manager).force();
        let mut objects = Vec::from_iter(objects);
        objects.sort_by_key(|it| {
            (it["kind"] != "Namespace", it["kind"] != "CustomResourceDefinition")
        });
        for object in objects {
            let applied = async {
                let (api, object) = kinds.locate(object).await?;
                apply(&api, &object, &options).await
            };
            let (reason, may_pass) = match applied.boxed().await {
                Ok(()) => continue,
                Err(kube::Error::SerdeError(cause)) => (cause.to_string(), false),
                Err(kube::Error::Discovery(cause)) => (cause.to_string(), true),
                Err(kube::Error::Api(status)) if is_about_the_object(&status) => {
                    (shorten(&status.message), matches!(status.code, 404 | 409 | 500))
                }
                Err(error) => return Err(transient(error)),
            };
            rejected.push(Rejected { object: object.clone(), reason, may_pass });
        }
        Ok(rejected)
    }

    /// Those of the objects that [`apply`](Self::apply) would not leave as they are, by a dry run.
    pub async fn preview(&self, objects: &[Value], manager: &str) -> Result<Vec<String>> {
        let options = &PatchParams::apply(manager).force().dry_run();
        let (mut kinds, mut looks) = (Kinds::new(self.nodes().await?.1), Vec::new());
        for object in objects {
            let located = kinds.locate(object).boxed().await;
            let look = async move {
                match async { is_current(&located?, options).await }.await {
                    Ok(true) => Ok(None),
                    Err(error @ (kube::Error::Service(_) | kube::Error::HyperError(_))) => {
                        Err(transient(error))
                    }
                    Ok(false) | Err(_) => Ok(Some(describe_object(object))),
                }
            };
            looks.push(look.boxed());
        }
        let found: Vec<_> = stream::iter(looks).buffered(PREVIEWS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// Where the server keeps each kind that has been asked for.
struct Kinds {
    client: Client,
    known: HashMap<GroupVersionKind, (ApiResource, Scope)>,
}

type Located = (Api<DynamicObject>, DynamicObject);

impl Kinds {
    fn new(client: Client) -> Self {
        Self { client, known: HashMap::new() }
    }

    async fn locate(&mut self, object: &Value) -> kube::Result<Located> {
        let object: DynamicObject =
            serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
        let types = object.types.clone().unwrap_or_default();
        let (group, version) =
            types.api_version.split_once('/').unwrap_or(("", &types.api_version));
        let kind = GroupVersionKind::gvk(group, version, &types.kind);
        if !self.known.contains_key(&kind) {
            let (resource, traits) = pinned_kind(&self.client, &kind).await?;
            self.known.insert(kind.clone(), (resource, traits.scope));
        }
        let api = match (&self.known[&kind], object.namespace()) {
            ((resource, Scope::Cluster), _) => Api::all_with(self.client.clone(), resource),
            ((resource, Scope::Namespaced), namespace) => {
                let namespace = namespace.as_deref().unwrap_or("default");
                Api::namespaced_with(self.client.clone(), namespace, resource)
            }
        };
        Ok((api, object))
    }
}

async fn apply(
    api: &Api<DynamicObject>,
    object: &DynamicObject,
    options: &PatchParams,
) -> kube::Result<()> {
    let (name, patch) = (object.name_any(), Patch::Apply(object));
    match api.patch(&name, options, &patch).await {
        Err(kube::Error::Api(status))
            if status.code == 422 && may_recreate(api, object).await? =>
        {
            api.delete(&name, &DeleteParams::background()).await?;
            api.patch(&name, options, &patch).await.map(drop)
        }
        patched => patched.map(drop),
    }
}

/// A Job's template is immutable, and one that does not run holds nothing. Deleting any other
/// object could cost data or stop a service.
async fn may_recreate(api: &Api<DynamicObject>, object: &DynamicObject) -> kube::Result<bool> {
    if !object.types.as_ref().is_some_and(|it| it.api_version == "batch/v1" && it.kind == "Job") {
        return Ok(false);
    }
    let Some(old) = api.get_opt(&object.name_any()).await? else { return Ok(false) };
    if old.data["status"]["active"].as_u64() > Some(0) {
        return Ok(false);
    }
    // The server validates an object before it finds that the name is taken.
    let dry_run = kube::api::PostParams { dry_run: true, field_manager: None };
    match api.create(&dry_run, object).await {
        Err(kube::Error::Api(status)) if status.code < 500 => Ok(status.code == 409),
        created => created.map(|_| true),
    }
}

async fn is_current((api, object): &Located, dry_run: &PatchParams) -> kube::Result<bool> {
    let name = object.name_any();
    let before = match api.get(&name).await {
        Err(error) if is_missing(&error) => return Ok(false),
        found => found?,
    };
    let after = api.patch(&name, dry_run, &Patch::Apply(object)).await?;
    let content = |mut object: DynamicObject| {
        object.data.as_object_mut().map(|fields| fields.remove("status"));
        (object.metadata.labels, object.metadata.annotations, object.data)
    };
    Ok(content(before) == content(after))
}

/// As opposed to the server's own trouble. A field of the wrong type is a 500 too.
fn is_about_the_object(status: &Status) -> bool {
    match status.code {
        401 | 408 | 429 => false,
        400..500 => true,
        _ => ["webhook", "typed patch object"].iter().any(|it| status.message.contains(it)),
    }
}

/// The server quotes the whole of an immutable value, which is long and may hold a secret.
fn shorten(message: &str) -> String {
    match message.split_once(": Invalid value: ").zip(message.rsplit_once(": ")) {
        Some(((field, _), (_, why))) => format!("{field}: {why}"),
        None => message.into(),
    }
}
