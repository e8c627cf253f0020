//! What a user is told about a node.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::install;
use crate::siderolabs::{self, NODES};
use crate::site::Site;

fn installed(hcl: &str) -> Site {
    let site = Site::with_machines(hcl, &[11]);
    siderolabs::install(&site);
    site
}

fn sleep(site: &Site, seconds: u64) {
    site.clock.wait(async { tokio::time::sleep(Duration::from_secs(seconds)).await });
}

fn label(site: &Site) -> String {
    format!("n11 ({})", site.address(11))
}

#[test]
fn an_upgraded_node_gets_one_warning_that_names_it() {
    let site = installed(NODES);
    sleep(&site, 20);
    let moved = "moved {
          from = talos_machine_configuration_apply.this
          to   = talos_machine_config.node
        }";
    let nodes = install::NODES.replace("v1.12.6", "v1.12.7");
    site.write(&format!("locals {{ hosts = toset([\"11\"]) }}\n{nodes}\n{moved}"));
    let summary = format!("Applying this plan reboots node {} to upgrade Talos", label(&site));
    let plan = site.run(&["plan"]).ok().says(&summary).says("machine.install.image");
    let text = plan.never_says("without a reboot").text();
    assert_eq!(text.matches("Warning: Applying this plan").count(), 1, "{text}");
}

#[test]
fn a_refresh_explains_a_refused_connection() {
    let site = installed(NODES);
    site.clock.wait(site.fleet.remove(&site.fleet.nodes()[0])).unwrap();
    let plan = site.run(&["plan"]).ok().says(&format!("Node {}", label(&site)));
    let text =
        plan.says("nothing listens on that port").says("Wait a minute and plan again").text();
    assert_eq!(text.matches("usually means").count(), 1, "{text}");
}

#[test]
fn an_interrupted_wait_for_a_kubeconfig_says_what_it_last_saw() {
    let site = Site::with_machines(r#"resource "talos_machine_secrets" "this" {}"#, &[11]);
    site.apply();
    site.put(
        "kubeconfig.tf",
        r#"resource "talos_cluster_kubeconfig" "this" {
          client_configuration = talos_machine_secrets.this.client_configuration
          node                 = "NET.11"
        }"#,
    );
    let apply = site.start_apply();
    sleep(&site, 30);
    apply.interrupt();
    let failed = apply.finish().fails().says("interrupted while waiting for a kubeconfig");
    failed.says("last seen: the machine is in maintenance mode");
}

#[test]
fn a_reset_with_write_only_credentials_says_where_to_put_them() {
    let hcl = NODES.replace("client_configuration        =", "client_configuration_wo =");
    let site = installed(&hcl.replace("# more", "on_destroy = { reset = true }"));
    site.run(&["destroy", "-auto-approve"])
        .fails_with(&format!("No Talos API credentials for node {}", label(&site)))
        .says("in the `provider \"talos\"` block");
}

#[test]
fn a_patch_file_that_is_edited_after_the_plan_is_named_as_the_cause() {
    const EDITED: &str = "patch.yaml has changed since node";
    let site = Site::with_machines(NODES, &[11]);
    let write = |value: u8| {
        site.put("patch.yaml", &format!("machine: {{sysctls: {{vm.swappiness: '{value}'}}}}"));
    };
    write(1);
    site.add(&format!("config_patches = [\"@{}\"]", site.path("patch.yaml").display()));
    siderolabs::install(&site);
    let before = site.config_of(11);

    write(2);
    site.run(&["plan", "-out=saved.plan"]).ok().never_says(EDITED);
    write(3);
    site.run(&["apply", "saved.plan"]).fails().says(EDITED).says("Plan again");
    assert!(site.config_of(11) == before, "the edit was applied");

    site.run(&["plan", "-refresh=false"]).ok();
    site.apply().never_says(EDITED);
    assert!(site.config_of(11) != before, "the new plan was not applied");
}

#[test]
fn no_digest_of_a_patch_file_is_kept_beside_a_write_only_config() {
    let site = Site::with_machines(NODES, &[11]);
    site.put("patch.yaml", "machine: {sysctls: {vm.swappiness: '1'}}");
    site.add(&format!("config_patches = [\"@{}\"]", site.path("patch.yaml").display()));
    siderolabs::install(&site);
    let has_digest = || {
        let state = site.state_file();
        let decode = |text: &serde_json::Value| -> Option<serde_json::Value> {
            serde_json::from_slice(&STANDARD.decode(text.as_str()?).ok()?).ok()
        };
        let resources = state["resources"].as_array().unwrap().iter();
        resources
            .filter_map(|it| {
                decode(&decode(&it["instances"][0]["private"])?["slipway_patch_files"])
            })
            .any(|digests| digests.to_string().contains("patch.yaml"))
    };
    site.apply();
    assert!(has_digest());

    site.edit("machine_configuration_input =", "machine_configuration_input_wo =");
    for step in ["the change", "a later refresh"] {
        site.apply();
        assert!(!has_digest(), "after {step}");
    }
}
