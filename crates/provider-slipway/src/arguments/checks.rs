//! The user's health checks.

use serde::{Deserialize, Serialize};
use slipway_cluster::HealthCheck;
use slipway_kubernetes::ObjectQuery;
use slipway_plugin::Model;

#[derive(Model, Clone, Serialize, Deserialize)]
pub(crate) struct Check {
    /// The `apiVersion` of the objects to check, such as `apps/v1`.
    #[tf(check = is_api_version)]
    api_version: String,
    /// The `kind` of the objects to check, such as `Deployment`.
    #[tf(check = is_segment)]
    kind: String,
    /// The namespace of the objects to check. Defaults to all namespaces.
    #[tf(check = is_segment)]
    namespace: Option<String>,
    /// The name of the one object to check. Without it, every matching object is checked.
    #[tf(check = is_segment)]
    name: Option<String>,
    /// A label selector that limits which objects are checked, such as `app=db`.
    label_selector: Option<String>,
    /// A CEL expression that must be true for each matching object, which it sees as `object`. An
    /// example is `object.status.readyReplicas == object.spec.replicas`. The check also fails if no
    /// object matches.
    #[tf(check = is_expression)]
    expression: String,
}

/// It becomes part of a URL or of a selector.
fn is_segment(text: String) -> Result<(), String> {
    let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.:_".contains(&it));
    match is_plain && text.starts_with(|it: char| it.is_ascii_alphanumeric()) {
        true => Ok(()),
        false => Err(format!(
            "{text:?} is not a name that Kubernetes accepts. Use letters, digits, `-`, `.`, `:` \
             and `_`, and start with a letter or digit."
        )),
    }
}

fn is_api_version(text: String) -> Result<(), String> {
    let parts = text.splitn(2, '/').try_for_each(|part| is_segment(part.into()));
    parts.map_err(|_| format!("{text:?} is not an API version, such as \"v1\" or \"apps/v1\"."))
}

fn is_expression(text: String) -> Result<(), String> {
    HealthCheck::compile(slipway_input::text(&text)).map(drop)
}

impl Check {
    pub fn named(&self, title: &str) -> HealthCheck {
        let Self { api_version, kind, namespace, name, label_selector, expression } = self.clone();
        HealthCheck {
            name: title.into(),
            query: ObjectQuery { api_version, kind, namespace, name, label_selector },
            expression: slipway_input::text(&expression).into(),
            is_optional: false,
            reported_at: None,
        }
    }
}
