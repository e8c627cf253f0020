//! A cluster on bare machines, and the real programs that judge it.

use std::ops::Deref;
use std::time::Duration;

use slipway_lab::talos::{Hardware, Mode, Node};

use crate::support::{Cli, Project, Ran, World, during};

/// Hosts 11 to 19 are control planes, named `n11` and so on. `# more` takes further arguments.
pub const NODES: &str = r#"
    variable "hosts" { type = set(string) }
    locals { control_planes = [for host in var.hosts : "NET.${host}" if tonumber(host) < 20] }

    resource "talos_machine_secrets" "this" {}

    resource "talos_machine_config" "node" {
      for_each            = var.hosts
      cluster_name        = "lab"
      cluster_endpoint    = "https://NET.10:6443"
      machine_secrets     = talos_machine_secrets.this.machine_secrets
      control_plane_nodes = local.control_planes
      machine_type        = tonumber(each.key) < 20 ? "controlplane" : "worker"
      node                = "NET.${each.key}"
      hostname            = "n${each.key}"
      install_disk        = "/dev/sda"
      install_image       = "ghcr.io/siderolabs/installer:v1.12.6"
      kubernetes_version  = "v1.33.4"
      timeouts            = { create = "150s", update = "150s", delete = "150s" }
      # more
    }"#;

pub const TALOSCONFIG: &str = r#"
    data "talos_client_configuration" "this" {
      cluster_name         = "lab"
      client_configuration = talos_machine_secrets.this.client_configuration
    }
    output "talosconfig" {
      value     = data.talos_client_configuration.this.talos_config
      sensitive = true
    }"#;

/// A change that Talos takes only with a reboot.
pub const NEEDS_REBOOT: &str = "machine: {env: {GRPC_GO_LOG_SEVERITY_LEVEL: error}}";
pub const CONTROL_PLANES: [u8; 3] = [11, 12, 13];

pub struct Cluster {
    project: Project,
    pub world: World,
}

impl Deref for Cluster {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Cluster {
    /// Machines in maintenance mode, a load balancer at host 10, and a configuration that has not been applied.
    pub fn planned(cli: Cli, hcl: &str, hosts: &[u8]) -> Self {
        let world = World::start();
        world.balance(10);
        let project = world.project(cli, &format!("{hcl}\n{TALOSCONFIG}"));
        let cluster = Self::of(world, project);
        cluster.set_hosts(hosts);
        cluster
    }

    pub fn of(world: World, mut project: Project) -> Self {
        project.set_env("TALOSCONFIG", project.path("talosconfig"));
        Self { project, world }
    }

    pub fn running(cli: Cli, hosts: &[u8]) -> Self {
        Self::planned(cli, NODES, hosts).bootstrapped()
    }

    pub fn bootstrapped(self) -> Self {
        self.apply();
        self.log_in();
        self
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.project.set_env(name, value);
    }

    pub fn log_in(&self) {
        self.log_in_at(11);
    }

    /// Saves the talosconfig, and a kubeconfig that talosctl fetches with it.
    pub fn log_in_at(&self, host: u8) {
        self.save_output("talosconfig");
        self.talosctl(host, &["kubeconfig", "--force", "kubeconfig"]).ok();
    }

    /// Declares these nodes, and powers on a machine for each new one.
    pub fn set_hosts(&self, hosts: &[u8]) {
        self.put("terraform.tfvars", &format!("hosts = {hosts:?}"));
        for address in hosts.iter().map(|host| self.world.lab().address(*host)) {
            if self.world.lab().talos().node(address).is_none() {
                self.world.wait(self.world.lab().talos().add(Hardware::new(address))).unwrap();
            }
        }
    }

    pub fn hardware(&self, host: u8) -> Hardware {
        Hardware::new(self.world.lab().address(host))
    }

    /// Powers on a machine that is not the usual one. Do so before its node is declared.
    pub fn add_machine(&self, hardware: Hardware) -> Node {
        self.world.wait(self.world.lab().talos().add(hardware)).unwrap()
    }

    /// Adds arguments at `# more`.
    pub fn add(&self, arguments: &str) {
        self.edit("# more", &format!("{arguments}\n# more"));
    }

    /// The apply must fail before its timeout.
    #[track_caller]
    pub fn fails_early_with(&self, cause: &str) {
        self.try_apply().fails().says(cause).never_says("gave up after 2m 30s");
    }

    pub fn address(&self, host: u8) -> String {
        self.world.lab().address(host).to_string()
    }

    pub fn machine(&self, host: u8) -> Node {
        self.world.lab().talos().node(self.world.lab().address(host)).unwrap()
    }

