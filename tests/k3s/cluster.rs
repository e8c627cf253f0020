//! A cluster on bare hosts.

use std::ops::{Deref, DerefMut};

use slipway_lab::hosts::Host;

use crate::support::hosts::{Shell, SshKey};
pub use crate::support::hosts::{etcdctl, voters};
use crate::support::{Cli, Project, Ran, World};

pub const OLD: &str = "v1.33.4+k3s1";
pub const NEW: &str = "v1.34.3+k3s1";

/// Hosts 11 to 19 are servers, named `n11` and so on. Nothing orders the agents after them.
const NODES: &str = r#"
    variable "hosts" { type = set(string) }
    variable "rebuilt" {
      type    = set(string)
      default = []
    }
    locals { servers = toset([for host in var.hosts : host if tonumber(host) < 20]) }

    provider "k3s" {
      ssh = { user = "k3s", private_key = file("id") }
    }

    resource "k3s_cluster" "this" {
      name     = "lab"
      endpoint = "https://NET.10:6443"
      servers  = [for host in local.servers : "NET.${host}"]
      # cluster
    }

    resource "k3s_kubeconfig" "admin" {
      cluster = k3s_cluster.this.handle
      wait    = "0s"
    }

    output "kubeconfig" {
      value     = k3s_kubeconfig.admin.kubeconfig_raw
      sensitive = true
    }"#;

const NODE: &str = r#"
    resource "k3s_ROLE" "node" {
      for_each   = HOSTS
      cluster    = k3s_cluster.this.handle
      name       = "n${each.key}"
      version    = "v1.33.4+k3s1"
      machine_id = contains(var.rebuilt, each.key) ? "second" : "first"
      ssh        = { host = "NET.${each.key}" }
      timeouts   = { create = "240s", update = "240s", delete = "240s" }
      # ROLE
      # both
    }"#;

pub struct Cluster {
    project: Project,
    pub key: SshKey,
    pub world: World,
}

impl Deref for Cluster {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

impl Cluster {
    /// Booting hosts, and a configuration that has not been applied.
    pub fn planned(cli: Cli, hosts: &[u8]) -> Self {
        let (world, key) = (World::with_hosts(), SshKey::generate());
        let node = |role, hosts| NODE.replace("ROLE", role).replace("HOSTS", hosts);
        let agents = node("agent", "setsubtract(var.hosts, local.servers)");
        let project =
            world.project(cli, &(NODES.to_owned() + &node("server", "local.servers") + &agents));
        project.put("id", &key.private);
        world.balance(10);
        let cluster = Self { project, key, world };
        cluster.set_hosts(hosts);
        cluster
    }

    pub fn running(cli: Cli, hosts: &[u8]) -> Self {
        let cluster = Self::planned(cli, hosts);
        cluster.bootstrap();
        cluster
    }

    pub fn bootstrap(&self) -> Ran {
        let ran = self.apply();
        self.save_output("kubeconfig");
        ran
    }

    /// Declares these nodes, and boots a host for each new one.
    pub fn set_hosts(&self, hosts: &[u8]) {
        self.put("terraform.tfvars", &format!("hosts = {hosts:?}"));
        hosts.iter().for_each(|host| drop(self.host(*host)));
    }

    pub fn host(&self, number: u8) -> Host {
        let boot = || self.world.boot(number, &format!("n{number}"), &self.key.user_data("k3s"));
        self.world.hosts().host(self.world.lab().address(number)).unwrap_or_else(boot)
    }

    /// Adds arguments at `# cluster`, `# server`, `# agent` or `# both`.
    pub fn add(&self, place: &str, arguments: &str) {
        self.edit(&format!("# {place}"), &format!("{arguments}\n# {place}"));
    }

    pub fn power_off(&self, host: u8) {
        self.world.wait(self.host(host).power_off());
    }

    /// Has whichever of the `others` leads etcd hand over to `host`.
    pub fn make_leader(&self, host: u8, others: &[u8]) {
        let status = |host: u8| etcdctl(&self.host(host), "endpoint status");
        let leads = |host: u8| status(host).split(", ").nth(4) == Some("true");
        if let Some(leader) = others.iter().find(|it| leads(**it)) {
            let id = status(host).split(", ").nth(1).unwrap().to_owned();
            etcdctl(&self.host(*leader), &format!("move-leader {id}"));
        }
        assert!(leads(host), "{}", status(host));
    }

    pub fn is_installed(&self, host: u8) -> bool {
        let look = "ls -d /usr/local/bin/k3s* /var/lib/rancher/k3s /etc/rancher/k3s || true";
        !self.host(host).sh(look).ok().stdout.is_empty()
    }

    /// When the service last stopped and when it was next ready, on the clock that hosts share.
    pub fn last_outage(&self, host: u8) -> (u64, u64) {
        let service = if host < 20 { "k3s" } else { "k3s-agent" };
        let time = |event| {
            let show = format!("systemctl show {service} --value -p {event}TimestampMonotonic");
            self.host(host).sh(&show).ok().stdout.trim().parse().unwrap()
        };
        (time("ActiveExit"), time("ActiveEnter"))
    }

    /// Each node has restarted, and was ready again before the next one stopped. Agents went last.
    #[track_caller]
    pub fn assert_rolled(&self, hosts: &[u8], since: u64) {
        let mut outages: Vec<_> =
            hosts.iter().map(|host| (self.last_outage(*host), *host)).collect();
        outages.sort();
        assert!(outages[0].0.0 > since, "{outages:?}");
        assert!(outages.is_sorted_by_key(|(_, host)| *host > 20), "{outages:?}");
        assert!(outages.windows(2).all(|pair| pair[0].0.1 < pair[1].0.0), "{outages:?}");
    }
}
