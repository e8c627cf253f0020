//! What the first plan refuses. No cluster runs here.

use serde_json::{Value, json};
use slipway_lab::proxmox::{Effect, Fault};

use crate::distribution::Distribution::{self, Talos};
use crate::distribution::on_both;
use crate::site::Site;
use crate::support::Cli;

/// A path, a wrong value, the argument that the error must point at, and what it must say.
fn mistakes() -> Vec<(&'static str, Value, &'static str, &'static str)> {
    let network = |key: &str, value: Value| {
        let mut network =
            json!({ "addresses": "NET.11-NET.40", "gateway": "NET.1/24", "vip": "NET.10" });
        network[key] = value;
        network
    };
    let talos = |key: &str, value: Value| json!({ "version": "v1.12.6", key: value });
    let check = |expression| json!({ "a": { "api_version": "v1", "kind": "Node", "expression": expression } });
    vec![
        ("cluster.name", json!("My Lab"), "name", "lower-case letters"),
        ("cluster.control_plane", json!({ "size": 2 }), "size", "Use an odd number"),
        (
            "cluster.control_plane",
            json!({ "size": 3, "machine": { "memory": 16 } }),
            "memory",
            "For 4 GiB, write 4096",
        ),
        (
            "cluster.control_plane",
            json!({ "size": 1, "replace": ["lab-cp-1"] }),
            "replace",
            "has never had a node",
        ),
        (
            "cluster.network",
            network("vip", json!("NET.11")),
            "addresses",
            "is the cluster's `vip`, so no machine may take it",
        ),
        (
            "cluster.network",
            network("vip", json!("127.78.0.10")),
            "vip",
            "must be a host of the subnet",
        ),
        ("cluster.network", network("vip", json!(null)), "network", "Set `vip` here"),
        (
            "cluster.network",
            network("gateway", json!("127.78.0.1/24")),
            "addresses",
            "not a host of the gateway's subnet",
        ),
        (
            "cluster.network",
            network("gateway", json!("NET.1")),
            "gateway",
            "the length of its prefix",
        ),
        ("cluster.network", network("gateway", json!("NET.0/24")), "gateway", "names the subnet"),
        (
            "cluster.network",
            network("addresses", json!("NET.11-NET.12")),
            "size",
            "no room for lab-cp-3: no address",
        ),
        (
            "cluster.network",
            network("addresses", json!("NET.11-NET.40,NET.12")),
            "addresses",
            "is in two of the ranges",
        ),
        ("cluster.proxmox", json!({ "hosts": ["pve1"] }), "hosts", "It has pve01, pve02, pve03"),
        (
            "cluster.proxmox",
            json!({ "datastore_id": "ceph" }),
            "datastore_id",
            "It has local, local-lvm, shared",
        ),
        (
            "cluster.proxmox",
            json!({ "iso_datastore_id": "local-lvm" }),
            "iso_datastore_id",
            "It has local, shared",
        ),
        ("cluster.proxmox", json!({ "bridge": "vmbr9" }), "bridge", "It has vmbr0, vmbr1"),
        ("cluster.proxmox", json!({ "bridge": "vmbr0,tag=7" }), "bridge", "is not a name"),
        ("cluster.proxmox", json!({ "pool_id": "k8s" }), "pool_id", "Proxmox has no pool"),
        ("cluster.proxmox", json!({ "cpu_type": "x86-v2" }), "cpu_type", "x86-64-v2-AES"),
        ("cluster.proxmox", json!({ "tags": ["slipway.other.cp"] }), "tags", "Slipway's own tags"),
        ("cluster.talos", talos("version", json!("v1.12.66")), "version", "v1.12.6"),
        ("cluster.talos", talos("version", json!("v1.12")), "version", "not a full release"),
        (
            "cluster.talos",
            talos("extensions", json!(["iscsi"])),
            "extensions",
            "siderolabs/iscsi-tools",
        ),
        (
            "cluster.talos",
            talos("config_patches", json!(["machine: {sysctl: {}}"])),
            "config_patches",
            "sysctls",
        ),
        (
            "cluster.talos",
            talos("config_patches", json!(["@patch.yaml"])),
            "config_patches",
            "use `file(",
        ),
        (
            "cluster.talos",
            talos("config_patches", json!(["machine: {install: {disk: /dev/sda}}"])),
            "talos",
            "sets the install disk",
        ),
        (
            "cluster.talos",
            talos("secrets", json!("cluster: {id: S3cretValueOfMine}")),
            "secrets",
            "is missing",
        ),
        (
            "cluster.talos",
            talos("config_patches", json!(["machine: {install: {image: other}}"])),
            "talos",
            "sets the installer",
        ),
        (
            "cluster.talos",
            talos("config_patches", json!(["machine: {kubelet: {image: 'kubelet:v1.33.0'}}"])),
            "talos",
            "another version of Kubernetes",
        ),
        (
            "cluster.network",
            network("addresses", json!("NET.11-NET.14")),
            "size",
            "no room for lab-general-2: no address",
        ),
        (
            "cluster.kubernetes_version",
            json!("v1.28.0"),
            "kubernetes_version",
            "runs Kubernetes v1.30 to v1.35",
        ),
        ("cluster.health_checks", check("object.status ="), "expression", "Syntax error"),
        ("cluster.storage_checks", json!(["ceph"]), "storage_checks", "longhorn"),
        (
            "cluster.registries",
            json!({ "r.example": { "username": "a" } }),
            "registries",
            "set both",
        ),
        ("pool.name", json!("cp"), "name", "the name of the control plane"),
        ("pool.proxmox", json!({ "hosts": ["pve4"] }), "hosts", "It has pve01, pve02, pve03"),
        ("pool.proxmox", json!({ "pci_mappings": ["nvidia"] }), "pci_mappings", "It has gpu"),
        (
            "pool.proxmox",
            json!({ "pci_mappings": ["gpu"], "hosts": ["pve01"] }),
            "size",
            "pve01 lacks a device of the PCI mappings gpu",
        ),
        (
            "pool.talos",
            json!({ "extensions": ["siderolabs/nvidia"] }),
            "extensions",
            "has no extension",
        ),
        ("pool.labels", json!({ "tier": "a b" }), "labels", "up to 63 letters"),
        ("pool.taints", json!(["gpu=true"]), "taints", "is not a taint"),
        ("pool.taints", json!(["gpu=true:Never"]), "taints", "an effect such as NoSchedule"),
        (
            "pool.network",
            json!({ "addresses": "NET.5-NET.20" }),
            "addresses",
            "is the cluster's `vip`",
        ),
        ("pool.network", json!({ "dhcp": true, "gateway": "NET.1/24" }), "dhcp", "leave out"),
        (
            "pool.machine",
            json!({ "extra_disks": { "a,ro=1": { "size": 1 } } }),
            "extra_disks",
            "becomes a serial number",
        ),
        ("pool.machine", json!({ "cores": 500 }), "size", "CPUs"),
    ]
}

