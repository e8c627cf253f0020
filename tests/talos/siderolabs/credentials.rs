//! Steps on the certificates that are exported from the secrets of a cluster of one node.

use std::time::{Duration, SystemTime};

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use slipway_talos_config::{Kubeconfig, Secrets, certificate_validity};

use crate::cluster::Cluster;
use crate::support::Project;

const SECRETS: &str = "talos_machine_secrets.this";
const KUBECONFIG: &str = "talos_cluster_kubeconfig.this";
const DAY: Duration = Duration::from_secs(24 * 3600);

fn secrets_of(project: &Project) -> Secrets {
    Secrets::from_yaml(project.state(SECRETS)["secrets_yaml"].as_str().unwrap()).unwrap()
}

/// Gives the kubeconfig in the state a certificate of this age and remaining life.
fn age_kubeconfig(cluster: &Cluster, age: Duration, left: Duration) {
    let (now, endpoint) = (SystemTime::now(), format!("https://{}:6443", cluster.address(10)));
    let aged =
        secrets_of(cluster).admin_kubeconfig_between("lab", &endpoint, now - age, now + left);
    let raw = json!(aged.unwrap().raw.expose_secret());
    cluster.edit_state(|kind, attributes| {
        if kind == "talos_cluster_kubeconfig" {
            attributes["kubeconfig_raw"] = raw.clone();
        }
    });
}

pub fn certificates_renew_without_touching_a_node_even_after_expiry(cluster: &Cluster) {
    let (boots, sent) = (cluster.boots(), cluster.calls("ApplyConfiguration"));
    let keys = cluster.state(SECRETS)["machine_secrets"].take();
    let now = SystemTime::now();
    let expired = secrets_of(cluster).issue_admin_between(now - 366 * DAY, now - DAY).unwrap();
    let (_, certificate, key) = expired.to_base64();
    cluster.edit_state(|_, attributes| {
        if let Some(Value::Object(client)) = attributes.get_mut("client_configuration") {
            client["client_certificate"] = json!(certificate);
            client["client_key"] = json!(key.expose_secret());
        }
    });
    cluster
        .apply()
        .says("Applying this plan renews the certificate")
        .never_says("did not answer a refresh")
        .says("0 added");
    assert_eq!(cluster.state(SECRETS)["machine_secrets"], keys);
    assert_eq!((cluster.boots(), cluster.calls("ApplyConfiguration")), (boots, sent));
    cluster.log_in();

    age_kubeconfig(cluster, DAY / 24, DAY);
    cluster.assert_settled();
    age_kubeconfig(cluster, 350 * DAY, 15 * DAY);
    cluster.apply().says("Applying this plan fetches a new kubeconfig");
    let raw = cluster.state(KUBECONFIG)["kubeconfig_raw"].as_str().unwrap().to_owned();
    let certificate = Kubeconfig::parse(&raw).unwrap().credentials.certificate_pem;
    assert!(certificate_validity(&certificate).unwrap().1 > now + 300 * DAY);
    cluster.put("kubeconfig", &raw);
    assert_eq!(cluster.node_names(), ["n11"]);
}

pub fn ephemeral_ones_work_and_stay_out_of_the_state(cluster: &Cluster) {
    let hcl = r#"
        ephemeral "talos_machine_secrets" "unused" {}
        ephemeral "talos_client_configuration" "this" {
          cluster_name    = "lab"
          machine_secrets = talos_machine_secrets.this.machine_secrets
          endpoints       = ["NET.11"]
          nodes           = ["NET.11"]
          crt_ttl         = "10m"
        }
        ephemeral "talos_cluster_health" "this" {
          client_configuration = ephemeral.talos_client_configuration.this.client_configuration
          endpoints            = ["NET.11"]
          control_plane_nodes  = ["NET.11"]
          timeout              = "1m"
        }
        ephemeral "talos_cluster_kubeconfig" "this" {
          cluster_name    = "lab"
          endpoint        = "https://NET.10:6443"
          machine_secrets = talos_machine_secrets.this.machine_secrets
          not_before      = "2020-01-01T00:00:00Z"
          crt_ttl         = "876000h"
          depends_on      = [ephemeral.talos_cluster_health.this]
        }
        resource "terraform_data" "use" {
          provisioner "local-exec" {
            command = "echo \"$T\" > talosconfig; echo \"$K\" > kubeconfig; test -n \"$NEW\""
            environment = {
              T   = ephemeral.talos_client_configuration.this.talos_config
              K   = ephemeral.talos_cluster_kubeconfig.this.kubeconfig_raw
              NEW = ephemeral.talos_machine_secrets.unused.machine_secrets.certs.os.key
            }
          }
        }"#;
    cluster.put("ephemeral.tf", hcl);
    cluster.apply();
    cluster.exec("talosctl", &["version"]).ok().says("v1.12.6");
    assert_eq!(cluster.node_names(), ["n11"]);
    let read = |name| std::fs::read_to_string(cluster.path(name)).unwrap();
    let kubeconfig = read("kubeconfig");
    let key = kubeconfig.split("client-key-data:").nth(1).unwrap().split_whitespace().next();
    assert!(!read("terraform.tfstate").contains(key.unwrap()));
    std::fs::remove_file(cluster.path("ephemeral.tf")).unwrap();
}
