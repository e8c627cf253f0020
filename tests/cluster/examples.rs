//! The README's first HCL, and the examples of these types. Neither Cilium nor a GPU runs here.

use serde_json::json;

use crate::distribution::Distribution::Talos;
use crate::site::{Site, says_in_order};
use crate::story::step;
use crate::support::{Cli, in_checkout};

#[test]
fn the_readme_and_the_demo_have_one_ha_cluster_with_a_pool_in_25_lines() {
    let example = std::fs::read_to_string(in_checkout("examples/cluster/main.tf")).unwrap();
    let readme = include_str!("../../README.md").split("```hcl\n").nth(1).unwrap();
    assert_eq!(readme.split("```").next().unwrap(), example);
    assert!(example.lines().count() <= 25);
}

#[test]
fn the_demo_runs() {
    let world = crate::support::World::start();
    let script = in_checkout("scripts/demo");
    let ran = world
        .empty_project(Cli::Tofu)
        .exec(script.to_str().unwrap(), &[env!("CARGO_BIN_EXE_slipway")])
        .ok();
    says_in_order(&ran, &["lab-cp-3 cp", "lab-general-4 Ready", "No changes", "2 destroyed"]);
    assert_eq!(world.lab().proxmox().vm_ids(), [9000]);
}

#[test]
fn cilium_takes_the_place_of_flannel_and_kube_proxy() {
    let site = Site::example(Talos, Cli::Tofu, "cluster-cilium");
    let values = std::fs::read_to_string(site.path("values.yaml")).unwrap();
    let labels = json!({ "k8s-app": "cilium" });
    let pod = json!({ "hostNetwork": true, "tolerations": [{ "operator": "Exists" }], "containers": [{ "name": "agent", "image": "cilium" }] });
    let stand_in = json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": { "name": "cilium", "namespace": "kube-system" },
        "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } },
    });
    site.put("cilium.yaml", &stand_in.to_string());
    site.edit("size = 3", "size = 1");
    let site = site.running();
    site.assert_whole();
    assert_eq!(site.kubectl("get daemonsets -A -o name").stdout.trim(), "daemonset.apps/cilium");
    for name in ["lab-cp-1", "lab-general-1"] {
        let config = site.machine(name).applied_config().unwrap();
        assert!(config.contains("port: 7445") && values.contains("k8sServicePort: 7445"));
        site.put("applied.yaml", &config);
        site.exec("talosctl", &["validate", "--strict", "-m", "cloud", "-c", "applied.yaml"]).ok();
    }
    // The example's own health check is asked, on a cluster in which no Node may be Ready yet.
    site.edit("size    = 2", "size = 1");
    site.apply();
    assert_eq!(site.names("general").len(), 1);
}

#[test]
fn a_gpu_pool_and_a_storage_pool_get_their_hardware_and_keep_it() {
    let site = Site::example(Talos, Cli::Terraform, "cluster-pools");
    site.proxmox().set_pci_mapping("gpu", &["pve02", "pve03"]).unwrap();
    site.edit("size = 3", "size = 1");
    let site = site.running().deployed();
    step(&site, each_pool_has_its_own);
    step(&site, a_gpu_goes_from_machine_to_machine_and_from_host_to_host);
    step(&site, a_kept_disk_moves_and_the_loss_of_another_is_named);
    step(&site, a_pool_moves_to_dhcp);
}

