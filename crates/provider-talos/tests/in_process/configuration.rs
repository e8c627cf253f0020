//! Secrets and generated configs, judged by talosctl.

use std::process::Command;

use crate::site::{SECRETS, Site, tools};

#[track_caller]
fn talosctl(site: &Site, arguments: &str) -> String {
    let mut command = Command::new(tools().join("main/bin/talosctl"));
    command.args(arguments.split(' ')).current_dir(site.path("")).env("HOME", site.path(""));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn talosctls_secrets_come_in_and_go_back_out() {
    let site = Site::new(
        r#"resource "talos_machine_secrets" "this" {}
        data "talos_machine_configuration" "this" {
          cluster_name       = "lab"
          cluster_endpoint   = "https://NET.10:6443"
          machine_type       = "controlplane"
          machine_secrets    = talos_machine_secrets.this.machine_secrets
          talos_version      = "v1.12"
          kubernetes_version = "1.34.3"
          config_patches     = ["machine: {install: {image: ghcr.io/siderolabs/installer:v1.12.6}}"]
        }
        output "config" { value = nonsensitive(data.talos_machine_configuration.this.machine_configuration) }"#,
    );
    let import = |file| site.run(&["import", SECRETS, site.path(file).to_str().unwrap()]);
    import("main.tf").fails_with("talosctl gen secrets");
    talosctl(&site, "gen secrets");
    let theirs = site.read("secrets.yaml");
    site.put("windows.yaml", &format!("\u{feff}# ключи\r\n{}", theirs.replace('\n', "\r\n")));
    import("windows.yaml").ok();
    site.apply().says("0 added, 0 changed");
    assert_eq!(site.state(SECRETS)["talos_version"], "v1.3");
    site.put("back.yaml", site.state(SECRETS)["secrets_yaml"].as_str().unwrap());

    for file in ["secrets.yaml", "back.yaml"] {
        let command = format!(
            "gen config lab https://{}:6443 --with-secrets {file} --kubernetes-version 1.34.3 \
             --with-docs=false --with-examples=false -t controlplane -o -",
            site.address(10)
        );
        let made = talosctl(&site, &command);
        assert_eq!(made.trim(), site.output("config").as_str().unwrap().trim());
    }
}

#[test]
fn the_data_source_only_warns_of_what_the_node_may_still_accept() {
    let site = Site::new(
        r#"resource "talos_machine_secrets" "this" {}
        data "talos_machine_configuration" "this" {
          cluster_name     = "lab"
          cluster_endpoint = "https://NET.10:6443"
          machine_type     = "worker"
          machine_secrets  = talos_machine_secrets.this.machine_secrets
          config_patches = [
            "apiVersion: v1alpha1\nkind: FutureConfig\nknob: 1",
            jsonencode([{ op = "replace", path = "/cluster/network/podSubnets", value = ["10.96.0.0/16"] }]),
          ]
        }
        output "config" { value = nonsensitive(data.talos_machine_configuration.this.machine_configuration) }"#,
    );
    site.apply().says("FutureConfig").says("overlap");
    let config = || site.output("config").as_str().unwrap().to_owned();
    assert!(config().contains("knob: 1") && config().contains("kubelet:v1.36.0"));
    site.put("provider.tf", "provider \"talos\" { siderolabs_defaults = \"0.9\" }");
    site.apply();
    assert!(config().contains("kubelet:v1.34.0"));
    site.edit("machine_type ", "docs = true\nmachine_type ");
    site.run(&["plan"]).fails_with("writes no comments");
}
