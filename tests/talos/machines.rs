//! Which resource has which machine, and workers that leave their change to another.

use slipway_lab::talos::{Hardware, Mode};

use crate::cluster::{Cluster, NEEDS_REBOOT, NODES, patch_of, resource};
use crate::story::step;
use crate::support::Cli;

const OWN_ADDRESS: &str = "node                = \"NET.${each.key}\"";

#[test]
fn a_machine_belongs_to_one_resource() {
    let cluster = Cluster::planned(Cli::Terraform, NODES, &[11, 21]).bootstrapped();
    step(&cluster, a_second_node_at_an_address_is_refused);
    step(&cluster, create_before_destroy_wipes_nothing);
    step(&cluster, a_renamed_resource_leaves_its_node_joined);
    step(&cluster, a_machine_with_another_uuid_gets_no_config);
    step(&cluster, a_plan_that_is_abandoned_leaves_a_saved_one_as_it_was);
    step(&cluster, a_worker_that_is_deferred_is_renamed_all_the_same);
}

fn a_second_node_at_an_address_is_refused(cluster: &Cluster) {
    let (config, shared) = (cluster.config_of(21), "node = \"NET.${min(each.key, 21)}\"");
    cluster.edit(OWN_ADDRESS, shared);
    cluster.put("terraform.tfvars", "hosts = [11, 21, 22]");
    cluster.try_apply().fails_with("Two nodes have one machine");
    let alone = format!("-target={}", resource(22));
    cluster.run(&["apply", "-auto-approve", &alone]).fails_with("is already node n21");
    cluster.edit(shared, OWN_ADDRESS);
    cluster.set_hosts(&[11, 21]);
    cluster.assert_settled();
    assert_eq!(cluster.config_of(21), config);
}

fn create_before_destroy_wipes_nothing(cluster: &Cluster) {
    let (lifecycle, boots) = ("lifecycle { create_before_destroy = true }", cluster.boots());
    cluster.add(lifecycle);
    let replace = format!("-replace={}", resource(21));
    cluster
        .run(&["apply", "-auto-approve", &replace])
        .ok()
        .says("has taken it over")
        .says("was not wiped");
    cluster.edit(lifecycle, "");
    cluster.apply();
    assert_eq!(cluster.boots(), boots);
}

fn a_renamed_resource_leaves_its_node_joined(cluster: &Cluster) {
    for (round, parallelism) in ["-parallelism=1", "-parallelism=10"].into_iter().enumerate() {
        let old = format!("talos_machine_config.old{round}");
        cluster.run(&["state", "mv", &resource(21), &old]).ok();
        cluster.run(&["apply", "-auto-approve", parallelism]).ok().says("1 added");
        cluster.assert_settled();
        assert_eq!(cluster.machine(21).mode(), Mode::Configured);
        assert_eq!(cluster.node_names(), ["n11", "n21"]);
    }
}

fn a_machine_with_another_uuid_gets_no_config(cluster: &Cluster) {
    let hardware = Hardware::new(cluster.world.lab().address(22));
    let (own, other) = (hardware.uuid.to_uppercase(), uuid::Uuid::new_v4().to_string());
    let machine = cluster.add_machine(hardware);
    cluster.set_hosts(&[11, 21, 22]);
    cluster.add(&format!("machine_id = each.key == \"22\" ? {other:?} : null"));
    cluster.try_apply().fails_with("it was sent no config");
    assert_eq!(machine.applied_config(), None);
    cluster.edit(&other, &own);
    cluster.apply();
}

fn a_plan_that_is_abandoned_leaves_a_saved_one_as_it_was(cluster: &Cluster) {
    let (worker, both) = (patch_of(&[21], NEEDS_REBOOT), patch_of(&[11, 21], NEEDS_REBOOT));
    cluster.add(&worker);
    cluster.plan();
    cluster.edit(&worker, &both);
    cluster.run(&["plan"]).ok();
    cluster.edit(&both, &worker);
    cluster.run(&["apply", "saved.plan"]).ok();
    assert!(cluster.config_of(21).contains("GRPC_GO"));
    cluster.assert_settled();
    cluster.edit(&worker, "");
}

/// Two slots are too few for both workers to wait in.
fn a_worker_that_is_deferred_is_renamed_all_the_same(cluster: &Cluster) {
    cluster.edit("\"n${each.key}\"", "each.key == \"11\" ? \"n11\" : \"w${each.key}\"");
    cluster.add(&patch_of(&[22], NEEDS_REBOOT));
    let apply =
        ["TF_LOG_PROVIDER=info", cluster.cli.program(), "apply", "-auto-approve", "-parallelism=2"];
    cluster.exec("env", &apply).ok().says("leaving its change to another worker");
    assert_eq!(cluster.node_names(), ["n11", "w21", "w22"]);
    cluster.assert_settled();
}
