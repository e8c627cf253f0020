//! Where a story has to know whether its nodes run Talos or k3s.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use slipway_lab::Options;
use slipway_lab::hosts::Host;
use slipway_lab::talos::Node;

use crate::site::Site;
use crate::support::hosts::{Shell, voters, with_hosts};
use crate::support::{Ran, World};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Distribution {
    Talos,
    K3s,
}

/// Makes two tests of each story.
macro_rules! on_both {
    ($($story:ident),+) => {
        mod talos {
            $(#[test]
            fn $story() {
                super::$story(crate::distribution::Distribution::Talos);
            })+
        }

        mod k3s {
            $(#[test]
            #[ignore = "needs root"]
            fn $story() {
                super::$story(crate::distribution::Distribution::K3s);
            })+
        }
    };
}
pub(crate) use on_both;

/// Real k3s runs these anyway. The stand-in leaves out those that bind volumes.
pub const K3S_CONTROLLERS: &str = "kube-controller-manager-arg: ['controllers=\
    clusterrole-aggregation,daemonset,deployment,disruption,garbagecollector,namespace,\
    nodelifecycle,podgc,replicaset,root-ca-cert-publisher,serviceaccount,serviceaccount-token,\
    persistentvolume-binder,pv-protection,pvc-protection']";

impl Distribution {
    pub fn either<T>(self, talos: T, k3s: T) -> T {
        if self == Self::Talos { talos } else { k3s }
    }

    pub fn world(self) -> World {
        match self {
            Self::Talos => World::with(Options { controllers: true, ..Options::default() }),
            Self::K3s => World::with(with_hosts()),
        }
    }

    /// With these, no pod runs on a control plane.
    pub fn arguments(self) -> Vec<(&'static str, Value)> {
        let k3s = json!({ "template": "debian-template", "config": K3S_CONTROLLERS });
        let taints = json!(["node-role.kubernetes.io/control-plane:NoSchedule"]);
        self.either(
            vec![("cluster.talos", json!({ "version": "v1.12.6" }))],
            vec![("cluster.k3s", k3s), ("cluster.control_plane.taints", taints)],
        )
    }
}

impl Site {
    pub fn uuid(&self, name: &str) -> String {
        let smbios = &self.vm(name).1.config["smbios1"];
        smbios.split(',').find_map(|it| it.strip_prefix("uuid=")).unwrap().into()
    }

    /// A Talos node.
    pub fn machine(&self, name: &str) -> Node {
        let mut nodes = self.world.lab().talos().nodes().into_iter();
        nodes.find(|it| it.hardware().uuid == self.uuid(name)).unwrap()
    }

    /// A k3s node.
    pub fn host(&self, name: &str) -> Host {
        self.world.hosts().host(self.address(name)).unwrap()
    }

    /// As its VM gives it, or else as its Node reports it.
    pub fn address(&self, name: &str) -> Ipv4Addr {
        let config = self.vm(name).1.config;
        let given = config["ipconfig0"].split(['=', '/', ',']).skip_while(|it| *it != "ip").nth(1);
        given.unwrap().parse().unwrap_or_else(|_| {
            let query = format!("get node {name} -o jsonpath={{.status.addresses[0].address}}");
            self.kubectl(&query).stdout.parse().unwrap()
        })
    }

    /// For each machine, something that differs after each start of its kubelet.
    pub fn lives(&self) -> Vec<(String, String)> {
        let life = |name: &str| match self.distribution {
            Distribution::Talos => self.machine(name).boots().to_string(),
            Distribution::K3s => {
                self.host(name).sh("systemctl show k3s k3s-agent -p InvocationID").stdout
            }
        };
        self.vms().into_iter().map(|(name, ..)| (name.clone(), life(&name))).collect()
    }

    /// The voters of etcd, as that control plane lists them.
    pub fn members(&self, asked: &str) -> Vec<String> {
        let mut members = match self.distribution {
            Distribution::Talos => {
                let table = self.talosctl(asked, &["etcd", "members"]).ok().stdout;
                let names = table.lines().skip(1).filter_map(|it| it.split_whitespace().nth(2));
                names.map(String::from).collect()
            }
            Distribution::K3s => voters(&self.host(asked)),
        };
        members.sort_by_key(|it| (it.len(), it.clone()));
        members
    }

    /// The settings that a node was given, as text.
    pub fn config_of(&self, name: &str) -> String {
        match self.distribution {
            Distribution::Talos => self.machine(name).applied_config().unwrap(),
            Distribution::K3s => {
                let files =
                    "find /etc/rancher/k3s /etc/systemd/system/k3s*.env -type f -exec cat {} +";
                self.host(name).sh(files).stdout
            }
        }
    }

    pub fn talosctl(&self, node: &str, arguments: &[&str]) -> Ran {
        let address = self.machine(node).address().to_string();
        let login = ["--talosconfig", "talosconfig", "-n", &address];
        self.exec("talosctl", &[&login, arguments].concat())
    }
}
