//! Clusters of each origin are adopted as the guide says, and then get new machines.

use std::fs;

use regex_lite::Regex;
use serde_json::json;

use crate::distribution::Distribution::{self, K3s, Talos};
use crate::site::{CLUSTER, POOL, Site};
use crate::story::step;
use crate::support::hosts::{Shell, SshKey};
use crate::support::{Cli, in_checkout, until};

mod talos {
    use super::*;

    #[test]
    fn a_cluster_of_the_released_module() {
        let site = from_module(Talos, Cli::Terraform, "talos", "[1, 2, 3]");
        step(&site, the_module_is_copied_and_plans_nothing);
        step(&site, wrong_imports_are_refused);
        is_adopted_and_renewed(&site, &[11, 12, 13], &[21]);
    }

    #[test]
    fn no_edit_of_an_imported_cluster_harms_what_it_does_not_name() {
        let site = origin(Talos, Cli::Terraform, "tests/cluster/origins/siderolabs");
        let node = |name, kind, number| {
            format!("{name} = {{ type = {kind:?}, address = \"NET.{number}\" }}\n")
        };
        let more = [
            node("second", "controlplane", 12),
            node("third", "controlplane", 13),
            node("lab-general-7", "worker", 22),
        ];
        site.edit("    worker  =", &(more.concat() + "worker ="));
        site.edit("[\"talos\"]", "each.value.type == \"worker\" ? [] : [\"control\"]");
        start(&site);
        site.world.wait(until("every Node", || site.node_names().len() == 5));
        step(&site, |site| adopt(site, &[11, 12, 13], &[21]));
        step(&site, a_second_pool_is_imported_and_keeps_a_name_like_those_of_the_first);
        step(&site, the_endpoint_keeps_a_node_that_can_hold_it);
    }

    #[test]
    fn a_cluster_of_node_resources() {
        let site = Site::example(Talos, Cli::Tofu, "talos-proxmox");
        let nodes = json!({
            "cp1": { "role": "controlplane", "host": "pve01", "number": 11 },
            "worker1": { "role": "worker", "host": "pve02", "number": 21 },
        });
        site.put("terraform.tfvars.json", &json!({ "nodes": nodes }).to_string());
        start(&site);
        is_adopted_and_renewed(&site, &[11], &[21]);
        // Talos's own Flannel would compete with the user's CNI.
        assert!(site.config_of("lab-cp-1").contains("name: none"));
    }

    #[test]
    fn a_cluster_of_bpg_and_siderolabs() {
        let site = origin(Talos, Cli::Tofu, "tests/cluster/origins/siderolabs");
        start(&site);
        is_adopted_and_renewed(&site, &[11], &[21]);
        assert!(site.config_of("lab-general-1").contains("262144"));
        step(&site, it_is_imported_again_once_its_state_is_lost);
    }
}

