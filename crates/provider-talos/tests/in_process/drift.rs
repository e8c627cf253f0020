//! What `talos_machine_configuration_apply` undoes, what it leaves, and the text that it stores.

use crate::siderolabs::{NODES, install};
use crate::site::Site;

const APPLY: &str = "talos_machine_configuration_apply.this[\"11\"]";
const LABEL: &str = "config_patches = [\"machine: {nodeLabels: {phase: two}}\"]";
const SYSCTL: &str = "config_patches = [\"machine: {sysctls: {a.b: c}}\"]";
const UPGRADE: [&str; 2] = ["v1.33.4", "v1.34.3"];

/// With the input in the state, and with a write-only one.
fn both_forms() -> [String; 2] {
    [NODES.into(), NODES.replace("_input =", "_input_wo =")]
}

fn installed(hcl: &str) -> Site {
    let site = Site::with_machines(hcl, &[11]);
    install(&site);
    site
}

/// A copy of the project stands in for talosctl.
fn edit_by_hand(site: &Site, [old, new]: [&str; 2]) {
    let copy = site.other_project();
    copy.put("terraform.tfstate", &site.read("terraform.tfstate"));
    copy.edit(old, new);
    copy.try_apply().ok();
}

#[test]
fn an_upgrade_by_hand_stays_and_no_change_takes_it_back() {
    for (hcl, is_switched) in both_forms().iter().flat_map(|it| [(it, false), (it, true)]) {
        let site = installed(hcl);
        edit_by_hand(&site, UPGRADE);
        if is_switched {
            site.forget_private_state();
        }
        let upgraded = site.config_of(11);
        site.apply().says("0 changed").says("Set `kubernetes_version` to v1.34.3");
        site.add(LABEL);
        site.try_apply().fails_with("Going from v1.34.3 to v1.33.4 is a downgrade");
        assert_eq!(site.config_of(11), upgraded);

        site.edit(UPGRADE[0], UPGRADE[1]);
        site.apply().never_says("downgrade");
        assert!(site.config_of(11).contains("phase: two"));
    }
}

#[test]
fn an_upgrade_of_one_part_of_kubernetes_stays_too() {
    let site = installed(NODES);
    let patch = "config_patches = [\"cluster: {apiServer: {image: registry.k8s.io/kube-apiserver:v1.34.3}}\"]";
    edit_by_hand(&site, ["# more", patch]);
    site.assert_settled().says("The node has Kubernetes v1.34.3");
    site.add(LABEL);
    site.run(&["plan"]).fails_with("of cluster.apiServer.image");
}

#[test]
fn a_newer_installer_stays() {
    let site = installed(NODES);
    edit_by_hand(&site, ["installer:v1.12.6", "installer:v1.12.7"]);
    site.assert_settled().says("the installer of Talos v1.12.7");
}

#[test]
fn a_kubernetes_that_never_ran_can_be_taken_back() {
    let site = installed(NODES);
    site.edit("v1.33.4", "v1.33.99");
    site.apply();
    site.edit("v1.33.99", "v1.33.4");
    site.apply();
    assert!(!site.config_of(11).contains("v1.33.99"));
}

#[test]
fn an_edit_from_before_the_switch_stays_and_a_later_one_is_undone() {
    for hcl in both_forms() {
        let site = installed(&hcl);
        let own = site.config_of(11);
        edit_by_hand(&site, ["# more", LABEL]);
        site.forget_private_state();
        site.apply().says("0 changed").says("The next change overwrites machine.nodeLabels");

        edit_by_hand(&site, ["# more", SYSCTL]);
        site.apply().says("machine.sysctls").says("1 changed");
        assert_eq!(site.config_of(11), own);
    }
}

#[test]
fn such_an_edit_stays_even_if_the_first_update_never_asked_the_node() {
    let site = installed(NODES);
    edit_by_hand(&site, ["# more", LABEL]);
    site.forget_private_state();
    site.add("timeouts = { update = \"5m\" }");
    site.run(&["apply", "-auto-approve", "-refresh=false"]).ok().says("1 changed");
    site.assert_settled().says("The next change overwrites machine.nodeLabels");
}

#[test]
fn ignore_drift_sends_only_what_changes_here() {
    for hcl in both_forms() {
        let site = installed(&hcl.replace("# more", "ignore_drift = true\n# more"));
        edit_by_hand(&site, ["# more", SYSCTL]);
        site.apply().says("0 changed");
        site.add(LABEL);
        site.apply().says("machine.sysctls");
        assert!(site.config_of(11).contains("phase: two"));

        edit_by_hand(&site, [LABEL, SYSCTL]);
        site.edit("ignore_drift = true", "");
        site.apply();
        assert!(site.config_of(11).contains("phase: two"));
    }
}

/// Another resource for the same node, which comes after the first.
fn add_second(site: &Site, arguments: &str) {
    let hcl = format!(
        r#"resource "talos_machine_configuration_apply" "second" {{
          client_configuration        = talos_machine_secrets.this.client_configuration
          machine_configuration_input = data.talos_machine_configuration.this["11"].machine_configuration
          node                        = "NET.11"
          depends_on                  = [talos_machine_configuration_apply.this]
          {arguments}
        }}"#
    );
    site.put("second.tf", &hcl);
    site.try_apply().ok();
}

#[test]
fn two_resources_for_one_node_never_undo_each_other() {
    let site = installed(NODES);
    add_second(&site, LABEL);
    site.try_apply().fails_with("Two resources configure node").says("ignore_drift");
    site.forget_private_state();
    site.apply().says("0 changed").says("a second resource for the node");
    assert!(site.config_of(11).contains("phase: two"));
}

#[test]
fn a_new_resource_asks_the_node_whether_its_config_needs_a_reboot() {
    let mode = "apply_mode = \"staged_if_needing_reboot\"";
    let site = installed(&NODES.replace("# more", mode));
    assert_eq!(site.state(APPLY)["resolved_apply_mode"], "auto");
    let boots = site.fleet.nodes()[0].boots();
    add_second(&site, &format!("{mode}\nconfig_patches = [\"machine: {{env: {{A: b}}}}\"]"));
    let second = site.state("talos_machine_configuration_apply.second");
    assert_eq!(second["resolved_apply_mode"], "staged");
    assert_eq!(site.fleet.nodes()[0].boots(), boots);
}

#[test]
fn the_stored_text_has_the_layout_of_the_last_patch_and_a_new_layout_is_not_sent() {
    let json = r#"config_patches = [jsonencode([{ op = "add", path = "/machine/sysctls", value = { "a.b" = "c" } }])]"#;
    let site = installed(&NODES.replace("# more", &format!("apply_mode = \"reboot\"\n{json}")));
    let stored = || site.state(APPLY)["machine_configuration"].as_str().unwrap().to_owned();
    assert!(stored().starts_with("cluster:\n  aggregatorCA:\n"));

    let sent = site.calls("ApplyConfiguration");
    site.edit(json, SYSCTL);
    site.apply();
    assert!(stored().starts_with("version: v1alpha1\n"));
    assert_eq!(site.calls("ApplyConfiguration"), sent);
}