    pub fn config_of(&self, host: u8) -> String {
        self.machine(host).applied_config().unwrap()
    }

    pub fn boots(&self) -> Vec<u32> {
        self.world.lab().talos().nodes().iter().map(Node::boots).collect()
    }

    pub fn times_bootstrapped(&self) -> u32 {
        self.world.lab().talos().nodes().iter().map(Node::clusters_bootstrapped).sum()
    }

    pub fn power_off(&self, host: u8) {
        self.world.wait(self.machine(host).power_off());
    }

    /// Gives a machine new disks, unknown to the cluster.
    pub fn rebuild(&self, host: u8) {
        self.world.wait(self.machine(host).wipe()).unwrap();
        self.await_maintenance(host);
    }

    /// As the manual says, and then waits for maintenance mode.
    pub fn reset_by_hand(&self, host: u8, graceful: &str) {
        let wipes = ["EPHEMERAL", "STATE"].map(|it| format!("--system-labels-to-wipe={it}"));
        let reset = ["reset", graceful, "--reboot", "--wait=false", &wipes[0], &wipes[1]];
        self.talosctl(host, &reset).ok();
        self.await_maintenance(host);
    }

    pub fn await_maintenance(&self, host: u8) {
        self.world.wait(self.machine(host).wait_for(Mode::Maintenance));
    }

    pub fn talosctl(&self, host: u8, arguments: &[&str]) -> Ran {
        let address = self.address(host);
        self.exec("talosctl", &[&["-e", &address, "-n", &address], arguments].concat())
    }

    /// The names of etcd's members, as one of them lists them.
    #[track_caller]
    pub fn members(&self, host: u8) -> Vec<String> {
        let table = self.talosctl(host, &["etcd", "members"]).ok().stdout;
        let names = table.lines().skip(1).filter_map(|line| line.split_whitespace().nth(2));
        let mut names: Vec<_> = names.map(String::from).collect();
        names.sort();
        names
    }

    /// The most of these machines that were down at one moment.
    pub fn most_down_during(&self, hosts: &[u8], work: impl FnOnce() + Send) -> usize {
        let is_down = |host: &&u8| self.machine(**host).mode() != Mode::Configured;
        let mut most = 0;
        let count = || most = most.max(hosts.iter().filter(is_down).count());
        during(Duration::from_millis(5), count, work);
        most
    }

    /// The most of these control planes whose API servers did not serve at one moment. Each must
    /// restart, and serve when the work ends.
    #[track_caller]
    pub fn most_api_servers_down_during(&self, hosts: &[u8], work: impl FnOnce() + Send) -> usize {
        let machines: Vec<_> = hosts.iter().map(|host| self.machine(*host)).collect();
        let starts: Vec<_> = machines.iter().map(Node::api_server_starts).collect();
        let down = || machines.iter().filter(|it| !it.has_passed_readyz()).count();
        let mut most = 0;
        during(Duration::from_millis(5), || most = most.max(down()), work);
        self.assert_api_servers_ready(hosts);
        let restarted =
            machines.iter().zip(starts).filter(|(it, old)| it.api_server_starts() > *old);
        assert_eq!(restarted.count(), hosts.len(), "an API server has not restarted yet");
        most
    }

    /// Asks the servers themselves, since the lab learns of it a poll later.
    #[track_caller]
    pub fn assert_api_servers_ready(&self, hosts: &[u8]) {
        for address in hosts.iter().map(|host| self.address(*host)) {
            self.kubectl(&format!("get --raw /readyz --server=https://{address}:6443"));
        }
    }

    /// How many of these machines have this text in their config.
    pub fn count_configs_with(&self, hosts: &[u8], text: &str) -> usize {
        hosts.iter().filter(|host| self.config_of(**host).contains(text)).count()
    }

    /// The addresses at which a method of the Talos API has succeeded, in order.
    pub fn calls(&self, method: &str) -> Vec<String> {
        let calls = self
            .world
            .requests()
            .into_iter()
            .filter(|call| call["method"] == method && call["status"] == 0);
        calls.map(|call| call["node"].as_str().unwrap().to_owned()).collect()
    }
}

pub fn patch(yaml: &str) -> String {
    format!("config_patches = [{yaml:?}]")
}

/// A patch that only these hosts get.
pub fn patch_of(hosts: &[u8], yaml: &str) -> String {
    format!("config_patches = contains({hosts:?}, tonumber(each.key)) ? [{yaml:?}] : []")
}

pub fn resource(host: u8) -> String {
    format!("talos_machine_config.node[\"{host}\"]")
}
