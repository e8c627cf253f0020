//! Each script of a node's create, update and destroy goes wrong in turn.

use crate::cluster::{Cluster, voters};
use crate::lab::k3s::put;
use crate::support::hosts::Shell;
use crate::support::sweep::{Mishap, Step, Subject, sweep, take};
use crate::support::{Cli, Project, is_soak};

const LABEL: &str = r#"labels = each.key != "11" ? { a = "b" } : null"#;
pub const SERVER: u8 = 12;
const AGENT: u8 = 21;

/// A node that founds a cluster or joins that of host 11.
pub struct Node {
    pub cluster: Cluster,
    host: u8,
    others: &'static [u8],
}

impl Node {
    pub fn boot(host: u8, others: &'static [u8]) -> Option<Self> {
        let cluster = Cluster::planned(Cli::Tofu, others)?;
        let machine = cluster.host(host);
        if !others.is_empty() {
            cluster.found();
        }
        machine.wait_for_cloud_init();
        Some(Self { cluster, host, others })
    }

    /// As after a run that ended between the restart and the look that found it healthy.
    fn assert_finishes_a_change_with_no_second_restart(&self) {
        let Self { cluster, host, .. } = self;
        let (machine, notes) = (cluster.host(*host), "/etc/rancher/k3s/.slipway");
        let before = cluster.last_outage(*host);
        machine.sh(&format!("mkdir {notes}/previous")).ok();
        cluster.apply().says("the last change was not finished");
        assert_eq!(cluster.last_outage(*host), before);

        // One that never got as far as the restart still needs it.
        machine.sh(&format!("cd {notes} && mkdir previous && mv restarted aside")).ok();
        cluster.try_apply().fails_with("etcd has two members");
        machine.sh(&format!("cd {notes} && rmdir previous && mv aside restarted")).ok();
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

    fn inject(&self, mishap: Mishap, nth: usize) {
        let machine = self.cluster.host(self.host);
        put(&machine, "/usr/local/bin/sh", include_str!("faulty-sh"));
        put(&machine, "/srv/faults/order", &format!("{mishap:?} {nth}"));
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
#[ignore = "takes minutes; `make soak` runs it"]
fn a_founder_converges_whichever_request_fails() {
    let Some(server) = Node::boot(SERVER, &[]) else { return };
    sweep(&server, 8);
}

#[test]
#[ignore = "takes minutes; `make soak` runs it"]
fn an_agent_converges_whichever_request_fails() {
    let Some(agent) = Node::boot(AGENT, &[11]) else { return };
    sweep(&agent, 7);
}

#[test]
fn a_joiner_converges_whichever_request_fails() {
    let Some(server) = Node::boot(SERVER, &[11]) else { return };
    if is_soak() {
        return sweep(&server, 5);
    }
    assert!(take(&server, Step::Create, Mishap::LostReply, 5));
    server.assert_finishes_a_change_with_no_second_restart();
    assert!(take(&server, Step::Update, Mishap::CtrlC, 3));
    // Between its removal from etcd and the stop of its service.
    assert!(take(&server, Step::Destroy, Mishap::Error, 4));
}
