//! Each call to Kubernetes and etcd goes wrong in turn, as a server joins, gets a label, and leaves
//! while it leads etcd.

use crate::cluster::etcdctl;
use crate::faults::{Node, SERVER};
use crate::interceptor::Interceptor;
use crate::support::Project;
use crate::support::sweep::{FaultKind, Step, Subject};

struct Caller {
    node: Node,
    interceptor: Interceptor,
}

impl Caller {
    fn make_it_lead(&self) {
        let (cluster, name) = (&self.node.cluster, format!("n{SERVER}-"));
        let list = etcdctl(&cluster.host(11), "member list");
        let own = list.lines().find(|line| line.contains(&name)).unwrap();
        let [first, second] = [11, SERVER].map(|host| cluster.world.lab().address(host));
        let both = format!("--endpoints https://{first}:2379,https://{second}:2379");
        let id = own.split(',').next().unwrap();
        etcdctl(&cluster.host(11), &format!("{both} move-leader {id}"));
    }
}

impl Subject for Caller {
    const REQUESTS: [usize; 3] = [15, 20, 50];

    fn project(&self) -> &Project {
        self.node.project()
    }

    fn prepare(&self, step: Step) -> &'static str {
        if step == Step::Destroy {
            self.make_it_lead();
        }
        self.node.prepare(step)
    }

    fn inject(&self, kind: FaultKind, nth: usize) {
        self.interceptor.inject(nth, kind.into());
    }

    fn has_struck(&self) -> bool {
        self.interceptor.has_struck()
    }

    fn clear(&self) {
        self.interceptor.clear();
        self.node.assert_cannot_rejoin();
    }

    fn assert_converged(&self, step: Step) {
        self.node.assert_converged(step);
        assert_eq!(self.node.cluster.nodes("spec.unschedulable"), [""; 0]);
    }
}

mod soak {
    use super::*;
    use crate::support::sweep::sweep;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_joiner_converges_whichever_call_fails() {
        let node = Node::boot(SERVER, &[11]);
        let interceptor = Interceptor::start(&node.cluster, SERVER);
        sweep(&Caller { node, interceptor }, 10);
    }
}
