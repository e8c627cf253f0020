//! Each script of a node's create, update and destroy goes wrong in turn.

use crate::by_hand::put;
use crate::cluster::{Cluster, voters};
use crate::story::step;
use crate::support::hosts::Shell;
use crate::support::sweep::{FaultKind, Step, Subject, take};
use crate::support::{Cli, Project};

const LABEL: &str = r#"labels = each.key != "11" ? { a = "b" } : null"#;
pub const SERVER: u8 = 12;
const AGENT: u8 = 21;

/// A node that bootstraps a cluster or joins that of host 11.
pub struct Node {
    pub cluster: Cluster,
    host: u8,
    others: &'static [u8],
}

impl Node {
    pub fn boot(host: u8, others: &'static [u8]) -> Self {
        let cluster = Cluster::planned(Cli::Tofu, others);
        let machine = cluster.host(host);
        if !others.is_empty() {
            cluster.bootstrap();
        }
        machine.wait_for_cloud_init();
        Self { cluster, host, others }
    }

    /// Out of etcd, a server would join again behind the back of the next apply.
    pub fn assert_cannot_rejoin(&self) {
        let Self { cluster, host, .. } = self;
        let is_leaving =
            std::fs::read_to_string(cluster.path("terraform.tfvars")).unwrap() == "hosts = [11]";
        if *host == SERVER && is_leaving && voters(&cluster.host(11)) == ["n11"] {
            cluster.host(SERVER).sh("systemctl show k3s -p Restart").ok().says("Restart=no");
        }
    }
}

impl Subject for Node {
    const REQUESTS: [usize; 3] = [5, 3, 3];

    fn project(&self) -> &Project {
        &self.cluster
    }

    fn prepare(&self, step: Step) -> &'static str {
        match step {
            Step::Create => self.cluster.set_hosts(&[self.others, &[self.host]].concat()),
            Step::Update => self.cluster.add("both", LABEL),
            Step::Destroy if self.others.is_empty() => return "destroy",
            Step::Destroy => self.cluster.set_hosts(self.others),
        }
        "apply"
    }

    fn inject(&self, kind: FaultKind, nth: usize) {
        let machine = self.cluster.host(self.host);
        put(&machine, "/usr/local/bin/sh", include_str!("faulty-sh"));
        put(&machine, "/srv/faults/order", &format!("{kind:?} {nth}"));
    }

    fn has_struck(&self) -> bool {
        self.cluster.host(self.host).sh("test -e /srv/faults/struck").code == Some(0)
    }

    fn clear(&self) {
        self.cluster.host(self.host).sh("rm /srv/faults/*").ok();
        self.assert_cannot_rejoin();
    }

    fn assert_converged(&self, step: Step) {
        let Self { cluster, host, others } = self;
        assert_eq!(cluster.is_installed(*host), step != Step::Destroy);
        let mut hosts = others.to_vec();
        if step == Step::Destroy {
            cluster.edit(LABEL, "");
        } else {
            hosts.push(*host);
        }
        let Some(witness) = hosts.first().map(|host| cluster.host(*host)) else { return };
        cluster.save_output("kubeconfig");
        let names: Vec<_> = hosts.iter().map(|host| format!("n{host}")).collect();
        assert_eq!(voters(&witness), names[..hosts.partition_point(|it| *it < AGENT)]);
        assert_eq!(cluster.node_names(), names);
        assert_eq!(cluster.nodes("metadata.labels.a").len(), usize::from(step == Step::Update));
    }
}

#[test]
#[ignore = "needs root"]
fn a_second_server_converges_after_each_kind_of_fault() {
    let cluster = Cluster::planned(Cli::Tofu, &[11, SERVER]);
    let server = Node { cluster, host: SERVER, others: &[11] };
    step(&server.cluster, a_new_server_whose_scheduler_fails_keeps_the_next_one_from_joining);
    step(&server.cluster, a_change_is_finished_with_no_second_restart);
    assert!(take(&server, Step::Update, FaultKind::CtrlC, 3));
    // Between its removal from etcd and the stop of its service.
    assert!(take(&server, Step::Destroy, FaultKind::Error, 4));
    step(&server.cluster, a_learner_that_the_leader_cannot_reach_is_removed);
    assert!(take(&server, Step::Create, FaultKind::LostReply, 5));
}

fn a_new_server_whose_scheduler_fails_keeps_the_next_one_from_joining(cluster: &Cluster) {
    cluster.add("cluster", "config = yamlencode({ kube-scheduler-arg = [\"no-such-flag=a\"] })");
    let ran = cluster.try_apply().fails().says("scheduler exited: unknown flag: --no-such-flag");
    ran.says("k3s was not installed on");
    let has_service = |host: &u8| {
        cluster.host(*host).sh("test -e /etc/systemd/system/k3s.service").code == Some(0)
    };
    assert_eq!([11, 12].iter().filter(|host| has_service(host)).count(), 1);

    cluster.edit("no-such-flag=a", "v=1");
    cluster.bootstrap();
    assert_eq!(cluster.node_names(), ["n11", "n12"]);
}

/// As after a run that ended between the restart and the probe that found it healthy.
fn a_change_is_finished_with_no_second_restart(cluster: &Cluster) {
    let (machine, notes) = (cluster.host(SERVER), "/etc/rancher/k3s/.slipway");
    let before = cluster.last_outage(SERVER);
    machine.sh(&format!("mkdir {notes}/previous")).ok();
    cluster.apply().says("the last change was not finished");
    assert_eq!(cluster.last_outage(SERVER), before);

    // One that never got as far as the restart still needs it.
    machine.sh(&format!("cd {notes} && mkdir previous && mv restarted aside")).ok();
    cluster.try_apply().fails_with("etcd has two members");
    machine.sh(&format!("cd {notes} && rmdir previous && mv aside restarted")).ok();
}

fn a_learner_that_the_leader_cannot_reach_is_removed(cluster: &Cluster) {
    let cut_off = cluster.host(SERVER);
    cut_off.sh("iptables -A INPUT -p tcp --dport 2380 -j REJECT; iptables -A OUTPUT -p tcp --dport 2380 -j REJECT").ok();
    cluster.set_hosts(&[11, SERVER]);
    cluster.edit("create = \"240s\"", "create = \"20s\"");
    cluster.try_apply().fails_with("Cannot create node n12");
    assert_eq!(voters(&cluster.host(11)), ["n11"]);

    cut_off.sh("iptables -F").ok();
    cluster.edit("create = \"20s\"", "create = \"240s\"");
}

mod soak {
    use super::*;
    use crate::support::sweep::sweep;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_first_server_converges_whichever_request_fails() {
        sweep(&Node::boot(SERVER, &[]), 8);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_joiner_converges_whichever_request_fails() {
        sweep(&Node::boot(SERVER, &[11]), 5);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn an_agent_converges_whichever_request_fails() {
        sweep(&Node::boot(AGENT, &[11]), 7);
    }
}
