use std::{collections::HashSet, fmt, str::FromStr};

use aws_lc_rs::digest::{Context, SHA256};
use secrecy::SecretString;

use crate::{
    Authority, ConfigError, Contract, Result,
    document::{Document, Id},
    images::{INSTALL_IMAGE, KUBELET_IMAGE},
    network::node_addresses,
    schema::Decoder,
    value::Value,
    yaml,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineType {
    ControlPlane,
    Worker,
}

impl FromStr for MachineType {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "controlplane" => Ok(Self::ControlPlane),
            "worker" => Ok(Self::Worker),
            _ => Err(ConfigError::new(format!(
                "unknown machine type {text:?}; use \"controlplane\" or \"worker\""
            ))),
        }
    }
}

impl fmt::Display for MachineType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ControlPlane => "controlplane",
            Self::Worker => "worker",
        })
    }
}

/// A setting's home in the main document, and the kind and path that hold it in newer configs, if any.
#[derive(Clone, Copy)]
pub(crate) struct Setting(pub &'static str, pub &'static str, pub &'static str);

pub(crate) const HOSTNAME: Setting =
    Setting("machine.network.hostname", "HostnameConfig", "hostname");
pub(crate) const ENDPOINT: Setting =
    Setting("cluster.controlPlane.endpoint", "KubeClusterConfig", "endpoint");

/// The whole config of one machine.
#[derive(Clone)]
pub struct MachineConfig {
    /// Settled, with the main document first.
    pub(crate) documents: Vec<Document>,
    /// Known only for a generated config.
    pub(crate) contract: Option<Contract>,
    /// The main document with its empty lists and maps, as a text or a JSON6902 patch left it. The
    /// next JSON6902 patch may add to them.
    pub(crate) unsettled_main: Option<Value>,
    /// The text that it was read from, or that a JSON6902 patch made of that.
    pub(crate) source: Option<SecretString>,
}

impl MachineConfig {
    /// Reads a config, also one from a newer Talos: fields, values and kinds that this release does
    /// not know are kept, and [`validate`](Self::validate) lists them.
    pub fn parse(text: &str) -> Result<Self> {
        let source = Some(text.into());
        let mut config =
            Self { documents: Vec::new(), contract: None, unsettled_main: None, source };
        let mut seen = HashSet::new();
        for node in yaml::read(text)? {
            let id = Id::of(&node)?;
            if !seen.insert(id.clone()) {
                return Err(id.repeated().on_line(node.line));
            }
            let document = Document::decode(id, &node, &mut Decoder::default());
            if document.id.is_main() {
                config.unsettled_main = Some(document.body.clone());
            }
            config.documents.push(document.settled());
        }
        if config.documents.is_empty() {
            return Err(ConfigError::new("the machine config is empty"));
        }
        config.documents.sort_by_key(|document| !document.id.is_main());
        Ok(config)
    }

    /// The text to send to a node. As with Talos's own patcher, one that was read stays as it was
    /// until a patch changes it, and a JSON6902 patch has a layout of its own.
    pub fn text(&self) -> SecretString {
        self.source.clone().unwrap_or_else(|| self.to_yaml())
    }

    /// The data, laid out as talosctl does it without comments.
    pub fn to_yaml(&self) -> SecretString {
        self.documents
            .iter()
            .map(|document| yaml::write(&document.body))
            .collect::<Vec<_>>()
            .join("---\n")
            .into()
    }

    /// The hex SHA-256 of the config as data. It ignores comments, layout, the order of keys, the
    /// spelling of scalars, empty fields and the order of different kinds, and is the same in every
    /// release. The order of documents of one kind counts, as it does for a node.
    pub fn digest(&self) -> String {
        let mut documents: Vec<_> = self.documents.iter().collect();
        documents.sort_by_key(|document| &document.id.kind);
        let mut hash = Context::new(&SHA256);
        documents.iter().for_each(|document| hash.update(&document.body.canonical()));
        hex::encode(hash.finish())
    }

    /// The fixed hostname, if the config sets one.
    pub fn hostname(&self) -> Option<&str> {
        self.setting(HOSTNAME).1.text()
    }

    /// The addresses that the config gives the machine's links.
    pub fn static_addresses(&self) -> Vec<std::net::IpAddr> {
        node_addresses(&self.documents).into_iter().map(|(_, address)| address).collect()
    }

    pub fn machine_type(&self) -> Option<MachineType> {
        match self.main().at("machine.type").text() {
            Some("controlplane" | "init") => Some(MachineType::ControlPlane),
            Some("worker" | "join") => Some(MachineType::Worker),
            _ => None,
        }
    }

    /// The path of the install disk; `None` also when a selector picks the disk by other traits.
    pub fn install_disk(&self) -> Option<&str> {
        match self.document("UnattendedInstallConfig").at("provisioning.diskSelector.match").text()
        {
            Some(selector) => selector
                .strip_prefix("disk.dev_path == \"")?
                .strip_suffix('"')
                .filter(|path| !path.contains(['"', '\\'])),
            None if !self.main().at("machine.install.diskSelector").is_null() => None,
            None => self.main().at("machine.install.disk").text(),
        }
    }

    pub fn install_image(&self) -> Option<&str> {
        self.setting(INSTALL_IMAGE).1.text()
    }

    /// Whether Talos installs itself during the boot. With no image, it takes that of its ISO.
    pub fn installs_unattended(&self) -> bool {
        !self.document("UnattendedInstallConfig").is_null()
    }

    /// The tag of the kubelet's image, such as `v1.34.3`.
    pub fn kubernetes_version(&self) -> Option<&str> {
        self.setting(KUBELET_IMAGE).1.text().and_then(image_tag)
    }

    pub fn cluster_name(&self) -> Option<&str> {
        self.setting(Setting("cluster.clusterName", "KubeClusterConfig", "clusterName")).1.text()
    }

    pub fn cluster_endpoint(&self) -> Option<&str> {
        self.setting(ENDPOINT).1.text()
    }

    /// Whether Talos itself puts a CNI into the cluster. Only a control plane's config tells.
    pub fn installs_cni(&self) -> bool {
        match self.main().at("cluster.network.cni.name").text() {
            Some(name) => name != "none",
            None => {
                self.document("KubeNetworkConfig").is_null()
                    || !self.document("KubeFlannelCNIConfig").is_null()
            }
        }
    }

    /// The port on which a control plane's own API server listens.
    pub fn api_server_port(&self) -> u16 {
        let port =
            Setting("cluster.controlPlane.localAPIServerPort", "KubeAPIServerConfig", "apiPort");
        match self.setting(port).1 {
            &Value::Int(port @ 1..=0xffff) => port as u16,
            _ => 6443,
        }
    }

    /// The Talos CA, if the config holds its key, as a control plane's does.
    pub fn talos_authority(&self) -> Option<Authority> {
        let part = |name| self.main().at("machine.ca").key(name).text().filter(|it| !it.is_empty());
        Some(Authority { cert: part("crt")?.into(), key: part("key")?.into() })
    }

    pub(crate) fn main(&self) -> &Value {
        self.document("")
    }

    /// The first document of a kind, or null.
    pub(crate) fn document(&self, kind: &str) -> &Value {
        self.documents
            .iter()
            .find(|document| document.id.kind == kind)
            .map_or(&Value::Null, |found| &found.body)
    }

    /// The path at which this config has, or would have, a setting, and its value.
    pub(crate) fn setting(&self, Setting(old_path, kind, path): Setting) -> (String, &Value) {
        match (self.main().at(old_path), self.document(kind)) {
            (old, _) if kind.is_empty() => (old_path.into(), old),
            (old, document)
                if document.is_null() || (!old.is_null() && document.at(path).is_null()) =>
            {
                (old_path.into(), old)
            }
            (_, document) => (format!("{kind}.{path}"), document.at(path)),
        }
    }
}

impl fmt::Debug for MachineConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MachineConfig").field("digest", &self.digest()).finish_non_exhaustive()
    }
}

pub(crate) fn image_tag(image: &str) -> Option<&str> {
    Some(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1)
}
