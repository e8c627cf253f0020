//! Contract 1.14, which gives each concern a document of its own.

use secrecy::ExposeSecret;
use serde_json::{Value as Json, json};

use super::recipe::{
    EXCLUDE_FROM_LOAD_BALANCERS, KUBEPRISM_PORT, Recipe, audit_policy, cluster_network, document,
    pod_security,
};
use crate::{Authority, ConfigError, Result, pki::decode_pem};

const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";

pub(super) fn documents(recipe: &Recipe<'_>) -> Result<Vec<Json>> {
    let identity = &recipe.input.secrets.cluster;
    let mut documents = vec![
        recipe.main(),
        document(
            "DiscoveryServiceConfig",
            json!({ "name": "default", "endpoint": "https://discovery.talos.dev/" }),
        ),
        document(
            "DiscoveryIdentityConfig",
            json!({ "clusterID": identity.id, "clusterSecret": identity.secret.expose_secret() }),
        ),
    ];
    documents.extend(install(recipe)?);
    documents.extend([
        document(
            "ResolverConfig",
            json!({ "hostDNS": { "enabled": true, "forwardKubeDNSToHost": true } }),
        ),
        document("VolumeConfig", json!({ "name": "EPHEMERAL", "mount": { "secure": true } })),
        document("FilesystemTrimConfig", json!({ "interval": "168h" })),
        document("SecurityProfileConfig", json!({ "workloadIsolation": true })),
        recipe.hostname_document(),
    ]);
    documents.extend(node(recipe)?);
    if recipe.is_control_plane() {
        documents.extend(control_plane(recipe)?);
    }
    Ok(documents)
}

/// Talos writes this document only for a disk. It is also written for an image alone, which would
/// otherwise be lost; a patch must then add the selector.
fn install(recipe: &Recipe<'_>) -> Result<Option<Json>> {
    let (disk, image) = (recipe.input.install_disk, recipe.input.install_image);
    if disk.is_some_and(|disk| disk.contains(|c: char| c.is_control() || c == '"' || c == '\\')) {
        return Err(ConfigError::new("the install disk must be a device path, such as /dev/sda"));
    }
    let selector = disk.map(|disk| format!("disk.dev_path == \"{disk}\""));
    let fields = json!({
        "installer": { "image": image },
        "provisioning": { "diskSelector": { "match": selector }, "wipe": false },
    });
    Ok(disk.or(image).map(|_| document("UnattendedInstallConfig", fields)))
}

fn node(recipe: &Recipe<'_>) -> Result<[Json; 6]> {
    let input = recipe.input;
    let ca = pem_pair(&input.secrets.certs.k8s, "certs.k8s")?;
    let (role, trust) = if recipe.is_control_plane() {
        let role = json!({
            "labels": { CONTROL_PLANE_ROLE: "", EXCLUDE_FROM_LOAD_BALANCERS: "" },
            "taints": { CONTROL_PLANE_ROLE: "NoSchedule" },
        });
        (role, json!({ "issuingCA": ca }))
    } else {
        (json!({}), json!({ "acceptedCAs": [ca["cert"]] }))
    };
    Ok([
        document(
            "KubeClusterConfig",
            json!({ "clusterName": input.cluster_name, "endpoint": input.cluster_endpoint }),
        ),
        document("KubeNodeConfig", role),
        document(
            "KubeletConfig",
            json!({ "image": recipe.kubelet_image(), "defaultRuntimeSeccompProfileEnabled": true }),
        ),
        document("KubeNetworkConfig", cluster_network()),
        document("KubeAPIServerCAConfig", trust),
        document("KubePrismConfig", json!({ "port": KUBEPRISM_PORT })),
    ])
}

fn control_plane(recipe: &Recipe<'_>) -> Result<[Json; 14]> {
    let (input, certs) = (recipe.input, &recipe.input.secrets.certs);
    let account_key = decode_pem(certs.k8s_serviceaccount.key.expose_secret())
        .map_err(|e| e.at("certs.k8s_serviceaccount"))?;
    let probes = ["/livez", "/readyz", "/healthz"].map(|path| json!({ "path": path }));
    let authentication =
        json!({ "anonymous": { "enabled": true, "conditions": probes }, "jwt": [] });
    Ok([
        document(
            "KubeAggregatorCAConfig",
            json!({ "issuingCA": pem_pair(&certs.k8s_aggregator, "certs.k8s_aggregator")? }),
        ),
        document("KubeAdmissionControlConfig", pod_security()),
        document("KubeAuditPolicyConfig", json!({ "configuration": audit_policy() })),
        document("KubeAuthenticationConfig", json!({ "configuration": authentication })),
        document("KubeAuthorizerConfig", json!({ "name": "node", "type": "Node" })),
        document("KubeAuthorizerConfig", json!({ "name": "rbac", "type": "RBAC" })),
        document("KubeEtcdEncryptionConfig", json!({ "config": encryption(recipe) })),
        document(
            "KubeServiceAccountConfig",
            json!({ "issuer": { "privateKey": account_key, "issuerURL": input.cluster_endpoint } }),
        ),
        document(
            "KubeAPIServerConfig",
            json!({ "image": recipe.image("apiserver"), "certExtraSANs": input.extra_sans }),
        ),
        document(
            "KubeControllerManagerConfig",
            json!({ "image": recipe.image("controller-manager") }),
        ),
        document("KubeSchedulerConfig", json!({ "image": recipe.image("scheduler") })),
        document("KubeProxyConfig", json!({ "image": recipe.image("proxy") })),
        document("KubeFlannelCNIConfig", json!({ "backendType": "vxlan", "backendPort": 4789 })),
        document("KubeCoreDNSConfig", json!({ "enabled": true })),
    ])
}

/// Each stored Secret names its provider and key, so both must be those that older contracts imply.
fn encryption(recipe: &Recipe<'_>) -> Json {
    let secrets = &recipe.input.secrets.secrets;
    let keys = [
        ("secretbox", "key2", Some(&secrets.secretbox_encryption_secret)),
        ("aescbc", "key1", secrets.aescbc_encryption_secret.as_ref()),
    ];
    let providers = keys.into_iter().filter_map(|(provider, name, secret)| {
        let secret = Some(secret?.expose_secret()).filter(|secret| !secret.is_empty())?;
        Some(json!({ provider: { "keys": [{ "name": name, "secret": secret }] } }))
    });
    json!({ "resources": [{ "providers": providers.collect::<Json>(), "resources": ["secrets"] }] })
}

fn pem_pair(authority: &Authority, path: &str) -> Result<Json> {
    let pem = |base64| decode_pem(base64).map_err(|error| error.at(path));
    Ok(json!({ "cert": pem(&authority.cert)?, "key": pem(authority.key.expose_secret())? }))
}
