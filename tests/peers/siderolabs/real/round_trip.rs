//! A cluster that one provider makes, and the other takes over, edits and hands back.

use std::collections::BTreeMap;
use std::path::Path;

use rand::rngs::StdRng;
use slipway_lab::talos::{Hardware, Mode};

use super::seeded;
use super::stack::{CONTROL_PLANE, HEALTH, REBOOTING, Stack};
use crate::support::upstream::{SIDEROLABS, Side, Switching};
use crate::support::{Cli, World, until};

#[test]
#[ignore = "needs PEER_SIDEROLABS"]
fn its_cluster_is_upgraded_with_talosctl_switched_edited_and_handed_back() {
    for binary in SIDEROLABS.required_binaries() {
        let mut cluster = Cluster::made_by(Side::Upstream, Cli::Terraform, &binary, seeded(1));
        cluster.upgrade_with_talosctl();
        cluster.switch();
        cluster.stack.kubernetes_version = "v1.34.3";
        cluster.edit(&[11, 21]);
        cluster.switch();
        cluster.edit(&[22]);
        cluster.switch();
        cluster.project.kubectl("get --raw /version").says("v1.34.3");
    }
}

#[test]
#[ignore = "needs PEER_SIDEROLABS"]
fn our_cluster_is_handed_over_edited_and_taken_back() {
    for binary in SIDEROLABS.required_binaries() {
        let mut cluster = Cluster::made_by(Side::Slipway, Cli::Tofu, &binary, seeded(2));
        cluster.switch();
        cluster.edit(&[11, 21]);
        cluster.switch();
        cluster.edit(&[22]);
        cluster.switch();
    }
}

struct Cluster {
    project: Switching,
    world: World,
    stack: Stack,
    rng: StdRng,
}

#[derive(Debug, PartialEq)]
struct Seen {
    config: Option<String>,
    boots: u32,
    /// Dry runs count too.
    configs_sent: usize,
}

impl Cluster {
    fn made_by(side: Side, cli: Cli, binary: &Path, mut rng: StdRng) -> Self {
        let (world, stack) = (World::start(), Stack::new(&mut rng));
        let mut project = world.empty_project(cli);
        project.set_env("TF_VAR_factory", world.lab().factory().url());
        project.set_env("TALOSCONFIG", project.path("talosconfig"));
        let project = Switching::new(project, SIDEROLABS, binary, side, &stack.hcl());
        let cluster = Self { project, world, stack, rng };
        cluster.power_on();
        cluster.project.try_apply().ok();
        ["talosconfig", "kubeconfig"].iter().for_each(|name| cluster.project.save_output(name));
        cluster.await_health();
        cluster
    }

    fn power_on(&self) {
        let lab = self.world.lab();
        for address in self.stack.nodes.keys().map(|host| lab.address(*host)) {
            if lab.talos().node(address).is_none() {
                let machine = self.world.wait(lab.talos().add(Hardware::new(address))).unwrap();
                self.world.wait(machine.wait_for(Mode::Maintenance));
            }
        }
    }

    /// By the present provider's own check, in a plan that must be empty.
    #[track_caller]
    fn await_health(&self) {
        self.project.put("health.tf", HEALTH);
        // In a plan, ours only warns.
        let is_healthy = || !self.project.assert_settled().text().contains("not healthy");
        self.world.wait(until("the cluster is healthy", is_healthy));
        std::fs::remove_file(self.project.path("health.tf")).unwrap();
    }

    fn look(&self) -> BTreeMap<u8, Seen> {
        let requests = self.world.requests();
        let see = |host: &u8| {
            let address = self.world.lab().address(*host);
            let machine = self.world.lab().talos().node(address).unwrap();
            let sent = requests
                .iter()
                .filter(|it| it["method"] == "ApplyConfiguration")
                .filter(|it| it["node"] == address.to_string());
            let (config, boots) = (machine.applied_config(), machine.boots());
            (*host, Seen { config, boots, configs_sent: sent.count() })
        };
        self.stack.nodes.keys().map(see).collect()
    }

    fn upgrade_with_talosctl(&self) {
        let node = self.world.lab().address(CONTROL_PLANE).to_string();
        self.project.exec("talosctl", &["-n", &node, "upgrade-k8s", "--to", "1.34.3"]).ok();
        self.await_health();
    }

    /// The plan is empty, but that siderolabs' provider takes our marks off sensitive arguments.
    #[track_caller]
    fn switch(&mut self) {
        let before = self.look();
        self.project.switch();
        if self.project.side() == Side::Upstream {
            let plan = self.project.plan();
            let outputs = plan.json["output_changes"].as_object().unwrap().values();
            let resources = plan.json["resource_changes"].as_array().unwrap().iter();
            for change in resources.map(|it| &it["change"]).chain(outputs) {
                assert!(change["before"] == change["after"], "{}", plan.ran.stdout);
            }
            self.project.run(&["apply", "saved.plan"]).ok();
            self.project.assert_settled();
        } else {
            self.project.assert_settled();
            self.project.try_apply().ok().says("0 added, 0 changed, 0 destroyed");
        }
        assert_eq!(self.look(), before);
    }

    /// Only these hosts get a config, and only one that asks for it reboots.
    #[track_caller]
    fn edit(&mut self, hosts: &[u8]) {
        let before = self.look();
        self.stack.edit(hosts, &mut self.rng);
        self.project.write(&self.stack.hcl());
        self.power_on();
        let changes = self.project.plan().changes();
        let replaced = changes.iter().filter(|it| it.contains("delete") && it.contains("create"));
        assert_eq!(replaced.count(), 0, "{changes:?}");
        self.project.run(&["apply", "saved.plan"]).ok();

        // siderolabs' provider leaves the Node of a machine that it resets.
        let gone = before.keys().last().unwrap();
        self.project.kubectl(&format!("delete node n{gone} --ignore-not-found"));
        self.await_health();
        for (host, now) in self.look() {
            let Some(before) = before.get(&host) else { continue };
            if hosts.contains(&host) {
                assert!(now.config.unwrap().contains(&format!("edit: e{gone}")), "n{host}");
                assert_eq!(now.boots - before.boots, u32::from(host == REBOOTING), "n{host}");
            } else {
                assert_eq!(now, *before, "n{host}");
            }
        }
    }
}