/// Those that are the same on Talos are left out.
fn mistakes_on_k3s() -> Vec<(&'static str, Value, &'static str, &'static str)> {
    let k3s = |key: &str, value: &str| json!({ "template": "debian-template", key: value });
    let database = "mysql://k3s:S3cretValueOfMine@tcp(NET.5:3306)/k3s";
    vec![
        ("cluster.k3s", json!({}), "k3s", "Set `template`"),
        ("cluster.k3s", k3s("template", "debian"), "template", "It has debian-template (9000)"),
        ("cluster.k3s", k3s("config", "disabel: [traefik]"), "config", "disable"),
        (
            "cluster.k3s",
            k3s("config", "node-ip: NET.11"),
            "config",
            "every node would get the same",
        ),
        ("cluster.k3s", k3s("config", "etcd-s3-secret-key: a"), "config", "to `secret_config`"),
        ("cluster.k3s", k3s("config", "etcd-arg: [wal-dir=/wal]"), "config", "own `data-dir`"),
        ("cluster.k3s", k3s("config", "token: mine"), "config", "use `k3s.token`"),
        ("cluster.k3s", k3s("config", "cluster-init: true"), "config", "cluster-init"),
        ("cluster.k3s", k3s("datastore_endpoint", database), "k3s", "32 or more random characters"),
        ("cluster.k3s", k3s("datastore_endpoint", "sql:/k3s"), "datastore_endpoint", "mysql://"),
        ("cluster.talos", json!({ "version": "v1.12.6" }), "k3s", "either"),
        ("cluster.kubernetes_version", json!("v1.34.77"), "kubernetes_version", "v1.34.77+k3s1"),
        ("cluster.control_plane", json!({ "size": 2 }), "size", "Use an odd number"),
        ("cluster.manifests", json!({ "slipway-kube-vip": "{}" }), "manifests", "Slipway's own"),
        ("pool.k3s", json!({ "config": "disable: [traefik]" }), "config", "disable"),
        ("pool.k3s", json!({ "template": "4711" }), "template", "Proxmox has no template"),
        ("pool.talos", json!({ "extensions": [] }), "talos", "runs k3s, and so must its pools"),
    ]
}

