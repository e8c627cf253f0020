//! Large configs, and clusters that do not answer.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{World, in_checkout};
use crate::{Subject, medians, report, seconds, usage};

pub fn patches(subject: &Subject) {
    let hcl = r#"
        resource "talos_machine_secrets" "a" {}
        data "talos_machine_configuration" "a" {
          cluster_name     = "lab"
          cluster_endpoint = "https://NET.10:6443"
          machine_type     = "controlplane"
          machine_secrets  = talos_machine_secrets.a.machine_secrets
          config_patches   = [for n in range(20) : "@${n}.yaml"]
        }"#;
    let world = World::start();
    let project = subject.project(&world, hcl);
    let contents = "kind: ConfigMap # a line of a large chart\n".repeat(48_000);
    project.put(
        "0.yaml",
        &json!({"cluster": {"inlineManifests": [{"name": "a", "contents": contents}]}}).to_string(),
    );
    let mut command = String::from(
        "gen config lab https://127.0.0.1:6443 -t controlplane -o out.yaml --force --with-docs=false --with-examples=false --config-patch=@0.yaml",
    );
    for n in 1..20 {
        project.put(&format!("{n}.yaml"), &format!("machine: {{nodeLabels: {{label{n}: a}}}}"));
        command += &format!(" --config-patch=@{n}.yaml");
    }
    project.try_apply().ok();
    let ours = || usage(&project, "terraform-provi", "terraform", &["plan"]);
    let theirs =
        || usage(&project, "talosctl", "talosctl", &command.split(' ').collect::<Vec<_>>());
    let [plan, talosctl] = medians(5, [&|| ours().seconds, &|| theirs().seconds]);
    let detail = format!("a whole plan takes {plan:.2} s, and talosctl {talosctl:.2}");
    report("A config with 20 patches, against talosctl", plan / talosctl, 1.0, &detail);
    let (ours, theirs) = (ours().peak_mib, theirs().peak_mib);
    report(
        "The provider's memory for it, against talosctl",
        ours / theirs,
        0.5,
        &format!("{ours:.0} and {theirs:.0} MiB"),
    );
}

/// Each node is a stored fixture, moved to a port that takes a connection and never speaks.
pub fn unreachable(subject: &Subject) {
    let world = World::start();
    for (provider, kind, port) in
        [("talos", "talos_machine_config", 50000), ("k3s", "k3s_agent", 2222)]
    {
        let project = subject.project(&world, &format!("provider \"{provider}\" {{}}"));
        let fixture =
            fs::read(in_checkout(&format!("tests/release/states/{kind}.v0.json"))).unwrap();
        let fixture: Value = serde_json::from_slice(&fixture).unwrap();
        let addresses: Vec<_> = (11..=20).map(|host| world.lab().address(host)).collect();
        let _silent: Vec<_> =
            addresses.iter().map(|it| TcpListener::bind((*it, port)).unwrap()).collect();
        let instance = |(index, address)| {
            let mut instance = fixture.clone();
            instance["index_key"] = json!(index);
            let attributes = &mut instance["attributes"];
            match provider {
                "k3s" => {
                    attributes["ssh"] = json!({"host": address, "port": port, "password": "unused"})
                }
                _ => {
                    (
                        attributes["node"],
                        attributes["endpoint"],
                        attributes["control_plane_nodes"],
                    ) = (json!(address), json!(null), json!(addresses[..3]))
                }
            }
            instance
        };
        let resource = json!({
            "mode": "managed", "type": kind, "name": "a",
            "provider": format!("provider[\"registry.terraform.io/slipway/{provider}\"]"),
            "instances": addresses.iter().enumerate().map(instance).collect::<Value>(),
        });
        let state = json!({"version": 4, "terraform_version": "1.11.0", "serial": 1, "lineage": "a", "resources": [resource]});
        fs::write(project.path("terraform.tfstate"), state.to_string()).unwrap();
        let time = seconds(|| project.run(&["plan"]).ok().says("not answer").says("10 to destroy"));
        report(
            &format!("Seconds to plan 10 silent {provider} nodes"),
            time,
            10.0,
            "all 10 are still in the state",
        );
    }
}
