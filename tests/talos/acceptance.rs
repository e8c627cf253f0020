//! A cluster's life on the user's own machines: `make acceptance`.
//! See `docs/contributing/acceptance-talos.md`.

mod nodes;
mod readiness;

use std::env;
use std::time::Instant;

use serde_json::Value;
use slipway_lab::talos::{Hardware, Mode};

use crate::cluster::Cluster;
use crate::siderolabs::SIDEROLABS;
use crate::support::{Cli, World, acceptance};
use nodes::Nodes;
use readiness::Readiness;

const NODES: &str = "SLIPWAY_TALOS_NODES";

#[test]
#[ignore = "installs and wipes four real machines; see `make acceptance`"]
fn on_your_own_nodes() {
    acceptance::require_consent(&[NODES]);
    let world = World::start();
    let nodes = Nodes::claim(&world, &env::var(NODES).unwrap()).unwrap_or_else(|it| panic!("{it}"));
    let step = |name: &str, work: fn(&Nodes)| {
        let started = Instant::now();
        println!("{name}...");
        work(&nodes);
        println!("{name}: passed in {} s", started.elapsed().as_secs());
    };
    step("create", create);
    step("patch", patch);
    step("upgrade", upgrade);
    step("shrink", shrink);
    step("restore", restore);
    step("destroy", destroy);
}

fn create(nodes: &Nodes) {
    apply(nodes);
    nodes.save_output("talosconfig");
    nodes.talosctl("kubeconfig kubeconfig");
    assert_eq!(voters(nodes), 3);
    assert_runs_its_version(nodes);
}

fn patch(nodes: &Nodes) {
    nodes.kubectl("create namespace exempt");
    // A pod needs this, and the controller that makes it may be slow or, in the lab, absent.
    nodes.exec("kubectl", &["create", "serviceaccount", "default", "--namespace=exempt"]);
    let try_privileged_pod = |server: &String| {
        let run = "run probe --image=none --privileged --namespace=exempt --dry-run=server";
        let arguments = format!("{run} --server=https://{server}:6443");
        nodes.exec("kubectl", &arguments.split(' ').collect::<Vec<_>>())
    };
    for server in &nodes.control_planes {
        try_privileged_pod(server).says("violates PodSecurity");
    }
    nodes.set("exempt_namespace", "exempt");
    apply_one_at_a_time(nodes);
    for server in &nodes.control_planes {
        try_privileged_pod(server).ok();
    }
}

fn upgrade(nodes: &Nodes) {
    nodes.set("upgraded", true);
    apply_one_at_a_time(nodes);
    assert_runs_its_version(nodes);
}

fn shrink(nodes: &Nodes) {
    nodes.set("control_planes", &nodes.control_planes[..1]);
    apply(nodes);
    assert_eq!((voters(nodes), nodes.node_names().len()), (1, 2));
    nodes.await_blank(&nodes.control_planes[1..]).unwrap();
}

/// Follows `docs/runbooks/lost-quorum.md`.
fn restore(nodes: &Nodes) {
    nodes.kubectl("create secret generic before --from-literal=word=kept");
    nodes.talosctl("etcd snapshot saved.snapshot");
    nodes.kubectl("create secret generic after --from-literal=word=lost");
    let wipe = "--system-labels-to-wipe=EPHEMERAL --system-labels-to-wipe=STATE";
    nodes.talosctl(&format!("reset --graceful=false --reboot --wait=false {wipe}"));
    nodes.await_blank(&nodes.control_planes[..1]).unwrap();

    nodes.set("restore_snapshot", "saved.snapshot");
    apply(nodes);
    nodes.set("restore_snapshot", Value::Null);
    apply(nodes);
    let words = nodes
        .kubectl("get secrets -o go-template={{range.items}}{{.data.word|base64decode}}{{end}}");
    assert_eq!(words.stdout, "kept");
    assert_eq!((voters(nodes), nodes.node_names().len()), (1, 2));
}

fn destroy(nodes: &Nodes) {
    nodes.carry_out("destroy").ok();
    assert_eq!(nodes.addresses(), [""; 0]);
    nodes.await_blank(nodes.all()).unwrap();
}

