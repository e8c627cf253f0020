//! A machine config: the text that was applied, and the fields that the lab acts on.

mod change;
mod expression;
mod fields;
pub(crate) mod history;
mod selector;
mod split;
mod text;

use std::net::SocketAddrV4;

use anyhow::Result;
use rustls::pki_types::CertificateDer;
use serde_json::Value;
use url::Url;

use crate::pki;
pub(crate) use expression::pick_disk;
pub(crate) use fields::{Cluster, KeyMaterial, Machine};
pub(crate) use split::conflict;
pub(crate) use text::Text;

/// What Talos 1.12.6 runs when the config names no image.
const DEFAULT_KUBERNETES: &str = "v1.35.2";
const DEFAULT_ETCD: &str = "etcd:v3.6.8";

/// The default is the absence of a config.
#[derive(Default)]
pub(crate) struct Config {
    pub text: String,
    pub machine: Machine,
    pub cluster: Cluster,
    /// Parsed once, as the nodes' polls read it many times a second.
    endpoint: Option<Url>,
    hostname_document: Option<fields::Document>,
    documents: Vec<Value>,
    serial: u64,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self> {
        let (text, documents) = (text.to_owned(), untyped_documents(text)?);
        let joined = joined(&documents);
        // The text tells `1.10` from `1.1`, so it is read wherever it will do.
        let typed = match joined == documents {
            true => typed_documents(&text)?,
            false => typed_documents(&serde_saphyr::to_string_multiple(&joined)?)?,
        };
        let documents = joined;
        let mut config = Self { text, documents, serial: rand::random(), ..Self::default() };
        for document in typed {
            match &*document.kind {
                "" => (config.machine, config.cluster) = (document.machine, document.cluster),
                "HostnameConfig" => config.hostname_document = Some(document),
                _ => {}
            }
        }
        config.endpoint = config.cluster.control_plane.endpoint.parse().ok();
        Ok(config)
    }

    fn main_document(&self) -> Option<&Value> {
        self.documents.iter().find(|document| document.get("kind").is_none())
    }

    /// The main one has the settings of those that Talos 1.14 splits from it.
    pub fn documents(&self) -> &[Value] {
        &self.documents
    }

    pub fn unattended_install(&self) -> Option<&Value> {
        self.documents_of("UnattendedInstallConfig").next()
    }

    /// Whether a system volume is to be a partition, if a document says so.
    pub fn wants_partition(&self, label: &str) -> Option<bool> {
        let volume = self.documents_of("VolumeConfig").find(|volume| volume["name"] == label)?;
        Some(volume["provisioning"].as_object().is_some_and(|fields| !fields.is_empty()))
    }

    /// An image that is left out is the release's own default, which it always supports.
    pub fn given_kubernetes_images(&self) -> Vec<(&'static str, &str)> {
        let mut images = vec![("kubelet", &self.machine.kubelet.image)];
        if self.is_control_plane() {
            images.push(("kube-apiserver", &self.cluster.api_server.image));
            images.push(("kube-controller-manager", &self.cluster.controller_manager.image));
            images.push(("kube-scheduler", &self.cluster.scheduler.image));
        }
        images.into_iter().filter_map(|(name, image)| Some((name, image.given()?))).collect()
    }

    pub fn documents_of(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.documents.iter().filter(move |document| document["kind"] == kind)
    }

    /// Tells one applied config from the next, more cheaply than their texts do.
    pub fn identity(&self) -> u64 {
        self.serial
    }

    /// What the main document has at a JSON pointer, or else null.
    pub fn at(&self, pointer: &str) -> &Value {
        self.main_document().and_then(|main| main.pointer(pointer)).unwrap_or(&Value::Null)
    }

    /// Only a config with the main document takes a node out of maintenance mode.
    pub fn is_complete(&self) -> bool {
        self.main_document().is_some()
    }

    pub fn is_control_plane(&self) -> bool {
        matches!(&*self.machine.r#type, "controlplane" | "init")
    }

    pub fn hostname(&self) -> Option<&str> {
        let document = self.hostname_document.as_ref();
        document.and_then(|it| it.hostname.given()).or(self.machine.network.hostname.given())
    }

    pub fn has_stable_hostname(&self) -> bool {
        self.hostname_document.as_ref().is_some_and(|document| &*document.auto == "stable")
            || self.machine.features.stable_hostname == Some(true)
    }

    pub fn endpoint(&self) -> Option<&Url> {
        self.endpoint.as_ref()
    }

    /// `None` for a host name: the lab resolves none.
    pub fn endpoint_address(&self) -> Option<SocketAddrV4> {
        let url = self.endpoint()?;
        Some(SocketAddrV4::new(url.host_str()?.parse().ok()?, url.port_or_known_default()?))
    }

    pub fn api_server_port(&self) -> u16 {
        self.cluster.control_plane.local_api_server_port.filter(|port| *port != 0).unwrap_or(6443)
    }

    pub fn kubelet_image(&self) -> String {
        image_or_default(&self.machine.kubelet.image, "kubelet")
    }

    pub fn api_server_image(&self) -> String {
        image_or_default(&self.cluster.api_server.image, "kube-apiserver")
    }

    pub fn etcd_image(&self) -> &str {
        self.at("/cluster/etcd/image").as_str().unwrap_or(DEFAULT_ETCD)
    }

    /// The image of a section of `cluster`, such as `proxy`.
    pub fn kubernetes_image(&self, section: &str, name: &str) -> String {
        let image = self.at(&format!("/cluster/{section}/image")).as_str().map(str::to_owned);
        image_or_default(&image.into(), name)
    }

    pub fn trusted_os_cas(&self) -> Result<Vec<CertificateDer<'static>>> {
        certificates(&self.machine.accepted_cas, &self.machine.ca)
    }

    pub fn trusted_kubernetes_cas(&self) -> Result<Vec<CertificateDer<'static>>> {
        certificates(&self.cluster.accepted_cas, &self.cluster.ca)
    }
}

/// The same documents, of which the main one has the settings that Talos 1.14 splits from it.
pub(crate) fn joined(documents: &[Value]) -> Vec<Value> {
    let join = |document: &Value| match document.is_object() && document.get("kind").is_none() {
        true => split::join(document, documents),
        false => document.clone(),
    };
    documents.iter().map(join).collect()
}

// Neither reader quotes the input in an error, as the lines around a fault may hold keys.
fn typed_documents(text: &str) -> Result<Vec<fields::Document>> {
    let options = serde_saphyr::options! { with_snippet: false };
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

pub(crate) fn untyped_documents(text: &str) -> Result<Vec<Value>> {
    // With no type to go by, Talos too reads `on` and `off` as text.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

fn image_or_default(image: &Text, name: &str) -> String {
    image.given().map_or_else(|| format!("{name}:{DEFAULT_KUBERNETES}"), str::to_owned)
}

fn certificates(
    accepted: &[KeyMaterial],
    issuing: &KeyMaterial,
) -> Result<Vec<CertificateDer<'static>>> {
    let all = accepted.iter().chain([issuing]);
    all.filter_map(|ca| ca.crt.given()).map(pki::certificate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_keep_their_text_and_null_is_unset() {
        let config = Config::parse(
            "machine:\n  network:\n  certSANs:\n  token:\n  nodeLabels: {a: 1.10, b: on, c: }\n\
             ---\nkind: HostnameConfig\nhostname: 010\nauto: off\n",
        )
        .unwrap();
        let labels: Vec<&str> = config.machine.node_labels.values().map(|v| &**v).collect();
        assert_eq!(labels, ["1.10", "on", ""]);
        assert_eq!(config.hostname(), Some("010"));
    }
}
