//! A bootstrap that is interrupted.

use std::time::Duration;

use crate::cluster::{Cluster, NODES, resource};
use crate::story::step;
use crate::support::{Cli, until};

/// Many of our polls.
pub const SLOW_PULL: Duration = Duration::from_secs(6);

#[test]
fn ctrl_c_costs_no_wipe_and_no_second_cluster() {
    let mut cluster = Cluster::planned(Cli::Terraform, NODES, &[11]);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    cluster.world.lab().talos().set_pull_time("etcd", SLOW_PULL * 100);
    let machine = cluster.machine(11);
    interrupt(&cluster, || machine.applied_config().is_some());
    interrupt(&cluster, || machine.bootstraps() > 0);
    step(&cluster, a_bootstrap_is_sent_again_only_after_a_reboot);

    cluster.apply().says("0 destroyed");
    cluster.log_in();
    assert_eq!((machine.bootstraps(), cluster.times_bootstrapped()), (2, 1));
    assert_eq!(cluster.node_names(), ["n11"]);
}

/// Ends with Ctrl-C, once etcd has data.
fn a_bootstrap_is_sent_again_only_after_a_reboot(cluster: &Cluster) {
    let (machine, mut second) = (cluster.machine(11), cluster.start_apply());
    let is_watching = || second.stderr().contains("etcd to start") || machine.bootstraps() > 1;
    cluster.world.wait(until("the second apply to watch", is_watching));
    assert_eq!(machine.bootstraps(), 1);

    cluster.power_off(11);
    cluster.world.lab().talos().set_pull_time("etcd", SLOW_PULL / 3);
    cluster.world.wait(machine.power_on());
    second.interrupt_once(|| cluster.times_bootstrapped() == 1);
    second.finish();
    assert_eq!((machine.bootstraps(), cluster.times_bootstrapped()), (2, 1));
}

fn interrupt(cluster: &Cluster, is_due: impl Fn() -> bool) {
    let mut applying = cluster.start_apply();
    applying.interrupt_once(is_due);
    applying.finish();
}

#[test]
fn a_join_that_was_cut_short_stays_in_the_plan_until_the_node_is_healthy() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11]);
    cluster.add("config_patches = [\"cluster: {apiServer: {extraArgs: {no-such-flag: a}}}\"]");
    cluster.add("allow_cluster_rebuild = true");
    let interrupt_once_bootstrapped = || {
        let before = cluster.times_bootstrapped();
        interrupt(&cluster, || cluster.times_bootstrapped() > before);
    };
    interrupt_once_bootstrapped();
    cluster.rebuild(11);
    interrupt_once_bootstrapped();

    let mut plans = std::iter::repeat_with(|| cluster.plan()).take(100);
    let plan = plans.find(|plan| plan.ran.text().contains("is not healthy")).unwrap();
    assert_eq!(plan.changes(), [format!("{}: update", resource(11))]);
}
