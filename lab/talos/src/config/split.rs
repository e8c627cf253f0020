//! The documents into which Talos 1.14 splits the main one. The lab puts their settings back where
//! earlier releases have them, so that the rest of it reads one shape.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

const ROLE: &str = "node-role.kubernetes.io/control-plane";

/// A kind, the part of the main document that must be absent beside it, and the fields that go there
/// under their own name or as `field=path`. A path that starts with `/` leads elsewhere.
const MOVED: [(&str, &str, &str); 12] = [
    (
        "DiscoveryIdentityConfig",
        "/cluster/id",
        "clusterID=/cluster/id clusterSecret=/cluster/secret",
    ),
    (
        "KubeClusterConfig",
        "/cluster/clusterName",
        "clusterName=/cluster/clusterName endpoint=/cluster/controlPlane/endpoint",
    ),
    (
        "KubeletConfig",
        "/machine/kubelet",
        "image extraArgs clusterDNS defaultRuntimeSeccompProfileEnabled config=extraConfig",
    ),
    (
        "KubeNodeConfig",
        "/machine/nodeLabels",
        "labels=/machine/nodeLabels annotations=/machine/nodeAnnotations taints=/machine/nodeTaints \
         skipNodeRegistration=/machine/kubelet/skipNodeRegistration \
         registerWithFQDN=/machine/kubelet/registerWithFQDN",
    ),
    ("KubeNetworkConfig", "/cluster/network", "dnsDomain podSubnets serviceSubnets"),
    ("KubePrismConfig", "/machine/features/kubePrism", "port"),
    (
        "KubeAPIServerConfig",
        "/cluster/apiServer",
        "image extraArgs env resources certExtraSANs=certSANs \
         apiPort=/cluster/controlPlane/localAPIServerPort",
    ),
    (
        "KubeAuditPolicyConfig",
        "/cluster/apiServer/auditPolicy",
        "configuration=/cluster/apiServer/auditPolicy",
    ),
    ("KubeControllerManagerConfig", "/cluster/controllerManager", "image extraArgs env resources"),
    ("KubeSchedulerConfig", "/cluster/scheduler", "image config extraArgs env resources"),
    ("KubeProxyConfig", "/cluster/proxy", "image mode extraArgs"),
    ("KubeCoreDNSConfig", "/cluster/coreDNS", "image"),
];

/// The main document with the settings of the others.
pub(super) fn join(main: &Value, documents: &[Value]) -> Value {
    let mut joined = main.clone();
    for document in documents {
        for (kind, section, fields) in MOVED {
            for field in fields.split(' ').filter(|_| document["kind"] == kind) {
                let (name, to) = field.split_once('=').unwrap_or((field, field));
                let path = if to.starts_with('/') { to.into() } else { format!("{section}/{to}") };
                set(&mut joined, &path, document[name].clone());
            }
        }
        reshape(&mut joined, document);
    }
    let has = |kind: &str| documents.iter().any(|document| document["kind"] == kind);
    if has("KubeNetworkConfig") && !has("KubeFlannelCNIConfig") {
        set(&mut joined, "/cluster/network/cni/name", "none".into());
    }
    joined
}

/// A setting that both the main document and another one have.
pub(crate) fn conflict(documents: &[Value]) -> Option<String> {
    let main = documents.iter().find(|document| document.get("kind").is_none())?;
    let sections = MOVED.iter().map(|(kind, section, _)| (*kind, *section));
    let (kind, section) = sections.chain([("UnattendedInstallConfig", "/machine/install")]).find(
        |(kind, section)| {
            main.pointer(section).is_some_and(|it| !it.is_null())
                && documents.iter().any(|document| document["kind"] == *kind)
        },
    )?;
    Some(format!("{kind} is already set in v1alpha1 config ({})", section.replace('/', ".")))
}

/// The settings that have changed their form too.
fn reshape(main: &mut Value, document: &Value) {
    let is_off = (document["enabled"] == false).then_some(true).into();
    let name = &document["name"];
    match document["kind"].as_str().unwrap_or_default() {
        "DiscoveryServiceConfig" => set(main, "/cluster/discovery/enabled", true.into()),
        "KubePrismConfig" => set(main, "/machine/features/kubePrism/enabled", true.into()),
        "KubeProxyConfig" => set(main, "/cluster/proxy/disabled", is_off),
        "KubeCoreDNSConfig" => set(main, "/cluster/coreDNS/disabled", is_off),
        "KubeSchedulerConfig" => set(main, "/machine/controlPlane/scheduler/disabled", is_off),
        "KubeControllerManagerConfig" => {
            set(main, "/machine/controlPlane/controllerManager/disabled", is_off);
        }
        "KubeNodeConfig" => {
            let mut take_role = |path| main.pointer_mut(path)?.as_object_mut()?.remove(ROLE);
            take_role("/machine/nodeLabels");
            let is_open = take_role("/machine/nodeTaints").is_none();
            set(main, "/cluster/allowSchedulingOnControlPlanes", is_open.into());
        }
        "KubeAPIServerCAConfig" => {
            let (issuing, accepted) = (&document["issuingCA"], &document["acceptedCAs"]);
            let mut certificates = accepted.as_array().into_iter().flatten();
            let own = issuing.get("cert").or_else(|| certificates.next());
            set(main, "/cluster/ca/crt", own.map(encoded).unwrap_or_default());
            set(main, "/cluster/ca/key", encoded(&issuing["key"]));
            for certificate in certificates {
                push(main, "/cluster/acceptedCAs", json!({"crt": encoded(certificate)}));
            }
        }
        "KubeAggregatorCAConfig" => {
            set(main, "/cluster/aggregatorCA/crt", encoded(&document["issuingCA"]["cert"]));
            set(main, "/cluster/aggregatorCA/key", encoded(&document["issuingCA"]["key"]));
        }
        "KubeServiceAccountConfig" => {
            set(main, "/cluster/serviceAccount/key", encoded(&document["issuer"]["privateKey"]));
        }
        "KubeEtcdEncryptionConfig" => {
            let providers = document["config"]["resources"][0]["providers"].as_array();
            for provider in providers.into_iter().flatten() {
                for cipher in ["secretbox", "aescbc"] {
                    let secret = provider[cipher]["keys"][0]["secret"].clone();
                    set(main, &format!("/cluster/{cipher}EncryptionSecret"), secret);
                }
            }
        }
        "KubeAdmissionControlConfig" => {
            let plugin = json!({"name": name, "configuration": document["configuration"]});
            push(main, "/cluster/apiServer/admissionControl", plugin);
        }
        "KubeAuthorizerConfig" => {
            let mut authorizer = json!({"name": name, "type": document["type"]});
            set(&mut authorizer, "/webhook", document["webhook"].clone());
            push(main, "/cluster/apiServer/authorizationConfig", authorizer);
        }
        "KubeInlineManifestConfig" => {
            let manifest = json!({"name": name, "contents": document["manifest"]});
            push(main, "/cluster/inlineManifests", manifest);
        }
        "KubeExternalManifestConfig" => {
            push(main, "/cluster/extraManifests", document["url"].clone());
        }
        _ => {}
    }
}

/// The main document holds base64 of what these hold as PEM.
fn encoded(pem: &Value) -> Value {
    pem.as_str().map(|text| BASE64_STANDARD.encode(text)).into()
}

fn slot<'a>(root: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('/').skip(1).fold(root, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[key]
    })
}

fn set(root: &mut Value, path: &str, value: Value) {
    if !value.is_null() {
        *slot(root, path) = value;
    }
}

fn push(root: &mut Value, path: &str, item: Value) {
    match slot(root, path) {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}
