//! Changes of a worker that need no cluster.

use std::time::Duration;

use slipway_lab_talos::Mode;

use crate::site::Site;
use crate::{install, siderolabs};

const TAINT: &str = "machine: {nodeTaints: {gpu: 'true:NoExecute'}}";
const MARKS_MAY_CHANGE: &str = "the labels or taints of node";

/// Host 21, installed by `talos_machine_configuration_apply` with this patch. Its API needs host 11.
fn worker(patch: &str) -> Site {
    let site = Site::with_machines(siderolabs::NODES, &[11, 21]);
    site.add(&format!("config_patches = each.key == \"11\" ? null : [{patch:?}]"));
    let ran = site.try_apply().ok();
    if patch == TAINT {
        ran.says("The worker's labels and taints were not set");
    }
    site.clock.wait(async {
        site.fleet.node(site.address(21)).unwrap().wait_for(Mode::Configured).await;
        tokio::time::sleep(Duration::from_secs(20)).await;
    });
    site
}

#[test]
fn a_plan_that_sends_a_config_warns_of_a_taint_that_is_not_part_of_the_edit() {
    let site = worker(TAINT);
    site.run(&["plan"]).ok().never_says(MARKS_MAY_CHANGE);
    site.edit("machine: {nodeTaints", "machine: {sysctls: {vm.swappiness: '7'}, nodeTaints");
    site.run(&["plan"]).ok().says(MARKS_MAY_CHANGE).says("NoExecute evicts");

    site.put("late.tf", "resource \"terraform_data\" \"late\" { input = 7 }");
    site.edit("'7'", "'${terraform_data.late.output}'");
    site.run(&["plan"]).ok().says(MARKS_MAY_CHANGE);
}

#[test]
fn the_plan_that_takes_over_a_worker_warns_of_its_taints() {
    let site = worker(TAINT);
    let nodes = install::NODES.replace("# more", &format!("config_patches = [{TAINT:?}]"));
    let moved = "moved {
          from = talos_machine_configuration_apply.this
          to   = talos_machine_config.node
        }";
    site.write(&format!("locals {{ hosts = toset([\"11\", \"21\"]) }}\n{nodes}\n{moved}"));
    site.run(&["plan"]).ok().says(MARKS_MAY_CHANGE);

    site.put("late.tf", "resource \"terraform_data\" \"late\" { input = \"\" }");
    for unknown in ["installer:v1.12.6", "n${each.key}"] {
        site.edit(unknown, &format!("{unknown}${{terraform_data.late.output}}"));
        site.run(&["plan"]).ok().says(MARKS_MAY_CHANGE);
    }
}

#[test]
fn a_pull_that_fails_leaves_the_node_its_former_registries() {
    let site = worker("machine: {sysctls: {vm.swappiness: '7'}}");
    let before = site.config_of(21);
    site.fleet.remove_image("r.example");
    let mirror = "registries: {mirrors: {ghcr.io: {endpoints: ['https://typo.example']}}}";
    site.edit(
        "sysctls",
        &format!("{mirror}, kubelet: {{image: 'r.example/kubelet:v1.33.4'}}, sysctls"),
    );
    site.try_apply().fails().says("cannot pull r.example").says("apply that part first");
    assert!(site.config_of(21) == before, "it has kept the mirror");
}
