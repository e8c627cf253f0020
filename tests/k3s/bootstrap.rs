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
  token      = data.k3s_cloud_init.server.full_token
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
    // Without its data, it must look for the cluster and not bootstrap another.
    host.wait_for_cloud_init();
    host.sh("cat /etc/rancher/k3s/config.yaml.d/*").says("server:").never_says("cluster-init");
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
    read("data", &token).fails_with("cannot verify the CA").says(hash);
    read("data", &format!("{token}\ntrust_on_first_use = true")).ok().says("CA was not verified");
    assert!(state().contains(&cluster["ca_certificate"].to_string()));
    read(
        "data",
        &format!("token = \"abcdef.0000000000000000\"\nca_hash = \"{hash}\"\ntimeout = 8"),
    )
    .fails_with("the server rejected the credential");
    read("ephemeral", &format!("token = \"K10{hash}::{TOKEN}\"")).ok().never_says("Warning");
    assert!(!state().contains("marker"));

    host.sh(SIGNED_CLUSTER_INFO).ok();
    host.until(
        "kubectl -n kube-public get configmap cluster-info -o yaml | grep jws-kubeconfig-abcdef",
    );
    read("data", &token).ok();
    assert!(state().contains("\"signature\""));
    read("data", "token = \"abcdef.0000000000000000\"").fails_with("does not match the token");
}

/// Reads the installed rules, and sends nothing to their addresses.
const BLOCKED: &str = r#"
ip -4 -details rule | grep 'to 169.254.169.254 prohibit proto kernel' &&
ip -4 rule | grep 'to 169.254.169.254 iif lo lookup main' &&
ip -6 rule | grep 'to fe80::a9fe:a9fe prohibit'"#;

/// The seed is the lab's cloud-init drive.
const COPIES: &str =
    "grep -rlsF k3s_cloud_init /var/lib/cloud /var/log /run /tmp --exclude-dir seed";

#[test]
#[ignore = "needs root"]
fn at_every_boot_a_host_keeps_pods_from_the_metadata_service_and_forgets_its_user_data() {
    let world = World::with_hosts();
    let project = world.project(
        Cli::Tofu,
        r##"resource "k3s_cluster" "this" {
             name     = "lab"
             endpoint = "https://NET.11:6443"
           }
           data "k3s_cloud_init" "agent" {
             for_each                  = { closed = null, open = true }
             cluster                   = k3s_cluster.this.handle
             role                      = "agent"
             version                   = "v1.34.3+k3s1"
             allow_pod_metadata_access = each.value
           }
           output "closed" {
             sensitive = true
             value = "#cloud-config\n${yamlencode({
               write_files = [{ path = "/run/install.sh", content = data.k3s_cloud_init.agent["closed"].script }]
               runcmd      = ["sh /run/install.sh", "echo once >>/root/runs"]
             })}"
           }
           output "open" {
             sensitive = true
             value     = data.k3s_cloud_init.agent["open"].user_data
           }"##,
    );
    project.apply();
    let boot = |number, name| world.boot(number, name, project.output(name).as_str().unwrap());
    let (closed, open) = (boot(21, "closed"), boot(22, "open"));
    let only_the_eraser = "/var/lib/cloud/scripts/per-boot/k3s-forget-user-data.sh\n";
    // With no server to join, an agent runs and never becomes ready.
    let runs = "systemctl show k3s-agent --property SubState | grep -x SubState=start";

    for host in [&closed, &open] {
        host.wait_for_cloud_init();
        host.until(runs);
        assert_eq!(host.sh(COPIES).stdout, only_the_eraser);
    }
    open.sh("ip -4 rule; ip -6 rule").ok().never_says("prohibit");
    closed.sh(BLOCKED).ok();
    closed.sh("systemctl stop k3s-agent && systemctl start --no-block k3s-agent").ok();
    closed.until(runs);

    closed.sh("ip -4 rule del priority 2 && ip -6 rule del priority 2").ok();
    let identity = closed.sh("cat /etc/ssh/ssh_host_*.pub /root/runs").ok().stdout;
    world.wait(closed.power_off());
    world.wait(closed.power_on()).unwrap();
    closed.until(runs);
    closed.sh(BLOCKED).ok();
    // cloud-init's last stage waits for k3s.
    closed.sh("systemctl stop k3s-agent").ok();
    closed.wait_for_cloud_init();
    assert_eq!(closed.sh(COPIES).stdout, only_the_eraser);
    assert_eq!(closed.sh("cat /etc/ssh/ssh_host_*.pub /root/runs").stdout, identity);
}
