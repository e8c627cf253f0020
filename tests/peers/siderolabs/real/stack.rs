//! A cluster as users of siderolabs' provider write it, and edits of it.

use std::collections::BTreeMap;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::patches;

pub const CONTROL_PLANE: u8 = 11;
/// Its credentials and its config stay out of the state.
const WRITE_ONLY: u8 = 21;
/// Whatever config it is sent, it reboots.
pub const REBOOTING: u8 = 22;
/// From here on, workers come and go.
const FIRST_TRANSIENT: u8 = 23;

const SHARED: &str = r#"
    variable "factory" {}
    provider "talos" { image_factory_url = var.factory }

    data "talos_image_factory_versions" "this" { filters = { stable_versions_only = true } }
    data "talos_image_factory_overlays_versions" "this" { talos_version = "v1.12.6" }
    data "talos_image_factory_extensions_versions" "this" {
      talos_version = "v1.12.6"
      filters       = { names = local.extensions }
    }
    resource "talos_image_factory_schematic" "this" {
      schematic = yamlencode({ customization = { systemExtensions = {
        officialExtensions = data.talos_image_factory_extensions_versions.this.extensions_info[*].name
      } } })
    }
    data "talos_image_factory_urls" "this" {
      talos_version = "v1.12.6"
      schematic_id  = talos_image_factory_schematic.this.id
      platform      = "nocloud"
    }

    resource "talos_machine_secrets" "this" { talos_version = local.secrets_version }
    locals { client = talos_machine_secrets.this.client_configuration }
    data "talos_client_configuration" "this" {
      cluster_name         = "lab"
      client_configuration = local.client
      endpoints            = ["NET.11"]
      nodes                = concat(["NET.11"], local.workers)
    }
    data "talos_machine_disks" "this" {
      client_configuration = local.client
      node                 = "NET.11"
      selector             = local.selector
    }
    resource "talos_machine_bootstrap" "this" {
      client_configuration = local.client
      node                 = talos_machine_configuration_apply.n11.node
    }
    resource "talos_cluster_kubeconfig" "this" {
      client_configuration         = local.client
      node                         = talos_machine_bootstrap.this.node
      certificate_renewal_duration = local.renewal
    }

    output "read" {
      value = [
        data.talos_image_factory_versions.this.talos_versions,
        data.talos_image_factory_overlays_versions.this.overlays_info,
        data.talos_image_factory_extensions_versions.this.extensions_info,
        data.talos_image_factory_urls.this.urls,
        data.talos_machine_disks.this.disks,
      ]
    }
    output "talosconfig" {
      value     = data.talos_client_configuration.this.talos_config
      sensitive = true
    }
    output "kubeconfig" {
      value     = talos_cluster_kubeconfig.this.kubeconfig_raw
      sensitive = true
    }"#;

pub const HEALTH: &str = r#"
    data "talos_cluster_health" "this" {
      client_configuration = local.client
      endpoints            = ["NET.11"]
      control_plane_nodes  = ["NET.11"]
      worker_nodes         = local.workers
      timeouts             = { read = "4m" }
    }"#;

#[derive(Clone, PartialEq)]
pub struct Node {
    minor: u32,
    apply_mode: &'static str,
    /// Those of the data source.
    early_patches: Vec<String>,
    patches: Vec<String>,
}

#[derive(Clone)]
pub struct Stack {
    pub nodes: BTreeMap<u8, Node>,
    pub kubernetes_version: &'static str,
    secrets_version: &'static str,
    selector: &'static str,
    extensions: Vec<&'static str>,
    renewal: &'static str,
}

impl Node {
    fn new(host: u8, rng: &mut StdRng) -> Self {
        let ends_in_json = [WRITE_ONLY, REBOOTING].contains(&host);
        let minor = rng.random_range(8..if ends_in_json { 12 } else { 13 });
        let mut patches = patches::some(minor, rng);
        patches.extend(ends_in_json.then(|| patches::json6902(rng)));
        let apply_mode = if host == REBOOTING { "reboot" } else { "auto" };
        Self { minor, apply_mode, early_patches: patches::some(minor, rng), patches }
    }

