//! A pool of many nodes, and a rolling replacement.

use std::time::Duration;

use serde_json::{Value, json};
use slipway_lab::Options;
use slipway_lab::talos::Mode;

use crate::support::{Project, World};
use crate::{Subject, Usage, medians, report, seconds, usage};

const FIRST_ID: u32 = 10_000;
const ROLLED: u32 = 3;
/// This brings the lab's boots and installs near to those of a real machine.
const SLOWER: u32 = 10;

fn cluster(subject: &Subject, world: &World, pool: &str) -> Project {
    let hcl = format!(
        r#"resource "slipway_cluster" "lab" {{
             name               = "lab"
             kubernetes_version = "v1.34.3"
             talos              = {{ version = "v1.12.6" }}
             proxmox            = {{}}
             network            = {{ addresses = "NET.11-NET.40", gateway = "NET.1/24", vip = "NET.10" }}
             control_plane      = {{ size = 1 }}
           }}
           resource "slipway_node_pool" "general" {{
             cluster = slipway_cluster.lab.handle
             name    = "general"
             {pool}
           }}"#
    );
    let project = subject.project(world, &hcl);
    project.apply();
    project.put("kubeconfig", project.state("slipway_cluster.lab")["kubeconfig"].as_str().unwrap());
    project
}

fn worker(project: &Project) -> Value {
    let nodes = project.state("slipway_node_pool.general")["nodes"].clone();
    nodes.as_object().unwrap().values().next().unwrap().clone()
}

/// The lab cannot run so many guests. So one worker is applied, and the rest are copies of its VM
/// and of its Node, each with its own name and mark.
fn add_copies(world: &World, project: &Project, count: u32) {
    let (proxmox, original) = (world.lab().proxmox(), worker(project));
    let (id, uuid) =
        (original["vm_id"].as_u64().unwrap() as u32, original["machine_id"].as_str().unwrap());
    let mut config = proxmox.vm(id).unwrap().config;
    config.retain(|key, _| !["meta", "digest", "vmgenid", "ide2", "net0"].contains(&key.as_str()));
    config.insert("virtio0".into(), "local-lvm:40".into());
    let mut node: Value =
        serde_json::from_str(&project.kubectl("get node lab-general-1 -o json").stdout).unwrap();
    node["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    // A real kubelet lists up to 50 of its images.
    let image = |n| json!({ "names": [format!("registry.example/app{n}@sha256:{}", "0".repeat(64)), format!("registry.example/app{n}:1.0")], "sizeBytes": 1 });
    node["status"]["images"] = (0..50).map(image).collect();
    let mut nodes = Vec::new();
    for number in 2..=count {
        let (new_id, new_uuid) =
            ((FIRST_ID + number).to_string(), uuid::Uuid::new_v4().to_string());
        let own = |text: &str| {
            let text = text
                .replace("lab-general-1", &format!("lab-general-{number}"))
                .replace(uuid, &new_uuid);
            text.replace(&format!("\"{id}\""), &format!("\"{new_id}\""))
                .replace(&format!("\\\"{id}\\\""), &format!("\\\"{new_id}\\\""))
        };
        let settings: Vec<_> =
            config.iter().map(|(key, value)| (key.as_str(), own(value))).collect();
        let params: Vec<_> = settings
            .iter()
            .map(|(key, value)| (*key, value.as_str()))
            .chain([("vmid", &*new_id)])
            .collect();
        let path = format!("/nodes/pve0{}/qemu", number % 3 + 1);
        world.wait(proxmox.call("POST", &path, &params)).unwrap();
        world.wait(proxmox.call("POST", &format!("{path}/{new_id}/status/start"), &[])).unwrap();
        nodes.push(own(&node.to_string()));
    }
    project.put(
        "nodes.json",
        &format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{}]}}"#, nodes.join(",")),
    );
    project.kubectl("create --validate=false -f nodes.json");
    proxmox.refresh_statistics();
    project.edit("size = 1\n", &format!("size = {count}\n"));
    project.apply().never_says("Warning");
}

