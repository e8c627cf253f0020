//! Which release of Talos added each kind of document and each field, by the types of
//! `pkg/machinery/config/types` at the last patch of each.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::Release;

const KINDS: [(u32, &str); 7] = [
    (7, "ExtensionService WatchdogTimer"),
    (8, "KubeSpanEndpoints TrustedRoots Volume"),
    (10, "Ethernet PCIDriverRebind UserVolume"),
    (11, "ExistingVolume RawVolume SwapVolume Zswap"),
    (
        12,
        "Bond Bridge DHCPv4 DHCPv6 DummyLink HCloudVIP Hostname Layer2VIP Link LinkAlias OOM \
         RegistryAuth RegistryMirror RegistryTLS Resolver StaticHost TimeSync VLAN Wireguard",
    ),
    (
        13,
        "BlackholeRoute Environment ExternalVolume ImageVerification KubeSpan RoutingRule \
         TCPProbe VRF",
    ),
    (
        14,
        "BGPInstance CRIBaseRuntimeSpec CRICustomization Container DiscoveryIdentity \
         DiscoveryService EtcFile FilesystemScrub FilesystemTrim HTTPProbe ImageCache KernelModule \
         KubeAPIServer KubeAPIServerCA KubeAdmissionControl KubeAggregatorCA KubeAuditPolicy \
         KubeAuthentication KubeAuthorizer KubeCluster KubeControllerManager KubeCoreDNS \
         KubeCredentialProvider KubeEtcdEncryption KubeExternalManifest KubeFlannelCNI \
         KubeInlineManifest KubeNetwork KubeNode KubePrism KubeProxy KubeScheduler \
         KubeServiceAccount KubeStaticPod KubeTalosAPIAccess Kubelet LVMLogicalVolume \
         LVMVolumeGroup RAIDArray SecurityProfile Sysctl Sysfs UdevRules UnattendedInstall Veth",
    ),
];

/// The kinds, of which `-` is the main document, and the paths. `*` is each item or value.
const FIELDS: [(u32, &str, &str); 24] = [
    (7, "-", "cluster.acceptedCAs machine.acceptedCAs machine.features.hostDNS"),
    (7, "-", "machine.logging.destinations.*.extraTags"),
    (7, "-", "machine.network.interfaces.*.deviceSelector.physical"),
    (7, "-", "machine.network.interfaces.*.bond.deviceSelectors.*.physical"),
    (8, "-", "machine.nodeAnnotations machine.network.interfaces.*.bridge.vlan"),
    (9, "-", "cluster.apiServer.authorizationConfig machine.baseRuntimeSpecOverrides"),
    (9, "-", "machine.features.imageCache machine.features.nodeAddressSortAlgorithm"),
    (9, "-", "machine.network.searchDomains machine.network.interfaces.*.bridgePort"),
    (9, "-", "machine.network.interfaces.*.deviceSelector.permanentAddr"),
    (9, "-", "machine.network.interfaces.*.bond.deviceSelectors.*.permanentAddr"),
    (9, "-", "machine.registries.mirrors.*.skipFallback"),
    (10, "SideroLink", "uniqueToken"),
    (11, "UserVolume", "encryption.keys.*.lockToState filesystem.projectQuotaSupport"),
    (11, "Volume", "encryption"),
    (12, "-", "machine.install.grubUseUKICmdline"),
    (12, "Ethernet UserVolume", "wakeOnLan volumeType"),
    (12, "RawVolume SwapVolume UserVolume Volume", "encryption.keys.*.tpm.options"),
    (13, "-", "cluster.network.cni.flannel.kubeNetworkPoliciesEnabled"),
    (13, "ExistingVolume", "mount.disableAccessTime mount.secure"),
    (13, "UserVolume Volume", "mount"),
    (14, "ExistingVolume UserVolume Volume", "scrub trim filesystem.xfs"),
    (14, "RawVolume SwapVolume UserVolume Volume", "encryption.allowDiscards"),
    (14, "DHCPv4 TimeSync", "ignoreRoutes ntp.useNTS"),
    (14, "Resolver", "hostDNS nameservers.*.protocol nameservers.*.tlsServerName"),
];

/// Refuses what a later release added, in the words of Talos's loader.
pub(crate) fn check_known(documents: &[Value], release: Release) -> Result<()> {
    for document in documents {
        if is_of_later_kind(document, release) {
            bail!("{} {}: not registered", document["kind"], document["apiVersion"]);
        }
        let unknown = remove_later_fields(&mut document.clone(), release);
        ensure!(unknown.is_empty(), "unknown keys found during decoding:\n{}", unknown.join("\n"));
    }
    Ok(())
}

/// The documents without what a later release added.
pub(crate) fn as_known_to(release: Release, mut documents: Vec<Value>) -> Vec<Value> {
    documents.retain(|document| !is_of_later_kind(document, release));
    documents.iter_mut().for_each(|document| drop(remove_later_fields(document, release)));
    documents
}

fn is_among(document: &Value, kinds: &str) -> bool {
    let kind = document["kind"].as_str().map_or(Some("-"), |kind| kind.strip_suffix("Config"));
    kinds.split(' ').any(|listed| Some(listed) == kind)
}

fn is_of_later_kind(document: &Value, release: Release) -> bool {
    KINDS.iter().any(|(minor, kinds)| !release.is_from(*minor) && is_among(document, kinds))
}

fn remove_later_fields(document: &mut Value, release: Release) -> Vec<&'static str> {
    let later = FIELDS
        .iter()
        .filter(|(minor, kinds, _)| !release.is_from(*minor) && is_among(document, kinds));
    let mut paths: Vec<_> = later.flat_map(|(.., paths)| paths.split(' ')).collect();
    paths.retain(|path| remove(document, path));
    paths
}

/// Returns whether there was anything at the path.
fn remove(value: &mut Value, path: &str) -> bool {
    let Some((key, rest)) = path.split_once('.') else {
        return value.as_object_mut().is_some_and(|fields| fields.remove(path).is_some());
    };
    let inner: Vec<_> = match (key, value) {
        ("*", Value::Array(items)) => items.iter_mut().collect(),
        ("*", Value::Object(fields)) => fields.values_mut().collect(),
        (_, value) => value.get_mut(key).into_iter().collect(),
    };
    inner.into_iter().map(|value| usize::from(remove(value, rest))).sum::<usize>() > 0
}
