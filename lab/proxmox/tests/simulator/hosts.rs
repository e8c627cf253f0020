//! The memory and the PCI devices of the nodes.

use serde_json::{Value, json};
use slipway_lab_proxmox::Grant;

use crate::lab::{Lab, Params, VM, VMS};

const GIB: u64 = 1 << 30;
const NO_MEMORY: &str = "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory";

/// The first node in each of the three listings.
async fn first_node(lab: &Lab) -> Vec<Value> {
    let mut entries = Vec::new();
    for path in ["/nodes", "/cluster/resources", "/cluster/resources?type=node"] {
        let listed = lab.get(path).await;
        entries
            .extend(listed.as_array().unwrap().iter().find(|it| it["id"] == "node/pve01").cloned());
    }
    assert_eq!(entries.len(), 3);
    entries
}

/// Creates a VM, and returns the task that starts it.
async fn launch(lab: &Lab, node: &str, vmid: &str, config: Params<'_>) -> Value {
    let vms = format!("/nodes/{node}/qemu");
    lab.sim.call("POST", &vms, &[&[("vmid", vmid)], config].concat()).await.unwrap();
    lab.ask("POST", &format!("{vms}/{vmid}/status/start"), &[]).await.data()
}

#[tokio::test]
async fn a_nodes_memory_follows_its_running_vms_as_late_as_the_statistics() {
    let lab = Lab::start().await;
    lab.sim.freeze_statistics(true);
    lab.sim.set_node_memory("pve01", 16 * GIB).unwrap();
    let lists = async |used: u64| {
        for node in first_node(&lab).await {
            assert_eq!([&node["mem"], &node["maxmem"], &node["maxcpu"]], [used, 16 * GIB, 64]);
        }
    };
    lab.create(&[("memory", "4096"), ("start", "1")]).await;
    lists(2 * GIB).await;
    assert_eq!(lab.get("/nodes/pve01/status").await["memory"]["used"], 6 * GIB);
    lab.configure(&[("memory", "8192")]).await.data();
    lab.sim.refresh_statistics();
    lists(6 * GIB).await;
    assert_eq!(lab.power("stop", &[]).await, "OK");
    lab.sim.refresh_statistics();
    lists(2 * GIB).await;
}

#[tokio::test]
async fn a_nodes_figures_need_sys_audit_and_its_capacities_outlast_it() {
    let mut lab = Lab::start().await;
    lab.sim.kill_node("pve02").await.unwrap();
    let dead = &lab.get("/nodes").await[1];
    assert_eq!((&dead["status"], dead.get("mem")), (&json!("offline"), None));
    assert_eq!(dead["maxmem"], 4096 * GIB);

    lab.token = lab.sim.add_token("ops@pve!blind", &[Grant::all_except("/", &["Sys.Audit"])]);
    for node in first_node(&lab).await {
        assert_eq!(node["status"], "online");
        assert_eq!(["mem", "maxmem", "maxcpu"].map(|name| node.get(name)), [None; 3]);
    }
}

#[tokio::test]
async fn a_new_vm_lists_its_tags_and_pool_before_its_size() {
    let lab = Lab::start().await;
    lab.sim.freeze_statistics(true);
    lab.ask("POST", "/pools", &[("poolid", "k8s")]).await.data();
    lab.create(&[("tags", "a"), ("pool", "k8s"), ("memory", "2048"), ("cores", "99")]).await;
    let listed = async || lab.get("/cluster/resources?type=vm").await[0].clone();
    let bare = json!({
        "id": "qemu/100", "type": "qemu", "vmid": 100, "node": "pve01", "status": "unknown",
        "tags": "a", "pool": "k8s",
    });
    assert_eq!(listed().await, bare);
    lab.sim.refresh_statistics();
    let vm = listed().await;
    assert_eq!([&vm["maxmem"], &vm["maxcpu"]], [2 * GIB, 64]);
}