/// How often the API server has been asked for all Nodes, by its own count.
fn node_lists(project: &Project) -> f64 {
    let metrics = project.kubectl("get --raw /metrics").stdout;
    let is_list = |line: &&str| {
        ["apiserver_request_total{", "resource=\"nodes\"", "verb=\"LIST\"", "scope=\"cluster\""]
            .iter()
            .all(|it| line.contains(it))
    };
    metrics
        .lines()
        .filter(is_list)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

pub fn refresh(subject: &Subject) {
    let [few, many] = [100, 1000].map(|nodes| {
        let world =
            World::with(Options { latency: Duration::from_millis(20), ..Options::default() });
        let project = cluster(subject, &world, "network = { dhcp = true }\nsize = 1\n");
        add_copies(&world, &project, nodes - 1);
        let plan =
            || usage(&project, "terraform-provi", "terraform", &["plan", "-detailed-exitcode"]);
        let before = world.lab().proxmox().requests().len();
        let first = plan();
        let requests = world.lab().proxmox().requests().split_off(before);
        let listings = requests.iter().filter(|it| it.path.ends_with("/cluster/resources")).count();
        // The lab lists them too, every two seconds, so the least count is the plan's own.
        let lists_during_plan = |_| {
            let before = node_lists(&project);
            plan();
            node_lists(&project) - before
        };
        let counts = [
            listings as f64,
            (0..7).map(lists_during_plan).fold(f64::MAX, f64::min),
            (requests.len() - listings) as f64 / f64::from(nodes),
        ];
        let [cpu_seconds] = medians(5, [&|| plan().cpu_seconds]);
        (Usage { cpu_seconds, ..first }, counts)
    });
    let ((used, [listings, lists, each]), (most, _)) = (few, many);
    report(
        "Listings of VMs to refresh 100 nodes",
        listings,
        1.0,
        &format!("the plan takes {:.1} s", used.seconds),
    );
    report("Lists of Nodes for them", lists, 1.0, "for a cluster and a pool");
    report("Other requests to Proxmox for each", each, 1.0, "with no change");
    report(
        "The provider's peak MiB for them",
        used.peak_mib,
        40.0,
        &format!("{:.0} for 1,000", most.peak_mib),
    );
    let detail = format!("{:.3} and {:.3} s", most.cpu_seconds, used.cpu_seconds);
    report(
        "Its CPU time for 1,000, against 100",
        most.cpu_seconds / used.cpu_seconds,
        11.0,
        &detail,
    );
}

pub fn rollout(subject: &Subject) {
    let world = World::start();
    let project = cluster(subject, &world, &format!("size = {ROLLED}\n"));
    world.lab().talos().slow_down(SLOWER);
    project.edit("name    = \"general\"", "name = \"general\"\ngeneration = \"2\"");
    let ours = seconds(|| project.try_apply().ok());
    let nodes = project.state("slipway_node_pool.general")["nodes"].clone();
    let nodes = nodes.as_object().unwrap().iter().zip(50..);
    let floor: f64 = nodes
        .map(|((name, node), host)| replace_directly(&world, &project, name, node, host))
        .sum();
    let detail = format!("{ours:.0} s, and direct calls take {floor:.0} s");
    report(
        &format!("Replacing {ROLLED} workers, against the servers' own time"),
        ours / floor,
        1.15,
        &detail,
    );
}

/// The same steps, each as soon as the one before it has ended. It returns their seconds.
fn replace_directly(world: &World, project: &Project, name: &str, node: &Value, host: u8) -> f64 {
    let (proxmox, fleet, address) =
        (world.lab().proxmox(), world.lab().talos(), world.lab().address(host));
    let (id, old_address) =
        (node["vm_id"].as_u64().unwrap() as u32, node["address"].as_str().unwrap());
    let (old, new_id, new_name) = (
        proxmox.vm(id).unwrap(),
        (FIRST_ID + u32::from(host)).to_string(),
        format!("direct-{host}"),
    );
    let config = fleet.node(old_address.parse().unwrap()).unwrap().applied_config().unwrap();
    project.put("direct.yaml", &config.replace(name, &new_name));
    let (cdrom, ipconfig) = (
        format!("{},media=cdrom", slipway_lab::proxmox::TALOS_ISO),
        old.config["ipconfig0"].replace(old_address, &address.to_string()),
    );
    let vm = [
        ("vmid", &*new_id),
        ("virtio0", "local-lvm:40"),
        ("ide0", &cdrom),
        ("ide2", "local-lvm:cloudinit"),
        ("boot", "order=virtio0;ide0"),
        ("net0", "virtio,bridge=vmbr0"),
        ("ipconfig0", &ipconfig),
    ];
    let call = |method, path: String, params: &[(&str, &str)]| {
        world
            .wait(proxmox.call(method, &format!("/nodes/{}/qemu{path}", old.node), params))
            .unwrap();
    };
    seconds(|| {
        call("POST", String::new(), &vm);
        call("POST", format!("/{new_id}/status/start"), &[]);
        world.wait(fleet.node(address).unwrap().wait_for(Mode::Maintenance));
        project
            .exec(
                "talosctl",
                &["apply-config", "--insecure", "-n", &address.to_string(), "-f", "direct.yaml"],
            )
            .ok();
        for condition in ["create", "condition=Ready"] {
            project.kubectl(&format!("wait node/{new_name} --for={condition} --timeout=300s"));
        }
        project.kubectl(&format!("drain {name} --ignore-daemonsets"));
        project.kubectl(&format!("delete node {name}"));
        call("POST", format!("/{id}/status/shutdown"), &[]);
        call("DELETE", format!("/{id}"), &[]);
    })
}
