//! The API server's admission, audit and authorization files. The real program judges them.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Node;
use crate::config::Config;

const API_VERSION: &str = "apiserver.config.k8s.io/v1";
const POLICY_FIELDS: [&str; 6] =
    ["apiVersion", "kind", "metadata", "rules", "omitStages", "omitManagedFields"];
const RULE_FIELDS: [&str; 9] = [
    "level",
    "users",
    "userGroups",
    "verbs",
    "resources",
    "namespaces",
    "nonResourceURLs",
    "omitStages",
    "omitManagedFields",
];

/// The admission plugins, the audit policy and the authorizers, with Talos's defaults.
pub(super) fn of(config: &Config) -> Value {
    let own = |key: &str| config.at(&format!("/cluster/apiServer/{key}"));
    let list = |key| own(key).as_array().cloned().unwrap_or_default();
    let mut authorizers = list("authorizationConfig");
    for (place, kind) in ["Node", "RBAC"].into_iter().enumerate() {
        if !authorizers.iter().any(|authorizer| authorizer["type"] == kind) {
            authorizers.insert(place, json!({"type": kind, "name": kind.to_lowercase()}));
        }
    }
    let audit = match own("auditPolicy") {
        Value::Null => json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "rules": [{"level": "Metadata"}],
        }),
        given => given.clone(),
    };
    json!({"admission": list("admissionControl"), "audit": audit, "authorization": authorizers})
}

/// Talos reads the audit policy strictly before it writes it.
pub(super) fn check(files: &Value) -> Result<()> {
    let policy = &files["audit"];
    let rules = policy["rules"].as_array().into_iter().flatten().enumerate();
    let rules = rules.map(|(index, rule)| (format!("rules[{index}]."), rule, &RULE_FIELDS[..]));
    for (path, object, known) in rules.chain([(String::new(), policy, &POLICY_FIELDS[..])]) {
        for field in object.as_object().into_iter().flat_map(|fields| fields.keys()) {
            ensure!(
                known.contains(&field.as_str()),
                "error unmarshaling audit policy configuration: \
                 strict decoding error: unknown field \"{path}{field}\""
            );
        }
    }
    Ok(())
}

/// Writes the files, and returns the flags that name them. With no log to write to, the audit
/// policy costs nothing.
pub(crate) fn flags(node: &Node, files: &Value) -> Result<Vec<(&'static str, String)>> {
    // Such an entry would make the server read a file of the host, and dial what that names.
    let local = |key: &str| -> Vec<&Value> {
        let entries = files[key].as_array().into_iter().flatten();
        let (webhooks, others): (Vec<_>, Vec<_>) = entries.partition(|entry| {
            let text = entry.to_string().to_lowercase();
            entry["type"] == "Webhook" || text.contains("kubeconfigfile")
        });
        for webhook in webhooks {
            node.note(format!(
                "kube-apiserver: the lab runs without the webhook {}",
                webhook["name"]
            ));
        }
        others
    };
    let plugins = local("admission").into_iter();
    let plugins: Vec<_> = plugins
        .map(|it| json!({"name": it["name"], "configuration": it["configuration"]}))
        .collect();
    let admission =
        json!({"apiVersion": API_VERSION, "kind": "AdmissionConfiguration", "plugins": plugins});
    let authorization = json!({
        "apiVersion": API_VERSION,
        "kind": "AuthorizationConfiguration",
        "authorizers": local("authorization"),
    });
    let write = |flag: &'static str, contents: &Value| {
        let path = format!("/system/config/kubernetes/kube-apiserver/{flag}.json");
        Ok((flag, node.write(&path, &contents.to_string())?))
    };
    [
        write("admission-control-config-file", &admission),
        write("audit-policy-file", &files["audit"]),
        write("authorization-config", &authorization),
    ]
    .into_iter()
    .collect()
}
