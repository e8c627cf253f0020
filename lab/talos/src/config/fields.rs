//! The fields of a machine config that the lab acts on. None is `Debug`, as many are secret.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::Text;
use super::selector::DiskSelector;

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Declares sections in which every field may be null or left out.
macro_rules! sections {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Default, PartialEq, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name {
            $(#[serde(deserialize_with = "null_as_default")] $(#[$attribute])* pub $field: $type,)*
        }
    )*};
}

sections! {
    Document {
        kind: Text,
        machine: Machine,
        cluster: Cluster,
        hostname: Text,
        auto: Text,
    }
    KeyMaterial {
        crt: Text,
        key: Text,
    }
    Machine {
        r#type: Text,
        token: Text,
        ca: KeyMaterial,
        #[serde(rename = "acceptedCAs")]
        accepted_cas: Vec<KeyMaterial>,
        #[serde(rename = "certSANs")]
        cert_sans: Vec<Text>,
        kubelet: Kubelet,
        network: MachineNetwork,
        install: Install,
        features: Features,
        node_labels: BTreeMap<String, Text>,
        node_annotations: BTreeMap<String, Text>,
        node_taints: BTreeMap<String, Text>,
    }
    Kubelet {
        image: Text,
        #[serde(rename = "registerWithFQDN")]
        register_with_fqdn: Option<bool>,
        skip_node_registration: Option<bool>,
    }
    MachineNetwork {
        hostname: Text,
    }
    Install {
        disk: Text,
        disk_selector: Option<DiskSelector>,
        image: Text,
    }
    Features {
        stable_hostname: Option<bool>,
        kube_prism: KubePrism,
    }
    KubePrism {
        enabled: Option<bool>,
    }
    Cluster {
        id: Text,
        secret: Text,
        cluster_name: Text,
        control_plane: ControlPlane,
        network: ClusterNetwork,
        token: Text,
        aescbc_encryption_secret: Text,
        secretbox_encryption_secret: Text,
        ca: KeyMaterial,
        #[serde(rename = "acceptedCAs")]
        accepted_cas: Vec<KeyMaterial>,
        #[serde(rename = "aggregatorCA")]
        aggregator_ca: KeyMaterial,
        service_account: KeyMaterial,
        api_server: ApiServer,
        controller_manager: Component,
        scheduler: Component,
        discovery: Discovery,
        etcd: Etcd,
        admin_kubeconfig: AdminKubeconfig,
        allow_scheduling_on_control_planes: Option<bool>,
        allow_scheduling_on_masters: Option<bool>,
        inline_manifests: Vec<InlineManifest>,
        extra_manifests: Vec<IgnoredAny>,
    }
    ControlPlane {
        endpoint: Text,
        #[serde(rename = "localAPIServerPort")]
        local_api_server_port: Option<u16>,
    }
    ClusterNetwork {
        cni: Cni,
        dns_domain: Text,
        service_subnets: Vec<Text>,
    }
    Cni {
        name: Text,
    }
    ApiServer {
        image: Text,
        #[serde(rename = "certSANs")]
        cert_sans: Vec<Text>,
    }
    Component {
        image: Text,
    }
    InlineManifest {
        name: Text,
        contents: Text,
    }
    Discovery {
        enabled: Option<bool>,
        registries: Registries,
    }
    Registries {
        service: Registry,
    }
    Registry {
        disabled: Option<bool>,
    }
    Etcd {
        ca: KeyMaterial,
    }
    AdminKubeconfig {
        cert_lifetime: Text,
    }
}
