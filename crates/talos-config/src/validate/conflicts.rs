//! Settings that a config may make in only one of two places.

use super::review::Review;
use crate::{document::name_clash, value::Value};

/// Each kind, and the parts of the main document that cannot be set beside it.
const SUPERSEDED: [(&str, &[&str]); 25] = [
    ("CRIBaseRuntimeSpecConfig", &["machine.baseRuntimeSpecOverrides"]),
    ("DiscoveryIdentityConfig", &["cluster.id", "cluster.secret"]),
    ("DiscoveryServiceConfig", &["cluster.discovery"]),
    ("HostnameConfig", &["machine.network.hostname", "machine.features.stableHostname"]),
    ("ImageCacheConfig", &["machine.features.imageCache"]),
    ("KubeAPIServerCAConfig", &["cluster.ca"]),
    ("KubeAPIServerConfig", &["cluster.apiServer", "cluster.controlPlane.localAPIServerPort"]),
    ("KubeAdmissionControlConfig", &["cluster.apiServer.admissionControl"]),
    ("KubeAggregatorCAConfig", &["cluster.aggregatorCA"]),
    ("KubeAuditPolicyConfig", &["cluster.apiServer.auditPolicy"]),
    ("KubeClusterConfig", &["cluster.clusterName", "cluster.controlPlane.endpoint"]),
    (
        "KubeControllerManagerConfig",
        &["cluster.controllerManager", "machine.controlPlane.controllerManager"],
    ),
    ("KubeCoreDNSConfig", &["cluster.coreDNS"]),
    ("KubeCredentialProviderConfig", &["machine.kubelet"]),
    (
        "KubeEtcdEncryptionConfig",
        &["cluster.secretboxEncryptionSecret", "cluster.aescbcEncryptionSecret"],
    ),
    ("KubeFlannelCNIConfig", &["cluster.network"]),
    ("KubeNetworkConfig", &["cluster.network"]),
    ("KubePrismConfig", &["machine.features.kubePrism"]),
    ("KubeProxyConfig", &["cluster.proxy"]),
    ("KubeSchedulerConfig", &["cluster.scheduler", "machine.controlPlane.scheduler"]),
    ("KubeServiceAccountConfig", &["cluster.serviceAccount"]),
    ("KubeSpanConfig", &["machine.network.kubespan"]),
    ("KubeTalosAPIAccessConfig", &["machine.features.kubernetesTalosAPIAccess"]),
    ("KubeletConfig", &["machine.kubelet"]),
    ("UnattendedInstallConfig", &["machine.install"]),
];
const NODE: [&str; 8] = [
    "cluster.allowSchedulingOnControlPlanes",
    "cluster.allowSchedulingOnMasters",
    "machine.kubelet.nodeIP",
    "machine.kubelet.registerWithFQDN",
    "machine.kubelet.skipNodeRegistration",
    "machine.nodeAnnotations",
    "machine.nodeLabels",
    "machine.nodeTaints",
];
const RESOLVER: [&str; 3] = [
    "machine.network.nameservers",
    "machine.network.searchDomains",
    "machine.network.disableSearchDomain",
];
const TIME: [&str; 3] =
    ["machine.time.disabled", "machine.time.servers", "machine.time.bootTimeout"];

pub(super) fn check(review: &mut Review<'_>) {
    let config = review.config;
    for document in &config.documents {
        let (kind, name) = (document.id.kind.as_str(), document.id.name.as_str());
        let encrypts = !document.body.key("encryption").is_null();
        let paths = match (kind, name) {
            ("KubeNodeConfig", _) => NODE.to_vec(),
            ("TimeSyncConfig", _) => TIME.to_vec(),
            ("ResolverConfig", _) if document.body.key("hostDNS").is_null() => RESOLVER.to_vec(),
            ("ResolverConfig", _) => [RESOLVER.as_slice(), &["machine.features.hostDNS"]].concat(),
            ("VolumeConfig", "STATE") if encrypts => vec!["machine.systemDiskEncryption.state"],
            ("VolumeConfig", "EPHEMERAL") if encrypts => {
                vec!["machine.systemDiskEncryption.ephemeral"]
            }
            _ => SUPERSEDED
                .iter()
                .find(|(known, _)| *known == kind)
                .map(|(_, paths)| paths.to_vec())
                .unwrap_or_default(),
        };
        for path in paths {
            let value = config.main().at(path);
            let is_off = *value == Value::Bool(false) && kind != "KubeNodeConfig";
            if !value.is_null() && !is_off {
                review.error(
                    path,
                    format!(
                        "conflicts with the {} document; set it in only one of them",
                        document.id.label()
                    ),
                );
            }
        }
    }
    if let Some((_, clash)) = name_clash(&config.documents) {
        review.error(clash.path, clash.message);
    }
}
