//! A cluster from user data alone, and a login to it, on a real API server.

use std::fs;

use crate::support::hosts::Shell;
use crate::support::{Cli, World};

const TOKEN: &str = "abcdef.marker0123456789";

const HCL: &str = r#"
resource "k3s_cluster" "this" {
  name     = "lab"
  endpoint = "https://NET.11:6443"
  config   = yamlencode({ kube-apiserver-arg = ["anonymous-auth=true"] })
}

data "k3s_cloud_init" "server" {
  cluster         = k3s_cluster.this.handle
  role            = "server"
  name            = "one"
  version         = "v1.34.3+k3s1"
  initialize      = true
  bootstrap_token = { token = "TOKEN", cluster_role = "cluster-admin" }
}

resource "proxmox_vm" "server" {
  node_name = "pve01"
  clone { vm_id = 9000 }
  initialization {
    user_data = data.k3s_cloud_init.server.user_data
    ip_config {
      ipv4 { address = "NET.11/24" }
    }
  }
}

data "k8sbootstrap_auth" "this" {
  server     = k3s_cluster.this.endpoint
  token      = "TOKEN"
  ca_hash    = k3s_cluster.this.ca_hash
  depends_on = [proxmox_vm.server]
}

provider "kubernetes" {
  host                   = data.k8sbootstrap_auth.this.server
  token                  = "TOKEN"
  cluster_ca_certificate = data.k8sbootstrap_auth.this.ca_crt
}

resource "kubernetes_config_map_v1" "proof" {
  metadata { name = "proof" }
}

output "kubeconfig" {
  value     = data.k8sbootstrap_auth.this.kubeconfig
  sensitive = true
}"#;

/// Publishes cluster-info as kubeadm does, and has the real controller sign it.
const SIGNED_CLUSTER_INFO: &str = r#"
kubectl config --kubeconfig info set-cluster lab --server https://127.0.0.1:6443 --embed-certs \
  --certificate-authority /var/lib/rancher/k3s/server/tls/server-ca.crt
kubectl -n kube-public create configmap cluster-info --from-file kubeconfig=info
kubectl -n kube-public create role reader --verb get --resource configmaps
kubectl -n kube-public create rolebinding reader --role reader --user system:anonymous
kubectl -n kube-system patch secret bootstrap-token-abcdef -p '{"stringData": {"usage-bootstrap-signing": "true"}}'
systemd-run /opt/slipway-lab/tools/kubernetes-1.34.3/bin/kube-controller-manager --leader-elect=false \
  --kubeconfig /etc/rancher/k3s/k3s.yaml --controllers bootstrapsigner --secure-port 0"#;

#[test]
#[ignore = "needs root"]
fn the_kubernetes_provider_makes_an_object_in_the_apply_that_makes_the_cluster() {
    let world = World::with_hosts();
    let project = world.project(Cli::Tofu, &HCL.replace("TOKEN", TOKEN));
    project.apply().never_says("Warning").never_says("marker");
    project.save_output("kubeconfig");
    project.kubectl("get -n default configmap proof");

    let host = world.host(11);
    let other = host.sh("k3s token create").ok().stdout;
    let other = other.trim().rsplit("::").next().unwrap();
    project.exec("kubectl", &["get", "secrets", "--token", other]).says("Forbidden");

    let reader = world.project(Cli::Terraform, "provider \"k8sbootstrap\" {}");
    let read = |keyword: &str, arguments: &str| {
        let arguments = format!("server = \"https://NET.11:6443\"\n{arguments}");
        reader.write(&format!("{keyword} \"k8sbootstrap_auth\" \"a\" {{\n{arguments}\n}}"));
        reader.try_apply().never_says("marker")
    };
    let state = || fs::read_to_string(reader.path("terraform.tfstate")).unwrap();
    let (token, cluster) = (format!("token = \"{TOKEN}\""), project.state("k3s_cluster.this"));
    let hash = cluster["ca_hash"].as_str().unwrap();
    read("data", &token).ok().says("Nothing vouches").says(hash);
    assert!(state().contains(&cluster["ca_certificate"].to_string()));
    read("data", &format!("{token}\ntrust_on_first_use = false")).fails_with("nothing vouches");
    read(
        "data",
        &format!("token = \"abcdef.0000000000000000\"\nca_hash = \"{hash}\"\ntimeout = 8"),
    )
    .fails_with("the server does not know the credential");
    read("ephemeral", &format!("token = \"K10{hash}::{TOKEN}\"")).ok().never_says("Warning");
    assert!(!state().contains("marker"));

    host.sh(SIGNED_CLUSTER_INFO).ok();
    host.until(
        "kubectl -n kube-public get configmap cluster-info -o yaml | grep jws-kubeconfig-abcdef",
    );
    read("data", &format!("{token}\ntrust_on_first_use = false")).ok();
    assert!(state().contains("\"signature\""));
    read("data", "token = \"abcdef.0000000000000000\"").fails_with("is not the token's");
}
