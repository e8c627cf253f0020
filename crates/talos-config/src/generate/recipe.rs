//! The input of a config, and the pieces that every contract shares.

use secrecy::ExposeSecret;
use serde_json::{Value as Json, json};

use crate::{Authority, Contract, MachineType, Secrets, document::API_VERSION};

pub(super) const EXCLUDE_FROM_LOAD_BALANCERS: &str =
    "node.kubernetes.io/exclude-from-external-load-balancers";
pub(super) const KUBEPRISM_PORT: u16 = 7445;

#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub contract: Contract,
    pub machine_type: MachineType,
    pub cluster_name: &'a str,
    /// The URL of the Kubernetes API.
    pub cluster_endpoint: &'a str,
    pub secrets: &'a Secrets,
    /// The images' tag, with or without its `v`. If it is empty, the node's Talos chooses them.
    pub kubernetes_version: &'a str,
    /// Left out of the config when `None`; talosctl's default of `/dev/sda` is not applied.
    pub install_disk: Option<&'a str>,
    /// Left out of the config when `None`.
    pub install_image: Option<&'a str>,
    pub hostname: Option<&'a str>,
    /// Further names and addresses for the certificates of both the Talos and the Kubernetes API.
    pub extra_sans: &'a [String],
}

/// The checked input. In what it builds, null means absent.
pub(super) struct Recipe<'a> {
    pub input: &'a Input<'a>,
}

impl Recipe<'_> {
    pub(super) fn is_control_plane(&self) -> bool {
        self.input.machine_type == MachineType::ControlPlane
    }

    pub(super) fn main(&self) -> Json {
        let secrets = self.input.secrets;
        json!({
            "version": API_VERSION,
            "debug": false,
            "persist": true,
            "machine": {
                "type": self.input.machine_type.to_string(),
                "token": secrets.trustdinfo.token.expose_secret(),
                "ca": self.authority(&secrets.certs.os),
                "certSANs": self.input.extra_sans,
                "features": { "diskQuotaSupport": self.since(Contract::V1_5) },
            },
            "cluster": {
                "token": secrets.secrets.bootstrap_token.expose_secret(),
                "etcd": self.is_control_plane().then(|| json!({ "ca": secrets.certs.etcd.to_json() })),
            },
        })
    }

    /// A worker gets the certificate and never the key.
    pub(super) fn authority(&self, authority: &Authority) -> Json {
        if self.is_control_plane() { authority.to_json() } else { json!({ "crt": authority.cert }) }
    }

    /// `true` from that contract on, and absent before.
    pub(super) fn since(&self, contract: Contract) -> Option<bool> {
        (self.input.contract >= contract).then_some(true)
    }

    pub(super) fn kubelet_image(&self) -> Option<String> {
        Self::tagged("ghcr.io/siderolabs/kubelet", self.input.kubernetes_version)
    }

    /// Only the kubelet comes in flavours.
    pub(super) fn image(&self, component: &str) -> Option<String> {
        let version = self.input.kubernetes_version;
        let plain = version.strip_suffix("-fat").or(version.strip_suffix("-slim"));
        Self::tagged(&format!("registry.k8s.io/kube-{component}"), plain.unwrap_or(version))
    }

    fn tagged(repository: &str, version: &str) -> Option<String> {
        let version = version.trim_start_matches('v');
        (!version.is_empty()).then(|| format!("{repository}:v{version}"))
    }

    pub(super) fn hostname_document(&self) -> Json {
        let auto = if self.input.hostname.is_some() { "off" } else { "stable" };
        document("HostnameConfig", json!({ "auto": auto, "hostname": self.input.hostname }))
    }
}

pub(super) fn document(kind: &str, mut fields: Json) -> Json {
    fields["apiVersion"] = API_VERSION.into();
    fields["kind"] = kind.into();
    fields
}

pub(super) fn cluster_network() -> Json {
    json!({ "dnsDomain": "cluster.local", "podSubnets": ["10.244.0.0/16"], "serviceSubnets": ["10.96.0.0/12"] })
}

pub(super) fn pod_security() -> Json {
    json!({
        "name": "PodSecurity",
        "configuration": {
            "apiVersion": "pod-security.admission.config.k8s.io/v1alpha1",
            "kind": "PodSecurityConfiguration",
            "defaults": {
                "audit": "restricted", "audit-version": "latest",
                "enforce": "baseline", "enforce-version": "latest",
                "warn": "restricted", "warn-version": "latest",
            },
            "exemptions": { "namespaces": ["kube-system"], "runtimeClasses": [], "usernames": [] },
        },
    })
}

pub(super) fn audit_policy() -> Json {
    json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{ "level": "Metadata" }] })
}