/// Applies, checks that the next plan is empty, and returns the provider's log.
fn apply(nodes: &Nodes) -> String {
    let log = nodes.carry_out("apply").ok().stderr;
    nodes.assert_settled();
    log
}

fn apply_one_at_a_time(nodes: &Nodes) {
    let mut log = String::new();
    let readiness = Readiness::during(nodes, &nodes.control_planes, || log = apply(nodes));
    print!("{readiness}");
    readiness.check_restarted_in_turn().unwrap_or_else(|error| panic!("{error}\n{log}"));
}

/// The members of etcd that are not learners, which is the table's last column.
fn voters(nodes: &Nodes) -> usize {
    let table = nodes.talosctl("etcd members").stdout;
    table.lines().filter(|line| line.trim_end().ends_with("false")).count()
}

fn assert_runs_its_version(nodes: &Nodes) {
    let version = nodes.output("kubernetes_version");
    let version = version.as_str().unwrap();
    for server in &nodes.control_planes {
        nodes.kubectl(&format!("get --raw /readyz --server=https://{server}:6443"));
        nodes.kubectl(&format!("get --raw /version --server=https://{server}:6443")).says(version);
    }
    assert_eq!(nodes.nodes("status.nodeInfo.kubeletVersion"), [version; 4]);
}

/// Powers on those of the four machines that the lab lacks, and lists all as a user would.
fn four_machines(world: &World) -> String {
    let (lab, addresses) = (world.lab(), [11, 12, 13, 21].map(|host| world.lab().address(host)));
    for address in addresses.into_iter().filter(|it| lab.talos().node(*it).is_none()) {
        let machine = world.wait(lab.talos().add(Hardware::new(address))).unwrap();
        world.wait(machine.wait_for(Mode::Maintenance));
    }
    addresses.map(|address| address.to_string()).join(",")
}

#[test]
fn it_needs_consent_and_four_blank_nodes() {
    let cluster = Cluster::planned(Cli::Tofu, SIDEROLABS, &[13]);
    cluster.run(&["apply", "-auto-approve", "-target=talos_machine_configuration_apply.this"]).ok();
    cluster.world.wait(cluster.machine(13).wait_for(Mode::Configured));
    let list = four_machines(&cluster.world);
    let configs = cluster.calls("ApplyConfiguration");
    acceptance::assert_refused("acceptance::on_your_own_nodes", "", &[(NODES, list.clone())]);
    acceptance::assert_refused("acceptance::on_your_own_nodes", "1", &[(NODES, String::new())]);

    let refusal = |list: &str| Nodes::claim(&cluster.world, list).err().unwrap();
    let in_use = cluster.address(13);
    assert!(refusal(&list).starts_with(&format!("{in_use} is not a blank node")));
    for wrong in [list.replace(&in_use, &cluster.address(12)), cluster.address(11)] {
        assert!(refusal(&wrong).contains("is not four different addresses"));
    }
    assert_eq!(cluster.calls("ApplyConfiguration"), configs);
    assert_eq!(cluster.calls("Reset"), [""; 0]);
}

mod soak {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    fn modes(world: &World) -> Vec<Mode> {
        world.lab().talos().nodes().iter().map(|node| node.mode()).collect()
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn it_passes_in_the_lab() {
        let world = World::start();
        acceptance::run("acceptance::on_your_own_nodes", "1", &[(NODES, four_machines(&world))]);
        assert!(world.requests().iter().any(|call| call["method"] == "EtcdRecover"));
        assert_eq!(modes(&world), [Mode::Maintenance; 4]);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn it_leaves_the_nodes_blank_after_a_failure() {
        let world = World::start();
        let nodes = Nodes::claim(&world, &four_machines(&world)).unwrap();
        create(&nodes);
        assert_eq!(modes(&world), [Mode::Configured; 4]);
        nodes.set("kubernetes_to", "v1.36.0");
        assert!(catch_unwind(AssertUnwindSafe(move || upgrade(&nodes))).is_err());
        assert_eq!(modes(&world), [Mode::Maintenance; 4]);
    }
}
