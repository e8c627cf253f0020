//! The schema of release 3.4.0, and states that it wrote. tests/openstack has what needs a cloud.

use std::fs;

use serde_json::{Value, json};

use crate::schemas::{assert_differences, ours, recorded};
use crate::support::upstream::{OPENSTACK, Side};
use crate::support::web::Web;
use crate::support::{Cli, Project, World, conformance_dir};

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn every_argument_is_declared_as_in_the_official_provider() {
    let expected = [
        // Secrets. Nothing can refer to a provider's settings, so no HCL notices.
        "provider.application_credential_secret: sensitive",
        "provider.key: sensitive",
        "provider.token: sensitive",
        // A list of at most one block for a set of at most one, which are written and stored alike.
        "openstack_compute_instance_v2.vendor_options: type",
        "openstack_compute_volume_attach_v2.vendor_options: type",
        "openstack_networking_router_v2.vendor_options: type",
    ];
    assert_differences(&recorded("openstack-3.4.0"), &ours(OPENSTACK), 20, &expected);
}

fn without_data_blocks(hcl: &str) -> String {
    let mut is_inside = false;
    let is_kept = |line: &&str| {
        let is_data = is_inside || line.starts_with("data ");
        is_inside = is_data && (line.starts_with(' ') || !line.ends_with('}'));
        !is_data
    };
    hcl.lines().filter(is_kept).map(|line| format!("{line}\n")).collect()
}

/// A recorded stack whose cloud is gone, so its data sources give what they gave then.
fn switched(world: &World, cli: Cli, name: &str, keystone: &Web) -> Project {
    let folder = conformance_dir().join(format!("data/peers/states/openstack-3.4.0-{name}"));
    let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "tf"));
    let hcl: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
    let hcl = without_data_blocks(&hcl).replace("data.openstack_", "local.data.openstack_");

    let state = fs::read_to_string(folder.join("state.json")).unwrap();
    let [from, to] = [Side::Upstream, Side::Slipway].map(|side| OPENSTACK.source(side));
    let mut state: Value = serde_json::from_str(&state.replace(&from, &to)).unwrap();
    let mut data = json!({});
    state["resources"].as_array_mut().unwrap().retain(|it| {
        let [kind, name] = ["type", "name"].map(|key| it[key].as_str().unwrap());
        if it["mode"] == "data" {
            data[kind][name] = it["instances"][0]["attributes"].clone();
        }
        it["mode"] != "data"
    });

    let mut project = world.project(cli, &hcl);
    project.put("data.tf.json", &json!({"locals": {"data": data}}).to_string());
    project.put("terraform.tfstate", &state.to_string());
    project.set_env("OS_AUTH_URL", &keystone.origin);
    project.set_env("OS_TOKEN", "token");
    project.set_env("TF_CLI_ARGS_plan", "-refresh=false");
    project
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn its_states_plan_no_change_and_an_edit_replaces_nothing() {
    let (world, keystone) = (World::start(), Web::start());
    let mut edges = switched(&world, Cli::Terraform, "edges", &keystone);
    assert_eq!(edges.plan().changes(), [""; 0]);
    edges.set_env("TF_VAR_v", "2");
    assert_eq!(edges.plan().changes(), [""; 0]);

    let mut stack = switched(&world, Cli::Tofu, "stack", &keystone);
    assert_eq!(stack.plan().changes(), [""; 0]);
    stack.set_env("TF_VAR_stage", "two");
    let plan = stack.plan();
    let changes = plan.changes();
    assert!(
        changes.len() == 10 && changes.iter().all(|it| it.ends_with(": update")),
        "{changes:?}"
    );
    let keys = |address: &str, map: &str| -> Vec<_> {
        let mut all = plan.json["resource_changes"].as_array().unwrap().iter();
        let after = &all.find(|it| it["address"] == address).unwrap()["change"]["after"];
        after[map].as_object().unwrap().keys().cloned().collect()
    };
    assert_eq!(keys("openstack_blockstorage_volume_v3.data", "metadata"), ["role"]);
    let properties = ["hw_disk_bus", "os_hash_algo", "os_hash_value", "stores"];
    assert_eq!(keys("openstack_images_image_v2.own", "properties"), properties);
}
