//! Like Talos, creates the manifests' objects that are missing, and never updates one.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::time::sleep;

use crate::Node;
use crate::clients::kubernetes::Kubernetes;
use crate::manifests::{self, Manifest};

const RESTART_DELAY: Duration = Duration::from_secs(2);

/// What the API server serves, by the path of a group's version.
type Discovered = HashMap<String, Value>;

pub(super) async fn follow_config(node: &Node, admin: &Kubernetes) -> Infallible {
    let create = |_| async { create_missing(node, admin, manifests::all(&node.config())).await };
    node.follow(|state| state.boot.config.identity(), create).await
}

/// Returns once every object has been there. One that is refused does not hold up the others.
pub(super) async fn create_missing(node: &Node, admin: &Kubernetes, manifests: Vec<Manifest>) {
    let mut left: Vec<Value> = manifests.into_iter().flat_map(|it| it.objects).collect();
    left.sort_by_key(|it| (it["kind"] != "Namespace", it["kind"] != "CustomResourceDefinition"));
    loop {
        let mut discovered = Discovered::new();
        for object in std::mem::take(&mut left) {
            if let Err(error) = create(admin, &mut discovered, &object).await {
                node.note(error.context("cannot apply the bootstrap manifests"));
                left.push(object);
            }
        }
        if left.is_empty() {
            return;
        }
        sleep(RESTART_DELAY).await;
    }
}

async fn create(admin: &Kubernetes, discovered: &mut Discovered, object: &Value) -> Result<()> {
    let version = object["apiVersion"].as_str().context("an object has no apiVersion")?;
    let root = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
    if !discovered.contains_key(&root) {
        discovered.insert(root.clone(), admin.get(&root).await?.unwrap_or_default());
    }
    let served = discovered[&root]["resources"].as_array().into_iter().flatten();
    let (plural, is_namespaced) = served
        .filter(|resource| resource["kind"] == object["kind"])
        .filter_map(|resource| Some((resource["name"].as_str()?, resource["namespaced"] == true)))
        .find(|(name, _)| !name.contains('/'))
        .with_context(|| {
            format!("no matches for kind {} in version {version:?}", object["kind"])
        })?;
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
    let scope = if is_namespaced { format!("/namespaces/{namespace}") } else { String::new() };
    admin.create(&format!("{root}{scope}/{plural}?fieldManager=talos"), object).await
}
