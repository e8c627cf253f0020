//! A pool's settings as patches of the machine config. They come before the user's own.

use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use slipway_cluster::POOL_LABEL;
use slipway_membership::NodeRole;
use slipway_talos_config::Contract;

use crate::TalosSettings;

/// The images for clouds give the first card this name.
const LINK: &str = "eth0";

#[derive(Clone)]
pub struct Taint {
    pub key: String,
    value: String,
    effect: String,
}

impl FromStr for Taint {
    type Err = String;

    /// The config's own checks judge its parts.
    fn from_str(text: &str) -> Result<Self, String> {
        let (pair, effect) = text.trim().rsplit_once(':').ok_or_else(|| {
            format!(
                "{text:?} is not a taint, such as \"gpu=true:NoSchedule\" or \"gpu:NoSchedule\"."
            )
        })?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self { key: key.into(), value: value.into(), effect: effect.into() })
    }
}

impl TalosSettings {
    /// Their output is frozen: nodes run it, and a change would reach them unasked.
    pub(crate) fn own_patches(&self) -> Vec<Value> {
        let is_control_plane = self.name.role() == NodeRole::ControlPlane;
        let mut labels = self.labels.clone();
        labels.insert(POOL_LABEL.into(), self.name.pool.clone());
        let mut patches = vec![json!({ "machine": { "nodeLabels": labels } })];
        if !self.taints.is_empty() {
            let taint = |it: &Taint| (it.key.clone(), json!(format!("{}:{}", it.value, it.effect)));
            patches.push(json!({ "machine": { "nodeTaints": Map::from_iter(self.taints.iter().map(taint)) } }));
        }
        if let Some(vip) = self.vip.filter(|_| is_control_plane) {
            patches.push(match self.contract >= Contract::V1_12 {
                true => json!({ "apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": vip, "link": LINK }),
                false => json!({ "machine": { "network": { "interfaces": [{ "interface": LINK, "vip": { "ip": vip } }] } } }),
            });
        }
        if !self.dns_servers.is_empty() {
            patches.push(json!({ "machine": { "network": { "nameservers": self.dns_servers } } }));
        }
        if let Some(subnet) = &self.node_subnet {
            patches.push(
                json!({ "machine": { "kubelet": { "nodeIP": { "validSubnets": [subnet] } } } }),
            );
            patches.extend(
                is_control_plane
                    .then(|| json!({ "cluster": { "etcd": { "advertisedSubnets": [subnet] } } })),
            );
        }
        for (host, registry) in &self.registries {
            let mut add = |section: &str, settings: Value| {
                patches
                    .push(json!({ "machine": { "registries": { section: { host: settings } } } }));
            };
            if !registry.mirrors.is_empty() {
                add("mirrors", json!({ "endpoints": registry.mirrors }));
            }
            if let Some((username, password)) = &registry.login {
                add("config", json!({ "auth": { "username": username, "password": password } }));
            }
            if let Some(pem) = &registry.ca_certificate {
                add("config", json!({ "tls": { "ca": BASE64_STANDARD.encode(pem) } }));
            }
        }
        // containerd reads the logins only when it starts, and a change of the environment reboots.
        let logins =
            self.registries.iter().filter_map(|(host, it)| Some((host, it.login.as_ref()?)));
        if let logins @ [_, ..] = Vec::from_iter(logins).as_slice() {
            let digest = BASE64_STANDARD
                .encode(&digest(&SHA256, json!(logins).to_string().as_bytes()).as_ref()[..6]);
            patches.push(json!({ "machine": { "env": { "SLIPWAY_REGISTRY_LOGINS": digest } } }));
        }
        if is_control_plane && !self.manifests.is_empty() {
            let manifest = |(name, contents)| json!({ "name": name, "contents": contents });
            let manifests = Vec::from_iter(self.manifests.iter().map(manifest));
            patches.push(json!({ "cluster": { "inlineManifests": manifests } }));
        }
        patches
    }
}
