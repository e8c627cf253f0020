//! Config changes that the recordings do not cover: LVM, hotplug and partial failure.

use slipway_lab_proxmox::TALOS_ISO;

use crate::lab::{Lab, VM, VMS};

#[tokio::test]
async fn a_failed_create_leaves_nothing() {
    let lab = Lab::start().await;
    for (key, value, cause) in [
        ("sata0", "local:iso/none.iso,media=cdrom", "volume local:iso/none.iso does not exist"),
        ("scsi1", "local-lvm:1,format=qcow2", "unsupported format 'qcow2'"),
        ("scsi1", "nowhere:cloudinit", "storage 'nowhere' does not exist"),
    ] {
        let status =
            lab.run("POST", VMS, &[("vmid", "100"), ("ide0", "local-lvm:1"), (key, value)]).await;
        assert_eq!(status, format!("unable to create VM 100 - {cause}"));
        assert_eq!((lab.sim.vm_ids(), lab.disks()), (vec![9000], vec![]));
    }
    let reply = lab.ask("POST", VMS, &[("vmid", "100"), ("scsi0", "nowhere:1")]).await;
    assert_eq!(reply.error(), (500, "storage 'nowhere' does not exist"));
}

#[tokio::test]
async fn fills_in_what_a_new_vm_leaves_out() {
    let lab = Lab::start().await;
    lab.create(&[("ostype", "win11"), ("machine", "q35"), ("efidisk0", "local-lvm:1,efitype=4m")])
        .await;
    let config = lab.get(&format!("{VM}/config")).await;
    assert_eq!(config["boot"], " ");
    assert_eq!(config["machine"], "pc-q35-10.1");
    assert_eq!(config["efidisk0"], "local-lvm:vm-100-disk-0,efitype=4m,size=4M");
}

#[tokio::test]
async fn a_running_vm_takes_only_some_changes_at_once() {
    let lab = Lab::start().await;
    lab.create(&[("start", "1"), ("scsi0", "local-lvm:1"), ("virtio0", "local-lvm:1")]).await;
    let change = [
        ("name", "live"),
        ("net0", "virtio,bridge=vmbr1"),
        ("scsi1", "local-lvm:1"),
        ("virtio0", "local-lvm:vm-100-disk-1,mbps=10"),
        ("cores", "2"),
        ("sata0", "local-lvm:1"),
        ("scsi0", "local-lvm:vm-100-disk-0,discard=on"),
    ];
    lab.configure(&change).await.data();
    assert_eq!(Vec::from_iter(lab.vm().pending.keys()), ["cores", "sata0", "scsi0"]);

    assert_eq!(lab.power("reset", &[]).await, "OK");
    assert_eq!(lab.vm().pending.len(), 3);
    assert_eq!(lab.power("stop", &[]).await, "OK");
    assert!(lab.vm().pending.is_empty());
    assert_eq!(lab.vm().config["scsi0"], "local-lvm:vm-100-disk-0,discard=on,size=1G");
    assert!(!lab.vm().config.contains_key("unused0"));
}

#[tokio::test]
async fn a_failed_hotplug_keeps_the_rest_of_the_change() {
    let lab = Lab::start().await;
    lab.create(&[("start", "1")]).await;
    let reply = lab.configure(&[("name", "kept"), ("net0", "virtio,bridge=vmbr9")]).await;
    assert_eq!(reply.body["errors"]["net0"], "hotplug problem - bridge 'vmbr9' does not exist\n");
    assert_eq!(lab.vm().config["name"], "kept");
    assert!(lab.vm().pending.contains_key("net0"));
}

#[tokio::test]
async fn a_new_cdrom_overwrites_a_boot_order_sent_with_it() {
    let lab = Lab::start().await;
    lab.create(&[("scsi0", "local-lvm:1")]).await;
    lab.configure(&[("cdrom", TALOS_ISO), ("boot", "order=ide2;scsi0")]).await.data();
    assert_eq!(lab.vm().config["boot"], "order=scsi0;ide2");
}

#[tokio::test]
async fn disks_are_moved_reattached_and_unlinked() {
    let lab = Lab::start().await;
    lab.create(&[("scsi0", "local:1,format=qcow2"), ("ide2", "local-lvm:cloudinit")]).await;
    let moved = lab
        .run("POST", &format!("{VM}/move_disk"), &[("disk", "scsi0"), ("storage", "local-lvm")])
        .await;
    assert_eq!(moved, "OK");
    assert_eq!(lab.vm().config["scsi0"], "local-lvm:vm-100-disk-0,size=1G");

    lab.configure(&[("scsi1", &lab.vm().config["unused0"])]).await.data();
    assert!(!lab.vm().config.contains_key("unused0"));
    lab.ask("PUT", &format!("{VM}/unlink"), &[("idlist", "ide2")]).await.data();
    lab.ask("PUT", &format!("{VM}/unlink"), &[("idlist", "scsi1"), ("force", "1")]).await.data();
    assert_eq!(lab.disks(), ["local-lvm:vm-100-disk-0"]);
}

#[tokio::test]
async fn destroy_frees_only_what_the_vm_owns() {
    let lab = Lab::start().await;
    for (vmid, name) in [("9999", "vm-9999-pvc"), ("100", "vm-100-stray")] {
        let volume = [("vmid", vmid), ("filename", name), ("size", "1G")];
        lab.ask("POST", "/nodes/pve01/storage/local-lvm/content", &volume).await.data();
    }
    let mut before = lab.sim.volumes();
    for unreferenced in ["0", "1"] {
        lab.create(&[
            ("scsi0", "local-lvm:1"),
            ("scsi1", "local-lvm:vm-9999-pvc"),
            ("cdrom", TALOS_ISO),
        ])
        .await;
        assert_eq!(
            lab.run("DELETE", VM, &[("destroy-unreferenced-disks", unreferenced)]).await,
            "OK"
        );
        assert_eq!(lab.sim.volumes(), before);
        before.retain(|volume| !volume.volid.ends_with("stray"));
    }
}

#[tokio::test]
async fn the_cluster_listing_lags_behind() {
    let lab = Lab::start().await;
    lab.sim.freeze_statistics(true);
    lab.create(&[("name", "fresh"), ("start", "1")]).await;
    let entry = async || lab.get("/cluster/resources?type=vm").await[0].clone();
    let stale = entry().await;
    assert_eq!(
        (&stale["status"], &stale["node"], stale.get("name")),
        (&"unknown".into(), &"pve01".into(), None)
    );
    lab.sim.freeze_statistics(false);
    crate::lab::eventually(async || entry().await["status"] == "running").await;
    assert_eq!(entry().await["name"], "fresh");
}

#[tokio::test]
async fn memory_is_a_number_only_before_8_1() {
    for (release, memory) in [("8.0", serde_json::json!(1024)), ("8.4", "1024".into())] {
        let lab = Lab::with(|options| options.version = release.parse().unwrap()).await;
        assert_eq!(lab.get("/nodes/pve01/qemu/9000/config").await["memory"], memory);
    }
}
