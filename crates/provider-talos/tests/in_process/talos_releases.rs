//! What differs between releases of Talos, on nodes that nothing bootstraps.

use slipway_lab_talos::{Hardware, Mode, Node};

use crate::siderolabs::{NODES, install};
use crate::site::Site;

const FILE: &str = "machine: {files: [{path: /var/a, content: b, op: create, permissions: 420}]}";

/// A control plane that is to run Talos 1.`minor`, with that contract and a Kubernetes that suits it.
fn machine_of(minor: u32) -> (Site, Node) {
    let release = format!("v1.{minor}.0");
    let hcl = NODES
        .replace("\"v1.11\"", &format!("\"v1.{minor}\""))
        .replace("v1.33.4", &format!("v1.{}.0", minor + 20))
        .replace("ghcr.io/siderolabs/installer:v1.12.6", &format!("registry.invalid/os:{release}"))
        .replace("network = { hostname = \"n${each.key}\" }", "");
    let site = Site::declaring(&hcl, &[11]);
    if minor >= 14 {
        site.edit("machine = {", r#"apiVersion = "v1alpha1", kind = "UnattendedInstallConfig""#);
        let disk = r#"provisioning = { diskSelector = { match = "disk.size > 1u * GiB" } }"#;
        site.edit("install = {", &format!("{disk}\ninstaller = {{"));
        site.edit("} })]", "})]");
    }
    let machine = site.add_machine(Hardware { iso: release.parse().ok(), ..site.hardware(11) });
    (site, machine)
}

fn patch(yaml: &str) -> String {
    format!("config_patches = [{yaml:?}]")
}

#[test]
fn a_node_refuses_the_kinds_and_fields_of_a_later_release() {
    let (site, machine) = machine_of(10);
    for (yaml, refusal) in [
        ("{apiVersion: v1alpha1, kind: HostnameConfig, hostname: a}", "not registered"),
        ("machine: {install: {grubUseUKICmdline: true}}", "unknown keys found"),
    ] {
        site.add(&patch(yaml));
        site.try_apply().fails_with(refusal);
        site.edit(&patch(yaml), "");
    }
    assert_eq!(machine.mode(), Mode::Maintenance);
}

#[test]
fn releases_that_list_no_disks_as_resources_are_installed() {
    for minor in [6, 7] {
        let (site, machine) = machine_of(minor);
        site.add(&patch("machine: {install: {disk: /dev/vdz}}"));
        site.try_apply().fails_with("no disk /dev/vdz to install on").says("disks: [/dev/sda]");
        site.edit("/dev/vdz", "/dev/sda");
        site.put(
            "disks.tf",
            r#"data "talos_machine_disks" "this" {
              client_configuration = talos_machine_secrets.this.client_configuration
              node                 = "NET.11"
            }
            output "size" { value = data.talos_machine_disks.this.disks[0].size }"#,
        );
        install(&site);
        assert_eq!(site.output("size"), machine.hardware().disks[0].bytes);
    }
}

#[test]
fn a_staged_config_is_found_on_a_release_that_does_not_list_it() {
    let (site, machine) = machine_of(9);
    install(&site);
    let boots = machine.boots();
    site.add(&format!("apply_mode = \"staged\"\n{}", patch(FILE)));
    site.apply();
    site.assert_settled();
    assert!(!site.config_of(11).contains("/var/a") && machine.boots() == boots);
}

#[track_caller]
fn takes_a_reboot(minor: u32, yaml: &str) {
    let (site, machine) = machine_of(minor);
    install(&site);
    site.clock.wait(async {
        while machine.boots() < 2 || machine.mode() != Mode::Configured {
            machine.changed().await;
        }
    });
    site.add(&format!("apply_mode = \"no_reboot\"\n{}", patch(yaml)));
    site.run(&["plan"]).fails_with("needs a reboot for this change");
    site.edit("no_reboot", "auto");
    site.apply().says("plan reboots node");
    assert_eq!(machine.boots(), 3);

    let live = "machine: {sysctls: {vm.swappiness: '7'}}";
    site.edit(&format!("{yaml:?}"), &format!("{yaml:?}, {live:?}"));
    site.apply().says("without a reboot");
    assert_eq!(machine.boots(), 3);
}

#[test]
fn talos_1_14_is_rebooted_for_files_though_it_never_asks_for_that() {
    takes_a_reboot(14, FILE);
}

#[test]
fn a_node_is_rebooted_for_the_settings_of_etcd() {
    takes_a_reboot(12, "cluster: {etcd: {extraArgs: {election-timeout: '5000'}}}");
}

#[test]
fn a_node_is_rebooted_for_the_environment_of_its_services() {
    takes_a_reboot(13, "{apiVersion: v1alpha1, kind: EnvironmentConfig, variables: {A: b}}");
}
