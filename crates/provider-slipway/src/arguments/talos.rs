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
    /// The release of Talos, such as `v1.12.6`. A change upgrades each node in turn, the control
    /// plane first, by at most one minor release.
    #[tf(check = is_talos_version)]
    pub version: String,
    /// The official extensions of every node, such as `siderolabs/iscsi-tools`. The QEMU guest agent
    /// is always among them. A change drains and reboots each node in turn.
    pub extensions: Option<Vec<String>>,
    /// Official extensions of the control plane alone, beside `extensions`.
    pub control_plane_extensions: Option<Vec<String>>,
    /// Patches of every node's machine config, in order. A change reaches each node in turn, with a
    /// drain and a reboot if it needs one.
    #[tf(sensitive, check = are_patches)]
    pub config_patches: Option<Vec<String>>,
    /// Patches for the control plane alone, which follow `config_patches`.
    #[tf(sensitive, check = are_patches)]
    pub control_plane_patches: Option<Vec<String>>,
    /// The cluster's secrets, as `talosctl gen secrets` writes them. Defaults to new ones. They
    /// cannot change.
    #[tf(check = are_secrets)]
    pub secrets: Option<SecretString>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct PoolTalos {
    /// Pins the pool's release of Talos. Defaults to the cluster's.
    #[tf(check = is_talos_version)]
    pub version: Option<String>,
    /// Official extensions beside the cluster's. A change drains and reboots each node in turn.
    pub extensions: Option<Vec<String>>,
    /// Patches of the machine config, which follow the cluster's. A change reaches each node in
    /// turn, with a drain and a reboot if it needs one.
    #[tf(sensitive, check = are_patches)]
    pub config_patches: Option<Vec<String>>,
}

#[derive(Model, Clone, Serialize, Deserialize)]
pub(crate) struct Registry {
    /// The URLs of mirrors to try first, such as `https://mirror.example.com`.
    #[tf(check = are_mirrors)]
    mirrors: Option<Vec<String>>,
    /// The user for this registry. For a mirror's login, give the mirror's host an entry of its own.
    username: Option<String>,
    /// That user's password.
    #[tf(sensitive)]
    password: Option<String>,
    /// The CA that signed this registry's certificate, as PEM.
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
                "Patch {index} is no YAML or JSON document. To read a file, use `file(\"PATH\")`."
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
        Some(index) => Err(format!("Mirror {index} is not an http or https URL without a login.")),
    }
}

fn is_certificate(pem: String) -> Result<(), String> {
    let validity = slipway_pki::certificate_validity(&slipway_pki::tidy(&pem));
    validity.map(drop).map_err(|_| "It is not a certificate in PEM form.".into())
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
