//! The real talosctl and kubectl against the nodes, with configs from `talosctl gen config`.

mod access;
mod apply;
mod bench;
mod bootstrap;
mod conformance;
mod endpoint;
mod etcd;
mod maintenance;
mod network;
mod recovery;
mod resources;
mod soak;
mod together;
mod upgrade;
mod workloads;

use together::together;

#[allow(dead_code, clippy::enum_variant_names)]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/talos.rs"));
}

#[test]
fn machines_answer_as_talos_does() {
    together![
        access::a_configured_node_wants_a_client_certificate_with_the_right_role,
        access::a_worker_answers_only_once_a_control_plane_vouches_for_it,
        apply::reboots_only_for_what_is_read_at_boot,
        apply::a_config_that_is_tried_rolls_back,
        apply::a_reset_wipes_what_it_is_told_to,
        maintenance::serves_only_what_talos_1_12_serves_there,
        maintenance::refuses_bad_configs_and_stays_as_it_is,
        maintenance::a_missing_install_disk_is_accepted_and_then_loses_the_config,
        maintenance::on_metal_a_selector_is_checked_when_it_is_applied,
        maintenance::a_disk_image_takes_a_config_without_a_reboot,
        maintenance::a_config_from_the_platform_needs_no_apply,
        maintenance::a_slow_machine_keeps_its_port_closed,
        maintenance::a_lab_that_is_slowed_down_takes_longer_to_boot,
        maintenance::a_machine_outside_the_subnet_is_refused,
        resources::addresses_and_disks_are_listed_in_maintenance_mode,
        resources::members_manifests_and_versions_follow_the_config,
        upgrade::an_upgrade_reboots_into_the_installers_release,
        upgrade::from_1_13_the_usual_server_answers_in_maintenance_mode,
    ];
}

#[test]
fn etcd_and_kubernetes_run_as_on_talos() {
    together![
        bootstrap::each_bootstrap_cancels_the_pull_and_starts_etcd_again,
        bootstrap::a_missing_image_fails_etcd_until_the_next_bootstrap,
        bootstrap::nothing_starts_until_the_time_is_in_sync,
        bootstrap::an_upload_during_a_restore_crashes_the_machine,
        bootstrap::a_power_cut_as_the_port_closes_undoes_a_reset,
        etcd::a_second_fresh_node_bootstraps_a_second_cluster,
        etcd::a_key_that_is_not_the_cas_fails_the_service,
        network::a_lease_gives_way_to_a_static_address_and_etcd_follows,
        network::a_name_works_once_it_is_in_the_certificate,
        network::a_container_installs_nothing_and_only_stops,
        recovery::a_snapshot_without_its_hash_needs_the_check_skipped,
        workloads::a_drain_ends_unless_a_budget_blocks_it,
    ];
}

#[test]
fn an_endpoint_answers_only_while_it_is_claimed() {
    together![
        endpoint::a_vip_serves_the_talos_api_on_one_control_plane_with_a_healthy_etcd,
        endpoint::an_unclaimed_endpoint_is_silent_until_kube_vip_or_a_vip_claims_it,
    ];
}