#[tokio::test]
async fn only_a_node_whose_memory_was_set_refuses_a_start() {
    let lab = Lab::start().await;
    let huge = launch(&lab, "pve02", "200", &[("memory", "5000000")]).await;
    assert_eq!(lab.exit_status(&huge).await, "OK");

    lab.sim.set_node_memory("pve01", 6 * GIB).unwrap();
    lab.create(&[("memory", "4096"), ("start", "1")]).await;
    assert!(lab.vm().running);
    let start = launch(&lab, "pve01", "101", &[]).await;
    assert_eq!(
        lab.log(&start).await,
        [NO_MEMORY, "TASK ERROR: start failed: QEMU exited with code 1"]
    );
    assert_eq!(lab.power("reset", &[]).await, "OK");
    assert_eq!(lab.power("stop", &[]).await, "OK");
    assert_eq!(lab.run("POST", &format!("{VMS}/101/status/start"), &[]).await, "OK");
}

#[tokio::test]
async fn a_running_vm_does_not_migrate_to_a_full_node() {
    let lab = Lab::start().await;
    lab.sim.set_node_memory("pve02", 3 * GIB).unwrap();
    lab.create(&[("memory", "2048"), ("start", "1")]).await;
    let (path, params) = (format!("{VM}/migrate"), [("target", "pve02"), ("online", "1")]);
    let migration = lab.ask("POST", &path, &params).await.data();
    assert_eq!(lab.exit_status(&migration).await, "migration problems");
    assert!(lab.log(&migration).await.concat().contains(NO_MEMORY));
    assert_eq!((&*lab.vm().node, lab.vm().running), ("pve01", true));
    assert_eq!(lab.power("stop", &[]).await, "OK");
    assert_eq!(lab.run("POST", &path, &params).await, "OK");
}

#[tokio::test]
async fn any_privilege_on_a_mapping_lists_it() {
    let mut lab = Lab::start().await;
    let listed = lab.get("/cluster/mapping/pci").await;
    let device = |node| format!("id=10de:2204,iommugroup=1,node={node},path=0000:01:00.0");
    assert_eq!(listed[0]["map"], json!(["pve02", "pve03"].map(device)));

    lab.sim.set_pci_mapping("nic", &["pve01"]).unwrap();
    for (grant, ids) in [
        (Grant::new("/", &["Mapping.Audit"]), &["gpu", "nic"][..]),
        (Grant::new("/mapping/pci/gpu", &["Mapping.Use"]), &["gpu"]),
        (Grant::new("/mapping/pci/nic", &["Mapping.Modify"]), &["nic"]),
        (Grant::new("/", &["Sys.Audit"]), &[]),
    ] {
        lab.token = lab.sim.add_token("ops@pve!some", &[grant]);
        let listed = lab.get("/cluster/mapping/pci").await;
        assert_eq!(
            Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap())),
            ids
        );
    }
}

#[tokio::test]
async fn a_mapping_that_was_set_gives_each_device_to_one_vm() {
    let lab = Lab::start().await;
    lab.sim.set_pci_mapping("gpu", &["pve02", "pve03", "pve03"]).unwrap();
    for (node, vmid, status) in [
        ("pve01", "100", "PCI device mapping not found for 'gpu'"),
        ("pve02", "101", "OK"),
        ("pve02", "102", "PCI device '0000:01:00.0' already in use by VMID '101'"),
        ("pve03", "103", "OK"),
        ("pve03", "104", "OK"),
        ("pve03", "105", "could not find a free device for 'hostpci0'"),
    ] {
        let start = launch(&lab, node, vmid, &[("hostpci0", "mapping=gpu")]).await;
        assert_eq!(lab.exit_status(&start).await, status);
    }
    let migration = lab.ask("POST", "/nodes/pve02/qemu/102/migrate", &[("target", "pve01")]).await;
    let log = lab.log(&migration.data()).await.concat();
    assert!(log.contains("can't migrate to 'pve01': missing mapped devices hostpci0"), "{log}");
}