/// HCL with one argument on each line, so that the line of an error names its argument.
fn hcl(value: &Value) -> String {
    match value {
        Value::Object(fields) => format!(
            "{{\n{}}}",
            fields.iter().map(|(key, it)| format!("{key:?} = {}\n", hcl(it))).collect::<String>()
        ),
        other => other.to_string(),
    }
}

on_both!(each_mistake_gets_one_error_on_its_argument_and_changes_nothing);

fn each_mistake_gets_one_error_on_its_argument_and_changes_nothing(on: Distribution) {
    let site = Site::planned(on, Cli::Terraform, 3, Some(2));
    site.run(&["plan"]).ok().says("Join lab-cp-3").says("The steps for pool general of lab");
    let valid: Value =
        serde_json::from_slice(&std::fs::read(site.path("main.tf.json")).unwrap()).unwrap();
    site.put("main.tf.json", &json!({ "terraform": valid["terraform"] }).to_string());
    for (path, wrong, argument, cause) in on.either(mistakes(), mistakes_on_k3s()) {
        let (owner, name) = path.split_once('.').unwrap();
        let blocks =
            [("cluster", "slipway_cluster", "lab"), ("pool", "slipway_node_pool", "general")].map(
                |(own, kind, label)| {
                    let mut body = valid["resource"][kind][label].clone();
                    if own == owner {
                        body[name] = wrong.clone();
                    }
                    let lines: String = body
                        .as_object()
                        .unwrap()
                        .iter()
                        .map(|(key, it)| format!("{key} = {}\n", hcl(it)))
                        .collect();
                    format!("resource {kind:?} {label:?} {{\n{lines}}}\n")
                },
            );
        site.put("main.tf", &blocks.concat());
        let ran = site.try_apply().fails_with(cause);
        let (_, error) = ran.stderr.split_once("Error: ").unwrap();
        let shown = error.split_once(" on main.tf line ").unwrap().1.split("\n\n").next().unwrap();
        let is_named =
            |it: &str| shown.contains(&format!("{it} = ")) || shown.contains(&format!("{it}\" = "));
        assert!(is_named(argument), "{path}: {error}");
    }
    assert!(site.proxmox().requests().iter().all(|it| it.method == "GET"));
    assert!(site.world.requests().iter().all(|it| it["method"] == "GET" || it["method"] == "HEAD"));
}

#[test]
fn a_plan_works_with_unknown_values_and_with_proxmox_down() {
    for cli in Cli::BOTH {
        let site = Site::planned(Talos, cli, 3, Some(2));
        site.proxmox().inject(Fault::on("*", "/**", Effect::Html(502)).always());
        site.run(&["plan"]).ok().says("Proxmox did not answer the plan").says("2 to add");
        site.set("resource.terraform_data.late", json!({ "input": "2" }));
        for path in [
            "pool.size",
            "pool.machine.cores",
            "cluster.network.vip",
            "cluster.name",
            "cluster.talos.version",
            "provider.slipway.proxmox.endpoint",
        ] {
            site.set(path, "${terraform_data.late.output}");
            site.run(&["plan"]).ok().says("3 to add");
        }
    }
}
