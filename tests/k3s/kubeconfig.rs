//! The ephemeral kubeconfig, which needs no host.

use std::fs;

use crate::support::{Cli, World};

const HCL: &str = r#"
resource "k3s_cluster" "this" {
  name     = "lab"
  endpoint = "https://NET.10:6443"
  servers  = ["NET.11"]
}

ephemeral "k3s_kubeconfig" "this" {
  cluster = k3s_cluster.this.handle
  user    = "visitor"
}

resource "terraform_data" "use" {
  provisioner "local-exec" {
    command     = "printenv FILE >kubeconfig"
    environment = { FILE = ephemeral.k3s_kubeconfig.this.kubeconfig_raw }
  }
}"#;

#[test]
fn an_ephemeral_kubeconfig_reaches_a_provisioner_and_is_not_stored() {
    let world = World::start();
    for cli in Cli::BOTH {
        let project = world.project(cli, HCL);
        project.try_apply().ok();
        project.kubectl("config current-context").says("visitor@lab");
        let state = fs::read_to_string(project.path("terraform.tfstate")).unwrap();
        assert!(!state.contains("visitor"));
    }
}
