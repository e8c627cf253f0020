//! What the nodes run.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use slipway_plugin::Model;
use slipway_talos_config::{Contract, KubernetesVersion, Patch, Secrets};
use slipway_version::Version;
use url::Url;

#[derive(Model, Clone, Default)]
pub(crate) struct ClusterTalos {
    /// The Talos release, such as `v1.12.6`. A change drains, upgrades and reboots the nodes one at
    /// a time, control planes first. It may go up by at most one minor release.
    #[tf(check = is_talos_version)]
    pub version: String,
    /// The official system extensions of every node, including those of pools, such as
    /// `siderolabs/iscsi-tools`. Slipway always adds the QEMU guest agent. A change drains and
    /// reboots each node, one at a time.
    pub extensions: Option<Vec<String>>,
    /// Official system extensions for the control planes only, in addition to `extensions`. A
    /// change drains and reboots each control plane, one at a time.
    pub control_plane_extensions: Option<Vec<String>>,
    /// Patches for the machine config of every node, including those of pools. Each is YAML or
    /// JSON, and they are applied in order. A change updates each node, one at a time, with a drain
    /// and a reboot if Talos needs one.
    #[tf(sensitive, check = are_patches)]
    pub config_patches: Option<Vec<String>>,
    /// Patches for the machine config of the control planes only, applied after `config_patches`. A
    /// change updates each control plane, one at a time, with a drain and a reboot if Talos needs
    /// one.
    #[tf(sensitive, check = are_patches)]
    pub control_plane_patches: Option<Vec<String>>,
    /// The cluster's secrets, as the YAML that `talosctl gen secrets` writes. Defaults to newly
    /// generated secrets, which are kept in the state. Changing them makes the plan fail.
    #[tf(check = are_secrets)]
    pub secrets: Option<SecretString>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct PoolTalos {
    /// Pins the Talos release of this pool, such as `v1.12.6`. Defaults to the cluster's
    /// `talos.version`. A change drains, upgrades and reboots each node.
    #[tf(check = is_talos_version)]
    pub version: Option<String>,
    /// Official system extensions for this pool, in addition to the cluster's `talos.extensions`. A
    /// change drains and reboots each node.
    pub extensions: Option<Vec<String>>,
    /// Patches for the machine config of this pool's nodes, applied after the cluster's
    /// `talos.config_patches`. A change updates each node, with a drain and a reboot if Talos needs
    /// one.
    #[tf(sensitive, check = are_patches)]
    pub config_patches: Option<Vec<String>>,
}

#[derive(Model, Clone, Serialize, Deserialize)]
pub(crate) struct Registry {
    /// The URLs of mirrors to try before the registry itself, such as `https://mirror.example.com`.
    #[tf(check = are_mirrors)]
    mirrors: Option<Vec<String>>,
    /// The user name with which nodes authenticate to this registry. To give credentials to a
    /// mirror, add an entry for the mirror's host.
    username: Option<String>,
    /// The password for `username`.
    #[tf(sensitive)]
    password: Option<String>,
    /// The certificate of the CA that signed this registry's certificate, as PEM.
    #[tf(check = is_certificate)]
    ca_certificate: Option<String>,
}

impl From<&Registry> for slipway_cluster::Registry {
    fn from(registry: &Registry) -> Self {
        let Registry { mirrors, username, password, ca_certificate } = registry.clone();
        let ca_certificate = ca_certificate.map(|it| slipway_pki::tidy(&it));
        Self { mirrors: mirrors.unwrap_or_default(), login: username.zip(password), ca_certificate }
    }
}

fn release_of(version: &str) -> Result<Contract, String> {
    let known = Version::parse_image_tag(version).and_then(|_| version.parse().ok());
    known.filter(|it| *it >= Contract::V1_6).ok_or_else(|| {
        format!("{version:?} is not a full release of Talos 1.6 to 1.14, such as \"v1.12.6\".")
    })
}

fn is_talos_version(version: String) -> Result<(), String> {
    release_of(&version).map(drop)
}

pub fn is_kubernetes_version(version: String) -> Result<(), String> {
    match version.contains('+') {
        true => super::k3s_version(&version).map(drop),
        false => {
            version.parse::<KubernetesVersion>().map(drop).map_err(|cause| format!("{cause}."))
        }
    }
}

pub fn check_compatible(talos: &str, kubernetes: &KubernetesVersion) -> Result<(), String> {
    let minors = release_of(talos)?.kubernetes_minors();
    match minors.contains(&kubernetes.minor) {
        true => Ok(()),
        false => Err(format!(
            "Talos {talos} runs Kubernetes v1.{} to v1.{}, and not {kubernetes}.",
            minors.start(),
            minors.end()
        )),
    }
}

fn are_patches(patches: Vec<String>) -> Result<(), String> {
    for (index, patch) in patches.iter().enumerate() {
        // A pool may be applied in another folder, which lacks the file.
        if patch.starts_with('@') || !patch.contains([' ', '\n', '{', '[']) && !patch.is_empty() {
            return Err(format!(
                "Patch {index} (counting from 0) is not a YAML or JSON document. To read a file, \
                 use `file(\"PATH\")`."
            ));
        }
        Patch::parse(patch).map_err(|cause| format!("Patch {index}: {cause}"))?;
    }
    Ok(())
}

fn are_secrets(text: SecretString) -> Result<(), String> {
    Secrets::from_yaml(text.expose_secret()).map(drop).map_err(|cause| cause.to_string())
}

fn are_mirrors(urls: Vec<String>) -> Result<(), String> {
    let is_fit = |url: Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty();
    match urls.iter().position(|it| !Url::parse(it).is_ok_and(is_fit)) {
        None => Ok(()),
        Some(index) => Err(format!(
            "Mirror {index} (counting from 0) must be an http or https URL with no credentials \
             in it."
        )),
    }
}

fn is_certificate(pem: String) -> Result<(), String> {
    let validity = slipway_pki::certificate_validity(&slipway_pki::tidy(&pem));
    validity.map(drop).map_err(|_| "The value is not a certificate in PEM format.".into())
}

pub fn are_registries(registries: BTreeMap<String, Registry>) -> Result<(), String> {
    for (host, registry) in registries {
        if host.is_empty() || host.contains(['/', ' ']) {
            return Err(format!(
                "{host:?} is not the host of a registry, such as \"registry.example.com\"."
            ));
        }
        if registry.username.is_some() != registry.password.is_some() {
            return Err(format!("For {host}, set both `username` and `password`, or neither."));
        }
    }
    Ok(())
}