mod k3s {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_cluster_of_the_released_module() {
        let site = from_module(K3s, Cli::Tofu, "k3s", "[1, 2, 3]");
        step(&site, the_module_is_copied_and_plans_nothing);
        step(&site, wrong_imports_are_refused);
        is_adopted_and_renewed(&site, &[11, 12, 13], &[21]);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_cluster_of_node_resources_with_a_database_and_a_load_balancer() {
        let site = origin(K3s, Cli::Terraform, "examples/k3s-proxmox-external-db");
        // The load balancer is the user's, and has to know where new servers will be.
        let support = fs::read_to_string(site.path("support.tf")).unwrap();
        let servers = r#"6443 = { for n in range(11, 15) : n => cidrhost(var.subnet, n) }"#;
        site.put("support.tf", &support.replace("6443 = local.servers", servers));
        start(&site);
        is_adopted_and_renewed(&site, &[11, 12], &[21]);
        assert_eq!(site.state(CLUSTER)["network"]["vip"], json!(null));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_cluster_of_another_installer() {
        let site = origin(K3s, Cli::Terraform, "tests/cluster/origins/k3s-by-hand");
        site.apply();
        step(&site, it_is_installed_with_flags_and_sqlite_is_refused);
        is_adopted_and_renewed(&site, &[11], &[21]);
        site.kubectl("get node lab-general-1 --show-labels").says("tier=old");
        let config = site.config_of("lab-cp-1");
        assert!(["lab.test", "S3cretOfMine"].iter().all(|it| config.contains(it)), "{config}");
        step(&site, it_is_imported_again_once_its_state_is_lost);
    }
}

fn origin(on: Distribution, cli: Cli, folder: &str) -> Site {
    Site::of(on, |world| {
        let (project, key) = (world.copy_of(cli, folder), SshKey::generate());
        project.put(".ssh/id_ed25519", &key.private);
        project.put(".ssh/id_ed25519.pub", &key.public);
        fs::create_dir(project.path("slipway")).unwrap();
        let released = in_checkout("tests/release/modules");
        project.exec("cp", &["-R", released.to_str().unwrap(), "slipway/"]).ok();
        project.init();
        project
    })
}

fn from_module(on: Distribution, cli: Cli, name: &str, control_planes: &str) -> Site {
    let site = origin(on, cli, &format!("tests/cluster/origins/{name}-module"));
    site.edit("[1, 2, 3]", control_planes);
    site.edit("[1, 2]", "[1]");
    start(&site);
    site
}

fn start(site: &Site) {
    site.apply();
    site.save_output("kubeconfig");
    if site.distribution == Talos {
        site.save_output("talosconfig");
    }
    let write = || site.exec("kubectl", &["create", "configmap", "kept"]).code == Some(0);
    site.world.wait(until("the API", write));
    site.world.wait(until("the Nodes", || site.node_names().len() > 1));
}

fn the_module_is_copied_and_plans_nothing(site: &Site) {
    site.exec("cp", &["-R", "slipway/modules", "modules"]).ok();
    fs::remove_dir_all(site.path("slipway")).unwrap();
    site.run(&["plan"]).fails();
    site.edit("./slipway/modules/", "./modules/");
    site.init();
    site.assert_settled();
}

/// As k3s's own script would, with the settings in the unit.
fn it_is_installed_with_flags_and_sqlite_is_refused(site: &Site) {
    let install = |number: u8, unit: &str, arguments: &str, variables: &str| {
        let (host, url) = (site.world.host(number), site.world.hosts().release_url());
        host.wait_for_cloud_init();
        let script = format!(
            "cd /usr/local/bin
            curl -fsS -o k3s {url}/v1.34.3+k3s1/k3s$(uname -m | sed 's/x86_64//; s/aarch64/-arm64/')
            chmod +x k3s; ln -sf k3s kubectl; cd /etc/systemd/system
            printf '%s\\n' {variables} >{unit}.service.env
            printf '%s\\n' '[Service]' Type=notify KillMode=process TimeoutStartSec=0 Restart=always \
              EnvironmentFile=-$PWD/{unit}.service.env 'ExecStart=/usr/local/bin/k3s {arguments}' \
              '[Install]' WantedBy=multi-user.target >{unit}.service
            systemctl enable --now {unit}"
        );
        host.sh(&script).ok();
        host
    };
    let flags =
        "server --cluster-domain lab.test --etcd-s3-secret-key S3cretOfMine --disable traefik";
    let server = install(11, "k3s", flags, "K3S_TOKEN=by-hand");
    let join = format!("K3S_TOKEN=by-hand K3S_URL=https://{}:6443", server.address());
    install(21, "k3s-agent", "agent --node-label tier=old", &join);
    let kubeconfig = server.sh("cat /etc/rancher/k3s/k3s.yaml").ok().stdout;
    site.put("kubeconfig", &kubeconfig.replace("127.0.0.1", &server.address().to_string()));
    site.kubectl("create configmap kept");

    try_import(site, CLUSTER, &id(site, "lab", &[11])).fails_with("cluster-init: true");
    server
        .sh("echo 'cluster-init: true' >/etc/rancher/k3s/config.yaml; systemctl restart k3s")
        .ok();
    server.until("kubectl get configmap kept");
}

/// Names the VMs at these host numbers.
fn id(site: &Site, name: &str, numbers: &[u8]) -> String {
    let vm = |number: &u8| {
        let address = format!("ip={}/", site.world.lab().address(*number));
        let has_it = |id: &u32| {
            site.proxmox()
                .vm(*id)
                .unwrap()
                .config
                .get("ipconfig0")
                .is_some_and(|it| it.contains(&address))
        };
        site.proxmox().vm_ids().into_iter().find(has_it).unwrap().to_string()
    };
    format!("{name}:{}", Vec::from_iter(numbers.iter().map(vm)).join(","))
}

/// The user's own way in. On k3s, each host is one that the user has connected to before.
fn provider(site: &Site) -> String {
    let login = match site.distribution {
        Talos => format!("talosconfig = file({:?})", site.path("talosconfig")),
        K3s => {
            let line = |host: &slipway_lab::hosts::Host| {
                let key = host.sh("cat /etc/ssh/ssh_host_ed25519_key.pub").ok().stdout;
                format!("{} {key}", host.address())
            };
            site.put(
                ".ssh/known_hosts",
                &String::from_iter(site.world.hosts().hosts().iter().map(line)),
            );
            let [key, known] = ["id_ed25519", "known_hosts"].map(|it| site.path(".ssh").join(it));
            format!(
                "ssh = {{ user = \"k3s\", private_key = file({key:?}), known_hosts_file = {known:?} }}"
            )
        }
    };
    format!("provider \"slipway\" {{\n{login}\n}}\n")
}

fn import_block(to: &str, id: &str) -> String {
    format!("import {{\nto = {to}\nid = {id:?}\n}}\n")
}

/// In a folder of its own.
fn try_import(site: &Site, to: &str, id: &str) -> crate::support::Ran {
    let project = site.world.project(site.cli, &(provider(site) + &import_block(to, id)));
    project.run(&["plan", "-generate-config-out=generated.tf"])
}

fn wrong_imports_are_refused(site: &Site) {
    let other_role = site.distribution.either("it is a control plane", "does not run a k3s agent");
    for (to, id, cause) in [
        (CLUSTER, id(site, "lab", &[11, 12]), "the cluster has another control plane"),
        (CLUSTER, id(site, "lab", &[11, 11]), "twice"),
        (CLUSTER, "lab:4711".into(), "4711"),
        (CLUSTER, "lab".into(), "NAME:VMID"),
        (POOL, id(site, "general", &[11]), other_role),
    ] {
        try_import(site, to, &id).fails().says(cause);
    }
    let protect = |value| {
        let vm_id = id(site, "", &[21])[1..].to_owned();
        let host = site.proxmox().vm(vm_id.parse().unwrap()).unwrap().node;
        let path = format!("/nodes/{host}/qemu/{vm_id}/config");
        site.world.wait(site.proxmox().call("PUT", &path, &[("protection", value)])).unwrap();
    };
    protect("1");
    try_import(site, POOL, &id(site, "general", &[21])).fails().says("--protection 0");
    protect("0");
    if site.distribution == K3s {
        let hcl = provider(site) + &import_block(POOL, &id(site, "general", &[21]));
        let project = site.world.project(site.cli, &hcl);
        let stranger = format!("NET.21 {}", SshKey::generate().public);
        for (known, cause) in [("", "no host is trusted on first use"), (&stranger, "host key")] {
            site.put(".ssh/known_hosts", known);
            project.run(&["plan", "-generate-config-out=generated.tf"]).fails().says(cause);
        }
    }
}

/// Differs once any VM, Talos node or k3s service has started again.
fn starts(site: &Site) -> Vec<String> {
    let vms = site.proxmox().vm_ids().into_iter().map(|id| site.proxmox().vm(id).unwrap());
    let mut starts = Vec::from_iter(vms.map(|it| format!("{} {:?}", it.starts, it.pending)));
    match site.distribution {
        Talos => starts.extend(
            site.world
                .lab()
                .talos()
                .nodes()
                .iter()
                .map(|it| format!("{} {:?}", it.boots(), it.applied_config())),
        ),
        K3s => starts.extend(
            site.world
                .hosts()
                .hosts()
                .iter()
                .map(|it| it.sh("systemctl show k3s k3s-agent -p InvocationID").stdout),
        ),
    }
    starts
}

/// Changes the first such argument of a generated resource.
#[track_caller]
fn set(site: &Site, address: &str, argument: &str, value: &str) {
    let text = fs::read_to_string(site.path("generated.tf")).unwrap();
    let start = text.find(&format!("resource \"{}\"", address.replace('.', "\" \""))).unwrap();
    let old =
        Regex::new(&format!(r"(?ms)^(  {argument} +=) \{{$.*?^  \}}|^( +{argument} +=)[^\n]*"))
            .unwrap();
    assert!(old.is_match(&text[start..]), "no {argument} in {text}");
    let rest = old.replace(&text[start..], format!("$1$2 {value}"));
    site.put("generated.tf", &format!("{}{rest}", &text[..start]));
}

fn adopt(site: &Site, control_planes: &[u8], workers: &[u8]) {
    let before = starts(site);
    let mut hcl = provider(site)
        + &import_block(CLUSTER, &id(site, "lab", control_planes))
        + &import_block(POOL, &id(site, "general", workers));
    let addresses = site.exec(site.cli.program(), &["state", "list"]).stdout;
    // They are refreshed once more, and their provider needs the credentials that go.
    if addresses.contains("kubernetes_") {
        hcl += "provider \"kubernetes\" { config_path = \"kubeconfig\" }\n";
    }
    let blocks = addresses.lines().filter(|it| !it.starts_with("data."));
    let blocks = blocks.map(|it| it.split(['.', '[']).take(2).collect::<Vec<_>>().join("."));
    for from in std::collections::BTreeSet::from_iter(blocks) {
        hcl += &format!("removed {{\nfrom = {from}\nlifecycle {{ destroy = false }}\n}}\n");
    }
    for file in fs::read_dir(site.path("")).unwrap().flatten().map(|it| it.path()) {
        if file.extension().is_some_and(|it| it == "tf" || it == "json") {
            fs::remove_file(file).unwrap();
        }
    }
    site.write(&hcl);
    site.init();
    site.run(&["plan", "-generate-config-out=generated.tf"])
        .ok()
        .says("2 to import, 0 to add")
        .says("0 to destroy");
    let generated = fs::read_to_string(site.path("generated.tf")).unwrap();
    assert!(!generated.contains("S3cret") && !generated.contains("BEGIN"), "{generated}");

    set(site, POOL, "cluster", &format!("{CLUSTER}.handle"));
    let generated = fs::read_to_string(site.path("generated.tf")).unwrap();
    set(site, POOL, "cores", "7");
    site.run(&["plan"]).fails_with("are not as it was imported");
    site.put("generated.tf", &generated);
    site.loses_no_write(|| drop(site.apply().says("2 imported, 0 added").says("0 destroyed")));
    assert_eq!((site.addresses(), starts(site)), (vec![CLUSTER.into(), POOL.into()], before));

    // From now on, neither the blocks nor the user's login are needed.
    site.put(
        "main.tf",
        "terraform {\nrequired_providers { slipway = { source = \"slipway/slipway\" } }\n}",
    );
    site.assert_settled();
}

fn is_adopted_and_renewed(site: &Site, control_planes: &[u8], workers: &[u8]) {
    step(site, |site| adopt(site, control_planes, workers));
    let (old_names, ids) = (site.node_names(), id(site, "", &[control_planes, workers].concat()));
    let smbios = |id| Some(site.proxmox().vm(id)?.config.get("smbios1")?.clone());
    let old = Vec::from_iter(ids[1..].split(',').map(|it| smbios(it.parse().unwrap())));

    let is_at_endpoint =
        site.state(CLUSTER)["network"]["vip"] == site.world.lab().address(11).to_string();
    set(
        site,
        CLUSTER,
        "addresses",
        if is_at_endpoint { "\"NET.12-NET.19\"" } else { "\"NET.11-NET.19\"" },
    );
    set(site, POOL, "addresses", "\"NET.21-NET.29\"");
    if site.distribution == K3s {
        // Only a new machine could take it, and none can be made yet.
        let generated = fs::read_to_string(site.path("generated.tf")).unwrap();
        set(site, CLUSTER, "cpu_type", "\"host\"");
        site.run(&["plan"]).fails().says("No template is set");
        site.put("generated.tf", &generated);
        set(site, CLUSTER, "template", "\"debian-template\"");
    }
    let before = starts(site);
    site.apply();
    assert_eq!(starts(site), before);

    [CLUSTER, POOL].into_iter().for_each(|it| set(site, it, "generation", "\"2\""));
    // The client keeps the kubeconfig that it had before the import.
    step(site, |site| site.loses_no_write(|| drop(site.apply())));
    site.kubectl("get configmap kept");
    assert!(site.proxmox().vm_ids().into_iter().all(|id| !old.contains(&smbios(id))));
    assert_eq!(site.node_names().len(), old_names.len());
    site.log_in();
    site.assert_whole();
}

fn a_second_pool_is_imported_and_keeps_a_name_like_those_of_the_first(site: &Site) {
    let other = "slipway_node_pool.other";
    site.write(&(provider(site) + &import_block(other, &id(site, "other", &[22]))));
    site.run(&["plan", "-generate-config-out=other.tf"]).ok();
    site.exec("sh", &["-c", "cat other.tf >>generated.tf && rm other.tf"]).ok();
    set(site, other, "cluster", &format!("{CLUSTER}.handle"));
    site.apply();

    let vm_id = id(site, "", &[21])[1..].to_owned();
    let edit = |params| {
        let path = format!("/nodes/pve01/qemu/{vm_id}/config");
        site.world.wait(site.proxmox().call("PUT", &path, params)).unwrap();
    };
    assert_eq!(
        site.proxmox().vm(vm_id.parse().unwrap()).unwrap().config["tags"],
        "slipway.lab.general"
    );
    edit(&[("scsi1", "local-lvm:1"), ("scsi2", "/dev/disk/by-id/ceph")]);
    edit(&[("delete", "scsi1")]);
    site.assert_settled();
    set(site, POOL, "addresses", "\"NET.23-NET.29\"");
    let applied = site.apply().says("Create lab-general-8");
    applied.says("THE DATA ON THESE DISKS IS LOST: scsi2, unused0");
    assert!(site.node_names().contains(&"lab-general-7".into()));
}

fn the_endpoint_keeps_a_node_that_can_hold_it(site: &Site) {
    set(site, CLUSTER, "addresses", "\"NET.12-NET.19\"");
    set(site, CLUSTER, "replace", "[\"control\"]");
    site.loses_no_write(|| {
        let applied = site.apply().says("The endpoint moves off its machine");
        applied.says("cannot hold the virtual IP").says(": second, third. Add them to");
    });
    set(site, CLUSTER, "size", "1");
    site.run(&["plan"]).fails_with("No node would hold the endpoint");
    set(site, CLUSTER, "replace", "[\"second\", \"third\"]");
    site.loses_no_write(|| drop(site.apply()));
    assert_eq!(site.members("lab-cp-1"), ["lab-cp-1"]);
}

fn it_is_imported_again_once_its_state_is_lost(site: &Site) {
    let number = |name: &str| [site.address(name).octets()[3]];
    let (control_plane, worker) = (number("lab-cp-1"), number("lab-general-1"));
    let before = starts(site);
    let key = site.state(CLUSTER)["ssh_private_key"].take();
    site.put(".ssh/id_ed25519", key.as_str().unwrap_or_default());
    fs::remove_file(site.path("terraform.tfstate")).unwrap();
    let hcl = provider(site).replace("user = \"k3s\"", "user = \"slipway\"")
        + &import_block(CLUSTER, &id(site, "lab", &control_plane))
        + &import_block(POOL, &id(site, "general", &worker));
    site.write(&hcl);
    site.apply().says("2 imported, 0 added");
    assert_eq!(starts(site), before);
}