fn each_pool_has_its_own(site: &Site) {
    assert_eq!(site.hosts_of("gpu"), ["pve02", "pve03"]);
    let gpu = site.vm("lab-gpu-1").1.config;
    assert!(gpu["hostpci0"].contains("mapping=gpu") && gpu.contains_key("efidisk0"), "{gpu:?}");
    assert_eq!([&gpu["bios"], &gpu["cpu"], &gpu["memory"]], ["ovmf", "host", "32768"]);
    site.kubectl("get node lab-gpu-1 -o yaml")
        .says("nvidia.com/gpu")
        .says("node-role.kubernetes.io/gpu");
    let storage = site.vm("lab-storage-1").1.config;
    assert!(
        storage["virtio1"].contains("serial=data,size=500G")
            && storage["net1"].ends_with("bridge=vmbr1,tag=20"),
        "{storage:?}"
    );
    for (name, extension, text) in [
        ("lab-gpu-2", "nvidia-container-toolkit-production", "nvidia_uvm"),
        ("lab-storage-2", "iscsi-tools", "virtio-data"),
    ] {
        let config = site.machine(name).applied_config().unwrap();
        assert!(site.machine(name).has_extension(extension) && config.contains(text));
        assert!(!site.machine("lab-cp-1").has_extension(extension));
        site.put("applied.yaml", &config);
        site.exec("talosctl", &["validate", "--strict", "-m", "cloud", "-c", "applied.yaml"]).ok();
    }
}

fn a_gpu_goes_from_machine_to_machine_and_from_host_to_host(site: &Site) {
    site.edit("name    = \"gpu\"", "name = \"gpu\"\nreplace = [\"lab-gpu-1\"]");
    site.undisturbed_by(|| {
        drop(site.apply().says("There is no room to surge").says("pve02 has no free PCI device"))
    });
    assert_eq!(site.hosts_of("gpu"), ["pve02", "pve03"]);

    site.proxmox().set_pci_mapping("gpu", &["pve01", "pve02", "pve03"]).unwrap();
    site.edit("uefi = true", "uefi = true, hosts = [\"pve01\", \"pve02\"]");
    site.undisturbed_by(|| drop(site.apply().says("and restart it on pve01")));
    assert_eq!(
        (site.hosts_of("gpu"), site.names("gpu")),
        (vec!["pve01".into(), "pve02".into()], vec!["lab-gpu-2".into(), "lab-gpu-3".into()])
    );
}

fn a_kept_disk_moves_and_the_loss_of_another_is_named(site: &Site) {
    site.edit("keep = true }", "keep = true }, scratch = { size = 20, datastore_id = \"shared\" }");
    site.undisturbed_by(|| drop(site.apply().says("disk scratch from 0 to 20 GiB")));
    // Its size tells each from a new one.
    for disk in ["virtio1", "virtio2"] {
        site.by_hand("lab-storage-1", "PUT", "/resize", &[("disk", disk), ("size", "+1G")]);
    }
    site.edit("size = 500", "size = 400");
    site.run(&["plan"]).fails_with("is kept, and a disk cannot shrink");
    site.edit("size = 400", "size = 500");
    site.edit("name    = \"storage\"", "name = \"storage\"\ngeneration = \"2\"");
    let told = "once lab-storage-3 has its disks: data. THE DATA ON THESE DISKS IS LOST: scratch";
    site.undisturbed_by(|| drop(site.apply().says(told)));
    let disks: Vec<_> = site
        .vm("lab-storage-3")
        .1
        .config
        .into_values()
        .filter(|it| it.contains("serial="))
        .collect();
    let [scratch, data] = &disks[..] else { panic!("{disks:?}") };
    assert!(
        data.contains("serial=data,size=501G")
            && scratch.starts_with("shared:")
            && scratch.contains("size=20G"),
        "{disks:?}"
    );
}

fn a_pool_moves_to_dhcp(site: &Site) {
    site.edit(
        "replace = [\"lab-gpu-1\"]",
        "network = { dhcp = true }\nmax_surge = 0\nmax_unavailable = 2",
    );
    site.undisturbed_by(|| {
        assert_eq!(site.running_vms_during("gpu", || drop(site.apply())), (0, 2))
    });
    for (name, node) in site.state("slipway_node_pool.gpu")["nodes"].as_object().unwrap() {
        let address = site.machine(name).address();
        assert!(address.octets()[3] >= 150 && node["address"] == address.to_string());
    }
    site.edit("cores = 8", "cores = 6");
    site.undisturbed_by(|| drop(site.apply()));
}
