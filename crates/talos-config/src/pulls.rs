//! The images that a node pulls for a config, and the settings by which it finds them.

use slipway_version::Version;

use crate::config::{Setting, image_tag};
use crate::document::Document;
use crate::images::{CONTROL_PLANE_IMAGES, KUBELET_IMAGE, PROXY_IMAGE};
use crate::value::Value;
use crate::{MachineConfig, MachineType};

const ETCD_IMAGE: Setting = Setting("cluster.etcd.image", "", "");
const CORE_DNS_IMAGE: Setting = Setting("cluster.coreDNS.image", "KubeCoreDNSConfig", "image");
const REGISTRY_KINDS: [&str; 3] =
    ["RegistryAuthConfig", "RegistryMirrorConfig", "RegistryTLSConfig"];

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

    /// This config with the mirrors, logins and TLS settings of another, if those differ.
    pub fn with_registries_of(&self, other: &Self) -> Option<Self> {
        let is_registry = |it: &Document| REGISTRY_KINDS.contains(&it.id.kind.as_str());
        let mut documents = self.documents.clone();
        documents.retain(|it| !is_registry(it));
        documents.extend(other.documents.iter().filter(|it| is_registry(it)).cloned());
        let mut joined = Self { documents, contract: None, unsettled_main: None, source: None };
        let machine = joined.main_map("machine")?;
        match other.main().at("machine.registries") {
            Value::Null => machine.shift_remove("registries"),
            registries => machine.insert("registries".into(), registries.clone()),
        };
        (joined.digest() != self.digest()).then_some(joined)
    }

    fn main_map(&mut self, key: &str) -> Option<&mut crate::value::Map> {
        let main = self.documents.iter_mut().find(|it| it.id.is_main())?;
        let Value::Map(sections) = &mut main.body else { return None };
        if let Value::Map(section) = sections.get_mut(key)? { Some(section) } else { None }
    }
}
