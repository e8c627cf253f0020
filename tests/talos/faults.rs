//! Each call of a node's create, update and destroy goes wrong in turn.

use std::cell::Cell;

use slipway_lab::faults::Api;

use crate::cluster::{Cluster, NODES};
use crate::support::sweep::{FaultKind, Step, Subject, sweep};
use crate::support::{Cli, Project};

const LABEL: &str = r#"config_patches = each.key != "11" ? ["machine: {nodeLabels: {a: b}}"] : []"#;

/// A node that bootstraps a cluster or joins that of host 11.
struct Node {
    cluster: Cluster,
    host: u8,
    others: &'static [u8],
    bootstrapped_before: Cell<u32>,
}

impl Subject for Node {
    const REQUESTS: [usize; 3] = [10, 10, 10];

    fn project(&self) -> &Project {
        &self.cluster
    }

    fn prepare(&self, step: Step) -> &'static str {
        match step {
            Step::Create => {
                self.bootstrapped_before.set(self.cluster.times_bootstrapped());
                self.cluster.set_hosts(&[self.others, &[self.host]].concat());
            }
            Step::Update => self.cluster.add(LABEL),
            Step::Destroy if self.others.is_empty() => return "destroy",
            Step::Destroy => self.cluster.set_hosts(self.others),
        }
        "apply"
    }

    fn inject(&self, kind: FaultKind, nth: usize) {
        self.cluster.world.lab().talos().inject(Api::Talos, nth, kind.into());
    }

    fn has_struck(&self) -> bool {
        self.cluster.world.lab().talos().fault_has_struck()
    }

    fn clear(&self) {
        self.cluster.world.lab().talos().clear_fault();
    }

    fn assert_converged(&self, step: Step) {
        let Self { cluster, host, others, bootstrapped_before } = self;
        let mut hosts = others.to_vec();
        if step == Step::Destroy {
            cluster.await_maintenance(*host);
            cluster.edit(LABEL, "");
        } else {
            hosts.push(*host);
            assert_eq!(cluster.config_of(*host).contains(" a: b"), step == Step::Update);
        }
        assert_eq!(
            cluster.times_bootstrapped() - bootstrapped_before.get(),
            u32::from(others.is_empty())
        );
        let Some(witness) = hosts.first() else { return };
        if step == Step::Create && others.is_empty() {
            cluster.log_in_at(*host);
        }
        let names: Vec<_> = hosts.iter().map(|host| format!("n{host}")).collect();
        assert_eq!(cluster.node_names(), names);
        assert_eq!(cluster.members(*witness), names[..hosts.partition_point(|host| *host < 20)]);
    }
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_joiner_converges_whichever_request_fails() {
        let cluster = Cluster::running(Cli::Tofu, &[11]);
        sweep(&Node { cluster, host: 12, others: &[11], bootstrapped_before: 0.into() }, 4);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_first_control_plane_converges_whichever_request_fails() {
        let cluster = Cluster::planned(Cli::Tofu, NODES, &[12]);
        sweep(&Node { cluster, host: 12, others: &[], bootstrapped_before: 0.into() }, 3);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_worker_converges_whichever_request_fails() {
        let cluster = Cluster::running(Cli::Tofu, &[11]);
        sweep(&Node { cluster, host: 21, others: &[11], bootstrapped_before: 0.into() }, 6);
    }
}
