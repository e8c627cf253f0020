//! Write-only arguments, which keep the secrets out of the state.

use super::{HEALTH, SIDEROLABS, applied};
use crate::cluster::Cluster;
use crate::story::step;
use crate::support::Cli;

#[test]
fn a_cluster_is_made_with_write_only_arguments() {
    let cluster = planned(Cli::Tofu);
    step(&cluster, a_missing_image_of_etcd_ends_the_wait_with_the_error_of_its_pull);
    step(&cluster, they_keep_secrets_out_and_still_see_drift);
}

fn planned(cli: Cli) -> Cluster {
    let hcl = SIDEROLABS
        .replace(
            "data \"talos_machine_configuration\"",
            "ephemeral \"talos_machine_configuration\"",
        )
        .replace("_input = data.", "_input_wo = ephemeral.")
        .replacen("client_configuration   ", "client_configuration_wo", 1)
        .replacen("client_configuration = ", "client_configuration_wo = ", 1);
    Cluster::planned(cli, &[&hcl, HEALTH].concat(), &[11])
}

fn a_missing_image_of_etcd_ends_the_wait_with_the_error_of_its_pull(cluster: &Cluster) {
    cluster.world.lab().talos().remove_image("etcd");
    let failed = cluster.try_apply().fails().says("etcd is Failed");
    failed.says("failed to pull image").never_says("gave up");
    assert_eq!(cluster.calls("Bootstrap").len(), 1);
    cluster.world.lab().talos().restore_image("etcd");
}

fn they_keep_secrets_out_and_still_see_drift(cluster: &Cluster) {
    cluster.apply();
    cluster.log_in();
    assert_eq!(cluster.times_bootstrapped(), 1);
    for address in [&applied(11), "talos_machine_bootstrap.this"] {
        let state = cluster.state(address).to_string();
        assert!(!state.contains("LS0tLS1") && !state.contains("token"), "{state}");
    }
    let config = cluster.config_of(11);
    cluster.talosctl(11, &["patch", "machineconfig", "-p", "machine: {sysctls: {a.b: c}}"]).ok();
    cluster.apply().says("machine.sysctls");
    assert_eq!(cluster.config_of(11), config);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn terraform_keeps_them_out_too() {
        they_keep_secrets_out_and_still_see_drift(&planned(Cli::Terraform));
    }
}
