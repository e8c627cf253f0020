//! A cluster that an earlier release made keeps its machines with this one.

use std::fs;

use serde_json::{Value, json};

use crate::distribution::Distribution::{self, K3s, Talos};
use crate::site::Site;
use crate::support::{Cli, Ran, in_checkout};

/// It uses each setting that goes into a mark's digests, and the lab can build it.
fn configured() -> Site {
    let site = Site::planned(Talos, Cli::Tofu, 1, Some(1));
    site.set("cluster.deletion_protection", false);
    site.set("cluster.proxmox", json!({ "tags": ["prod"], "cpu_type": "host" }));
    site.set("cluster.network.dns_servers", json!(["NET.53"]));
    site.set("cluster.talos.config_patches", json!(["machine: {sysctls: {vm.swappiness: '1'}}"]));
    site.set("pool.machine", json!({ "extra_disks": { "data": { "size": 10, "keep": true } } }));
    let cards = json!([{ "bridge": "vmbr0", "vlan_id": 20, "mtu": 1400 }]);
    site.set("pool.proxmox", json!({ "uefi": true, "extra_cards": cards }));
    site.set("pool.talos", json!({ "extensions": ["siderolabs/iscsi-tools"] }));
    site.set("pool.labels", json!({ "tier": "general" }));
    site.set("pool.taints", json!(["slow:PreferNoSchedule"]));
    site
}

/// Makes these fixtures the site's state, and returns the attributes of its cluster and its pool.
fn open(site: &mut Site, fixture: &str) -> [Value; 2] {
    let resource = |(kind, name): (&str, &str)| {
        let file = fs::read(in_checkout(&format!("tests/release/states/{kind}.{fixture}.json")));
        let instance: Value = serde_json::from_slice(&file.unwrap()).unwrap();
        let provider = r#"provider["registry.opentofu.org/slipway/slipway"]"#;
        json!({ "mode": "managed", "type": kind, "name": name, "provider": provider, "instances": [instance] })
    };
    let resources = [("slipway_cluster", "lab"), ("slipway_node_pool", "general")].map(resource);
    let state = json!({ "version": 4, "terraform_version": "1.11.0", "serial": 1, "lineage": "stored", "resources": resources });
    site.put("terraform.tfstate", &state.to_string());
    // Its VMs are not in this lab. The plan rests on the marks that the state has seen.
    site.project.set_env("TF_CLI_ARGS_plan", "-refresh=false");
    resources.map(|it| it["instances"][0]["attributes"].clone())
}

/// Plans with the arguments that the fixtures have.
fn plan_of(on: Distribution, fixture: &str) -> Ran {
    let mut site = Site::planned(on, Cli::Tofu, 1, Some(1));
    let outputs = "id status nodes handle imported kubeconfig talosconfig ssh_private_key \
        ca_certificate client_certificate client_key cluster";
    for (owner, attributes) in ["cluster", "pool"].into_iter().zip(open(&mut site, fixture)) {
        let attributes = attributes.as_object().unwrap().clone().into_iter();
        let arguments = attributes.filter(|(name, _)| !outputs.split(' ').any(|it| it == name));
        arguments.for_each(|(name, value)| site.set(&format!("{owner}.{name}"), value));
    }
    site.plan().ran
}

#[test]
#[ignore = "needs root"]
fn nor_does_that_of_k3s_whether_made_or_imported() {
    for fixture in ["v0-k3s", "v0-k3s-imported"] {
        plan_of(K3s, fixture).says("0 to destroy").never_says("The steps for");
    }
}

#[test]
fn that_of_imported_talos_nodes_replaces_none() {
    plan_of(Talos, "v0-imported").says("0 to destroy").never_says("Create ").never_says(" 2. ");
}

#[test]
fn its_stored_state_plans_no_change_of_a_machine() {
    let mut site = configured();
    if std::env::var_os("SLIPWAY_RECORD_STATES").is_some() {
        return drop(site.apply());
    }
    let resources = open(&mut site, "v0");
    for name in ["addresses", "gateway", "vip", "dns_servers"] {
        let stored = &resources[0]["network"][name];
        site.set(&format!("cluster.network.{name}"), stored.clone());
    }

    // Each lab's Image Factory has another address, and that is in the nodes' configs.
    let only_step = |node| {
        format!(
            "1. Update {node}: its config or image, with a drain and a reboot if that needs one."
        )
    };
    site.plan()
        .ran
        .says(&only_step("lab-cp-1"))
        .says(&only_step("lab-general-1"))
        .never_says(" 2. ");
    site.set("pool.proxmox.uefi", false);
    site.plan().ran.says("Create lab-general-2");
}
