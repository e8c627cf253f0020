//! Each call of a node's create, update and destroy goes wrong in turn.

use std::cell::Cell;

use slipway_lab::faults::Api;

use crate::cluster::{Cluster, NODES, resource};
use crate::support::sweep::{Mishap, Step, Subject, sweep};
use crate::support::{Cli, Project};

const LABEL: &str = r#"config_patches = each.key != "11" ? ["machine: {nodeLabels: {a: b}}"] : []"#;

/// A node that founds a cluster or joins that of host 11.
struct Node {
    cluster: Cluster,
    host: u8,
    others: &'static [u8],
    founded_before: Cell<u32>,
}

impl Subject for Node {
    const REQUESTS: [usize; 3] = [10, 10, 10];

    fn project(&self) -> &Project {
        &self.cluster
    }

    fn prepare(&self, step: Step) -> &'static str {
        match step {
            Step::Create => {
                self.founded_before.set(self.cluster.times_founded());
                self.cluster.set_hosts(&[self.others, &[self.host]].concat());
            }
            Step::Update => self.cluster.add(LABEL),
            Step::Destroy if self.others.is_empty() => return "destroy",
            Step::Destroy => self.cluster.set_hosts(self.others),
        }
        "apply"
    }

    fn inject(&self, mishap: Mishap, nth: usize) {
        self.cluster.world.lab().talos().inject(Api::Talos, nth, mishap.into());
    }

    fn has_struck(&self) -> bool {
        self.cluster.world.lab().talos().fault_has_struck()
    }

    fn clear(&self) {
        self.cluster.world.lab().talos().clear_fault();
    }

    fn assert_converged(&self, step: Step) {
        let Self { cluster, host, others, founded_before } = self;
        let mut hosts = others.to_vec();
        if step == Step::Destroy {
            cluster.await_maintenance(*host);
            cluster.edit(LABEL, "");
        } else {
            hosts.push(*host);
            assert_eq!(cluster.config_of(*host).contains(" a: b"), step == Step::Update);
        }
        assert_eq!(cluster.times_founded() - founded_before.get(), u32::from(others.is_empty()));
        let Some(witness) = hosts.first() else { return };
        if step == Step::Create && others.is_empty() {
            cluster.log_in_at(*host);
        }
        let names: Vec<_> = hosts.iter().map(|host| format!("n{host}")).collect();
        assert_eq!(cluster.node_names(), names);
        assert_eq!(cluster.members(*witness), names[..hosts.partition_point(|host| *host < 20)]);
    }
}

#[test]
fn a_founder_converges_whichever_request_fails() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[12]);
    sweep(&Node { cluster, host: 12, others: &[], founded_before: 0.into() }, 3);
}

#[test]
fn a_joiner_converges_whichever_request_fails() {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
    sweep(&Node { cluster, host: 12, others: &[11], founded_before: 0.into() }, 4);
}

#[test]
#[ignore = "takes minutes; `make soak` runs it"]
fn a_worker_converges_whichever_request_fails() {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
    sweep(&Node { cluster, host: 21, others: &[11], founded_before: 0.into() }, 6);
}

#[test]
fn a_join_that_was_cut_short_stays_in_the_plan_until_the_node_is_healthy() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11]);
    cluster.add("config_patches = [\"cluster: {apiServer: {extraArgs: {no-such-flag: a}}}\"]");
    cluster.add("allow_cluster_rebuild = true");
    let interrupt_once_founded = || {
        let before = cluster.times_founded();
        let mut applying = cluster.start_apply();
        applying.interrupt_once(|| cluster.times_founded() > before);
        applying.finish();
    };
    interrupt_once_founded();
    cluster.rebuild(11);
    interrupt_once_founded();

    let mut plans = std::iter::repeat_with(|| cluster.plan()).take(100);
    let plan = plans.find(|plan| plan.ran.text().contains("is not healthy")).unwrap();
    assert_eq!(plan.changes(), [format!("{}: update", resource(11))]);
}

#[test]
fn ctrl_c_before_and_after_the_founding_costs_no_wipe() {
    let cluster = Cluster::planned(Cli::Terraform, NODES, &[11]);
    let is_configured = || cluster.machine(11).applied_config().is_some();
    let is_founded = || cluster.times_founded() == 1;
    for is_due in [&is_configured as &dyn Fn() -> bool, &is_founded] {
        let mut applying = cluster.start_apply();
        applying.interrupt_once(is_due);
        applying.finish();
    }
    cluster.apply().says("0 destroyed");
    cluster.log_in();
    assert_eq!((cluster.times_founded(), cluster.node_names()), (1, vec!["n11".to_owned()]));
}
