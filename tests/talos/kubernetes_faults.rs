//! Each call to Kubernetes goes wrong in turn, as a worker joins, is drained for an upgrade, and
//! leaves.

use slipway_lab::faults::Api;

use crate::cluster::{Cluster, NODES};
use crate::support::sweep::{FaultKind, Step, Subject, sweep};
use crate::support::{Cli, Project};

const IMAGE: &str = r#""ghcr.io/siderolabs/installer:v1.12.6""#;
const NEWER_IMAGE: &str = r#""ghcr.io/siderolabs/installer:v1.12.${each.key == "21" ? 7 : 6}""#;

struct Worker(Cluster);

impl Subject for Worker {
    const REQUESTS: [usize; 3] = [2, 10, 10];

    fn project(&self) -> &Project {
        &self.0
    }

    fn prepare(&self, step: Step) -> &'static str {
        let Self(cluster) = self;
        if step == Step::Update {
            cluster.run_pod_on("n21");
            cluster.kubectl("wait pod/web --for=condition=Ready");
        }
        match step {
            Step::Create => cluster.set_hosts(&[11, 21]),
            Step::Update => cluster.edit(IMAGE, NEWER_IMAGE),
            Step::Destroy => {
                cluster.set_hosts(&[11]);
                cluster.edit(NEWER_IMAGE, IMAGE);
            }
        }
        "apply"
    }

    fn inject(&self, kind: FaultKind, nth: usize) {
        self.0.world.lab().talos().inject(Api::Kubernetes, nth, kind.into());
    }

    fn has_struck(&self) -> bool {
        self.0.world.lab().talos().fault_has_struck()
    }

    fn clear(&self) {
        self.0.world.lab().talos().clear_fault();
    }

    fn assert_converged(&self, step: Step) {
        let Self(cluster) = self;
        // Only a removal evicts a bare pod.
        let left = if step == Step::Update { "pod/web" } else { "" };
        assert_eq!(cluster.kubectl("get pods -o name").stdout.trim(), left);
        assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
        if step == Step::Destroy {
            cluster.await_maintenance(21);
            // A reset leaves the newer Talos on the disk.
            cluster.rebuild(21);
            return assert_eq!(cluster.node_names(), ["n11"]);
        }
        assert_eq!(cluster.node_names(), ["n11", "n21"]);
        let release = if step == Step::Update { "v1.12.7" } else { "v1.12.6" };
        cluster.kubectl("get node n21 -o jsonpath={.status.nodeInfo.osImage}").says(release);
    }
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_worker_converges_whichever_call_fails() {
        let cluster = Cluster::planned(Cli::Tofu, NODES, &[11]);
        cluster.world.lab().talos().intercept_kubernetes();
        sweep(&Worker(cluster.bootstrapped()), 9);
    }
}
