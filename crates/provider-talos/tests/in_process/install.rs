//! `talos_machine_config`, up to the point where etcd would run.

use slipway_lab_talos::Hardware;

use crate::site::{STATIC_ADDRESS, Site};

/// Hosts 11 to 19 are control planes, named `n11` and so on. `# more` takes further arguments.
pub const NODES: &str = r#"
    locals { control_planes = [for host in local.hosts : "NET.${host}" if tonumber(host) < 20] }

    resource "talos_machine_secrets" "this" {}

    resource "talos_machine_config" "node" {
      for_each            = local.hosts
      cluster_name        = "lab"
      cluster_endpoint    = "https://NET.10:6443"
      machine_secrets     = talos_machine_secrets.this.machine_secrets
      control_plane_nodes = local.control_planes
      machine_type        = tonumber(each.key) < 20 ? "controlplane" : "worker"
      node                = "NET.${each.key}"
      hostname            = "n${each.key}"
      install_disk        = "/dev/sda"
      install_image       = "ghcr.io/siderolabs/installer:v1.12.6"
      kubernetes_version  = "v1.33.4"
      timeouts            = { create = "150s", update = "150s", delete = "150s" }
      # more
    }"#;

#[test]
fn what_cannot_work_is_one_error_before_any_machine_is_touched() {
    let site = Site::with_machines(NODES, &[11]);
    let patch = |yaml: &str| format!("config_patches = [\"\", {yaml:?}]");
    let cases = [
        (
            patch("cluster: {network: {podSubnets: [10.244.0.0/33]}}"),
            "podSubnets[0]: expected a subnet",
        ),
        (patch("cluster: {network: {podSubnets: [10.96.0.0/16]}}"), "overlap"),
        (patch("machine:\n  instal: {}"), "config_patches[1]"),
        (
            patch("machine:\n  instal: {}"),
            "line 2: machine.instal: unknown key; did you mean `install`?",
        ),
        (patch("machine: {network: {hostname: other}}"), "hostname"),
        (patch("@missing.yaml"), "missing.yaml"),
        ("talos_version = \"v1.99\"".into(), "1.99"),
        ("restore_snapshot = \"${path.module}/main.tf\"".into(), "not a complete etcd snapshot"),
        ("endpoint = \"a b\"".into(), "a b"),
    ];
    for (argument, phrase) in cases {
        site.add(&argument);
        site.try_apply().fails_with(phrase);
        site.edit(&argument, "");
    }
    site.edit("v1.33.4", "v1.29.0");
    site.try_apply().fails_with("1.29");
    site.edit("v1.29.0", "v1.33.4");
    site.edit("= local.control_planes", "= [\"NET.12\"]");
    site.try_apply().fails_with("must be listed");
    assert_eq!(site.addresses(), [""; 0]);
    assert_eq!(site.calls("ApplyConfiguration"), 0);
}

#[test]
fn a_blank_control_plane_does_not_pass_for_the_worker_that_it_is_to_forward_to() {
    let site = Site::declaring(&NODES.replace("150s", "10s"), &[11, 21]);
    site.add_machine(site.hardware(11));
    site.add(&format!("endpoint = \"NET.11\"\n{STATIC_ADDRESS}"));
    site.edit("for_each            = local.hosts", "for_each = toset([\"21\"])");
    site.try_apply();
    assert_eq!(site.calls("ApplyConfiguration"), 0);
    assert!(site.calls("List") > 0, "it never looked at the endpoint");
}

#[test]
fn a_node_that_is_declared_at_its_lease_is_told_where_it_has_moved() {
    let site = Site::declaring(NODES, &[11]);
    site.add_machine(Hardware { leased: true, ..site.hardware(11) });
    site.add(&STATIC_ADDRESS.replace("NET.$", "NET.1$"));
    site.try_apply().fails_with(&format!("has moved it to {}", site.address(111)));
}

#[test]
fn a_wait_for_a_node_without_a_time_server_names_that() {
    let site = Site::with_machines(&NODES.replace("150s", "20s"), &[11]);
    site.fleet.set_time_server_reachable(site.address(11), false);
    site.try_apply().fails_with("time is not synced");
}

#[test]
fn a_missing_image_of_etcd_ends_the_wait_with_the_error_of_its_pull() {
    let site = Site::with_machines(NODES, &[11, 12, 13]);
    site.fleet.remove_image("etcd");
    let failed = site.try_apply().fails().says("etcd is Failed");
    failed.says("failed to pull image").never_says("gave up");
    assert_eq!(site.calls("Bootstrap"), 1);
}

#[test]
fn a_host_name_suits_the_contract_on_either_generation_of_the_api() {
    for (release, contract, form) in
        [("v1.11.5", "v1.11", "hostname: n11"), ("v1.13.9", "v1.13", "kind: HostnameConfig")]
    {
        let site = Site::declaring(&NODES.replace("v1.12.6", release), &[11]);
        site.add_machine(Hardware { iso: release.parse().ok(), ..site.hardware(11) });
        site.add(&format!("talos_version = \"{contract}\""));
        site.add(r#"config_patches = [jsonencode([{ op = "add", path = "/machine/sysctls", value = { "vm.swappiness" = "7" } }])]"#);
        // The install is all that matters here.
        site.fleet.remove_image("etcd");
        site.try_apply().fails_with("etcd is Failed");
        let config = site.config_of(11);
        assert!(config.contains(form) && config.contains("vm.swappiness"), "{release}");
        assert_eq!(config.contains("HostnameConfig"), contract == "v1.13");
    }
}

#[test]
fn a_machine_id_that_is_another_uuid_stops_the_install_unless_it_is_not_to_be_verified() {
    let site = Site::with_machines(NODES, &[11]);
    // The install is all that matters here.
    site.fleet.remove_image("etcd");
    site.add("machine_id = \"00112233-4455-6677-8899-aabbccddeeff\"");
    site.try_apply().fails_with("set `verify_machine_id = false`");
    assert_eq!(site.calls("ApplyConfiguration"), 0);
    site.add("verify_machine_id = false");
    site.try_apply().fails_with("etcd is Failed");
    assert!(site.config_of(11).contains("n11"));
}
