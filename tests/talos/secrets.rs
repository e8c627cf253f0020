//! Secrets that must stay out of the state.

use crate::cluster::{Cluster, NODES};
use crate::support::Cli;

#[test]
fn secrets_that_the_provider_is_given_stay_out_of_the_state() {
    let vault = Cluster::planned(
        Cli::Tofu,
        "variable \"hosts\" {}\nresource \"talos_machine_secrets\" \"this\" {}",
        &[11],
    );
    vault.apply();
    let secrets = vault.state("talos_machine_secrets.this")["machine_secrets"].take();
    let hcl = NODES
        .replace("resource \"talos_machine_secrets\" \"this\" {}", "")
        .replace("talos_machine_secrets.this.machine_secrets", "null")
        + r#"
        variable "secrets" {
          type      = any
          ephemeral = true
        }
        provider "talos" { machine_secrets = var.secrets }"#;
    let mut project = vault.world.project(Cli::Terraform, &hcl);
    project.put("terraform.tfvars", "hosts = [11]");
    project.set_env("TF_VAR_secrets", secrets.to_string());
    project.set_env("TF_LOG_PROVIDER", "trace");
    let applied = project.apply().says("bootstrapping the cluster");

    vault.save_output("talosconfig");
    vault.talosctl(11, &["patch", "machineconfig", "-p", "machine: {nodeLabels: {a: b}}"]).ok();
    let plan = project.plan();
    assert_eq!(plan.changes().len(), 1);
    let state = std::fs::read_to_string(project.path("terraform.tfstate")).unwrap();
    let written = [state, plan.json["planned_values"].to_string(), applied.text()].concat();
    for path in ["/certs/os/key", "/certs/k8s/key", "/trustdinfo/token", "/cluster/secret"] {
        assert!(!written.contains(secrets.pointer(path).unwrap().as_str().unwrap()), "{path}");
    }
    let snapshot = project.saved_snapshot(&project.destroy(), ".snapshot");
    assert!(!std::path::Path::new(&format!("{snapshot}.controlplane.yaml")).exists());
    vault.await_maintenance(11);
}
