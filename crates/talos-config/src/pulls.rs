//! The images that a node pulls for a config, and the settings by which it finds them.

use slipway_version::Version;
use wildmatch::WildMatch;

use crate::config::{Setting, image_tag};
use crate::document::Document;
use crate::images::{CONTROL_PLANE_IMAGES, KUBELET_IMAGE, PROXY_IMAGE};
use crate::value::{Map, Value};
use crate::{MachineConfig, MachineType};

const ETCD_IMAGE: Setting = Setting("cluster.etcd.image", "", "");
const CORE_DNS_IMAGE: Setting = Setting("cluster.coreDNS.image", "KubeCoreDNSConfig", "image");
const CREDENTIAL_PROVIDERS: Setting = Setting(
    "machine.kubelet.credentialProviderConfig",
    "KubeCredentialProviderConfig",
    "configuration",
);
/// How a node finds a registry, trusts it and logs in to it. None of these needs a reboot.
const REGISTRY_KINDS: [&str; 6] = [
    "RegistryAuthConfig",
    "RegistryMirrorConfig",
    "RegistryTLSConfig",
    "ResolverConfig",
    "StaticHostConfig",
    "TrustedRootsConfig",
];
const REGISTRY_PATHS: [&str; 6] = [
    "machine.features.hostDNS",
    "machine.network.disableSearchDomain",
    "machine.network.extraHostEntries",
    "machine.network.nameservers",
    "machine.network.searchDomains",
    "machine.registries",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Image<'a> {
    pub reference: &'a str,
    /// Talos runs it itself, and not the kubelet as a pod. The two keep their images apart.
    pub is_service: bool,
}

impl Image<'_> {
    pub fn version(&self) -> Option<Version> {
        Version::of(image_tag(self.reference)?)
    }

    /// As opposed to etcd and CoreDNS, which have versions of their own.
    pub fn is_kubernetes(&self) -> bool {
        self.reference.rsplit('/').next().is_some_and(|name| name.starts_with("kube"))
    }

    /// As the kubelet has it: a glob for each part of the host, and a prefix of the path.
    fn matches(&self, pattern: &str) -> bool {
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let named = self.reference.split_once('/').filter(|(first, _)| is_host(first));
        let (host, path) = named.unwrap_or(("docker.io", self.reference));
        let (globs, prefix) = pattern.split_once('/').unwrap_or((pattern, ""));
        let [parts, globs] = [host, globs].map(|it| Vec::from_iter(it.split(['.', ':'])));
        path.starts_with(prefix)
            && parts.len() == globs.len()
            && globs.iter().zip(parts).all(|(glob, part)| WildMatch::new(glob).matches(part))
    }
}

impl MachineConfig {
    /// Those of Kubernetes and etcd that it names, and that its machine runs.
    pub fn images(&self) -> Vec<Image<'_>> {
        let [api_server, controller_manager, scheduler] = CONTROL_PLANE_IMAGES;
        let optional = [
            (controller_manager, "machine.controlPlane.controllerManager.disabled"),
            (scheduler, "machine.controlPlane.scheduler.disabled"),
            (PROXY_IMAGE, "cluster.proxy.disabled"),
            (CORE_DNS_IMAGE, "cluster.coreDNS.disabled"),
        ];
        let enabled = optional.into_iter().filter(|(Setting(_, kind, _), disabled)| {
            !self.main().at(disabled).is_true()
                && *self.document(kind).key("enabled") != Value::Bool(false)
        });
        let mut settings = vec![(KUBELET_IMAGE, true)];
        if self.machine_type() == Some(MachineType::ControlPlane) {
            settings.extend([(ETCD_IMAGE, true), (api_server, false)]);
            settings.extend(enabled.map(|(image, _)| (image, false)));
        }
        let image = |(setting, is_service)| {
            Some(Image { reference: self.setting(setting).1.text()?, is_service })
        };
        settings.into_iter().filter_map(image).collect()
    }

    /// Whether the kubelet gets the login for an image from a plugin, which Talos never asks.
    pub fn only_kubelet_can_pull(&self, image: Image<'_>) -> bool {
        let providers = self.setting(CREDENTIAL_PROVIDERS).1.key("providers").items().iter();
        let mut patterns = providers.flat_map(|it| it.key("matchImages").items());
        !image.is_service && patterns.any(|it| it.text().is_some_and(|it| image.matches(it)))
    }

    /// This config with the mirrors, logins, trusted CAs and DNS of another, if those differ.
    pub fn with_registries_of(&self, other: &Self) -> Option<Self> {
        let is_registry = |it: &Document| REGISTRY_KINDS.contains(&it.id.kind.as_str());
        let mut documents = self.documents.clone();
        documents.retain(|it| !is_registry(it));
        documents.extend(other.documents.iter().filter(|it| is_registry(it)).cloned());
        let main = documents.iter_mut().find(|it| it.id.is_main())?;
        REGISTRY_PATHS.into_iter().for_each(|path| copy_path(path, other.main(), &mut main.body));
        let joined = Self { documents, contract: None, unsettled_main: None, source: None };
        (joined.digest() != self.digest()).then_some(joined)
    }
}

/// Makes `to` have at `path` what `from` has there, or lack it.
fn copy_path(path: &str, from: &Value, to: &mut Value) {
    let Value::Map(map) = to else { return };
    let (key, rest) = path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
    match rest {
        None if from.key(key).is_null() => drop(map.shift_remove(key)),
        None => drop(map.insert(key.into(), from.key(key).clone())),
        Some(_) if from.at(path).is_null() && !map.contains_key(key) => {}
        Some(rest) => {
            let section = map.entry(key.into()).or_insert(Value::Map(Map::new()));
            copy_path(rest, from.key(key), section);
            if from.key(key).is_null() && section.entries().next().is_none() {
                map.shift_remove(key);
            }
        }
    }
}