    fn hcl(&self, host: u8, kubernetes_version: &str) -> String {
        let Self { minor, apply_mode, .. } = self;
        let machine_type = if host == CONTROL_PLANE { "controlplane" } else { "worker" };
        let hostname = match minor {
            ..12 => format!("machine: {{network: {{hostname: n{host}}}}}"),
            _ => format!(
                "{{apiVersion: v1alpha1, kind: HostnameConfig, hostname: n{host}, auto: 'off'}}"
            ),
        };
        let [early, late] = [&self.early_patches, &self.patches].map(|it| it.join(", "));
        let suffix = if host == WRITE_ONLY { "_wo" } else { "" };
        let on_destroy = match host {
            FIRST_TRANSIENT.. => "{ reset = true, graceful = false, reboot = true }",
            _ => "null",
        };
        format!(
            r#"
            data "talos_machine_configuration" "n{host}" {{
              cluster_name       = "lab"
              cluster_endpoint   = "https://NET.11:6443"
              machine_type       = "{machine_type}"
              machine_secrets    = talos_machine_secrets.this.machine_secrets
              talos_version      = "v1.{minor}"
              kubernetes_version = "{kubernetes_version}"
              config_patches     = ["machine: {{install: {{image: ghcr.io/siderolabs/installer:v1.12.6}}}}", "{hostname}", {early}]
            }}
            resource "talos_machine_configuration_apply" "n{host}" {{
              client_configuration{suffix}        = local.client
              machine_configuration_input{suffix} = data.talos_machine_configuration.n{host}.machine_configuration
              node                                = "NET.{host}"
              apply_mode                          = "{apply_mode}"
              config_patches                      = [{late}]
              on_destroy                          = {on_destroy}
            }}"#
        )
    }
}

impl Stack {
    pub fn new(rng: &mut StdRng) -> Self {
        let hosts = [CONTROL_PLANE, WRITE_ONLY, REBOOTING, FIRST_TRANSIENT];
        Self {
            nodes: hosts.map(|host| (host, Node::new(host, rng))).into(),
            kubernetes_version: "v1.33.4",
            secrets_version: ["null", "\"v1.5.5\"", "\"1.12\""].choose(rng).unwrap(),
            selector: ["", "disk.size > 1u * GB", "!has(disk.serial)"].choose(rng).unwrap(),
            extensions: vec!["qemu-guest-agent"],
            renewal: "null",
        }
    }

    /// Swaps the last worker for a new one, and changes each node of `hosts`: it loses its first
    /// patch, and gains a label.
    pub fn edit(&mut self, hosts: &[u8], rng: &mut StdRng) {
        let (gone, _) = self.nodes.pop_last().unwrap();
        self.nodes.insert(gone + 1, Node::new(gone + 1, rng));
        for (host, node) in self.nodes.iter_mut().filter(|(host, _)| hosts.contains(host)) {
            node.patches.drain(..node.patches.len().min(1));
            node.patches.push(format!("\"machine: {{nodeLabels: {{edit: e{gone}}}}}\""));
            node.patches.extend((node.minor < 12).then(|| patches::json6902(rng)));
            if *host == CONTROL_PLANE {
                node.apply_mode = ["no_reboot", "staged_if_needing_reboot"].choose(rng).unwrap();
            }
        }
        self.extensions.push(["iscsi-tools", "zfs"][usize::from(gone % 2)]);
        self.renewal = if self.renewal == "null" { "\"240h\"" } else { "null" };
    }

    pub fn hcl(&self) -> String {
        let Self { secrets_version, selector, extensions, renewal, .. } = self;
        let workers: Vec<_> = self.nodes.keys().skip(1).map(|host| format!("NET.{host}")).collect();
        let nodes = self.nodes.iter().map(|(host, node)| node.hcl(*host, self.kubernetes_version));
        format!(
            r#"
            locals {{
              workers         = {workers:?}
              secrets_version = {secrets_version}
              selector        = {selector:?}
              extensions      = {extensions:?}
              renewal         = {renewal}
            }}
            {SHARED}{}"#,
            nodes.collect::<String>()
        )
    }
}
