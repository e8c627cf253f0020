//! The schema that release 0.11.0 printed, and a state that it wrote.

use std::fs;
use std::net::TcpStream;

use regex_lite::Regex;
use serde_json::Value;
use slipway_lab::talos::{Disk, Hardware, Mode};

use crate::schemas::{assert_differences, ours, recorded};
use crate::support::upstream::SIDEROLABS;
use crate::support::{Cli, World, conformance_dir, until};

/// The recording has this in place of each secret.
const REDACTED: &str = "PLACEHOLDER";

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn every_argument_is_there_and_only_secrets_are_marked_more() {
    let expected = [
        "data.talos_machine_configuration.config_patches: sensitive",
        "ephemeral.talos_machine_configuration.config_patches: sensitive",
        "talos_machine_configuration_apply.config_patches: sensitive",
        "talos_machine_configuration_apply.machine_configuration_input_wo: sensitive",
    ];
    assert_differences(&recorded("siderolabs-talos-0.11.0"), &ours(SIDEROLABS), 20, &expected);
}

/// Gives each redacted value the one that `own` has in its place.
fn restore_secrets(recorded: &mut Value, own: &Value) {
    match recorded {
        Value::String(text) if text.starts_with(REDACTED) => *recorded = own.clone(),
        Value::Object(map) => map.iter_mut().for_each(|(key, it)| restore_secrets(it, &own[key])),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, it)| restore_secrets(it, &own[at]));
        }
        _ => {}
    }
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn its_state_plans_no_change() {
    let folder = conformance_dir().join("data/peers/states/siderolabs-0.11.0-cluster");
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let world = World::start();
    let machines = [11, 15].map(|host| {
        let disks = vec![Disk::new("vda", 10 << 30)];
        let hardware = Hardware { disks, ..Hardware::new(world.lab().address(host)) };
        world.wait(world.lab().talos().add(hardware)).unwrap()
    });
    let mut project = world.project(Cli::Tofu, &[read("main.tf"), read("nodes.tf")].concat());
    let factory = world.lab().factory().url();
    project.set_env("TF_VAR_net", world.lab().address(0).to_string().strip_suffix(".0").unwrap());
    project.set_env("TF_VAR_base", "10");
    project.set_env("TF_VAR_factory", &factory);

    // The same nodes, for their secrets. No plan asks etcd, so none is started.
    project.put("override.tf", "resource \"talos_machine_bootstrap\" \"this\" { count = 0 }");
    project.try_apply().ok();
    fs::remove_file(project.path("override.tf")).unwrap();
    machines.iter().for_each(|machine| world.wait(machine.wait_for(Mode::Configured)));
    // A worker's API starts only once a control plane has signed its certificate.
    let answers = || TcpStream::connect((world.lab().address(15), 50000)).is_ok();
    world.wait(until("the worker's API", answers));
    let own = project.state_file();

    let text =
        read("state.json").replace("siderolabs/talos", "registry.opentofu.org/slipway/talos");
    let host = factory.trim_start_matches("http://").trim_end_matches('/');
    let text = text.replace("127.77.0.", "NET.");
    let text = Regex::new(r"NET\.1:\d+").unwrap().replace_all(&text, host);
    let mut state: Value = serde_json::from_str(&text).unwrap();
    restore_secrets(&mut state["outputs"], &own["outputs"]);
    // The factory has had releases since.
    state["outputs"]["newest"] = own["outputs"]["newest"].clone();
    for resource in state["resources"].as_array_mut().unwrap() {
        let kind = match resource["type"].as_str().unwrap() {
            "talos_machine_bootstrap" => "talos_cluster_kubeconfig",
            other => other,
        };
        let twin = own["resources"].as_array().unwrap().iter().find(|it| it["type"] == kind);
        restore_secrets(resource, twin.unwrap());
    }
    project.put("terraform.tfstate", &state.to_string());
    assert_eq!(project.addresses().len(), 6);
    project.assert_settled().never_says("Warning");
}
