//! Giving a disk to another VM.

use slipway_lab_proxmox::Grant;

use crate::lab::{CLONE, Lab, Params, Reply, VM, VMS};

const OTHER: &str = "/nodes/pve01/qemu/101";

/// VMs 100 and 101.
async fn two_vms(one: Params<'_>, other: Params<'_>) -> Lab {
    let lab = Lab::paused(|_| {}).await;
    lab.create(one).await;
    assert_eq!(lab.run("POST", VMS, &[&[("vmid", "101")], other].concat()).await, "OK");
    lab.sim.settle().await;
    lab
}

/// Asks to give a disk of VM 100 to VM 101.
async fn ask(lab: &Lab, disk: &str, slot: &str, more: Params<'_>) -> Reply {
    let params = [("disk", disk), ("target-vmid", "101"), ("target-disk", slot)];
    lab.ask("POST", &format!("{VM}/move_disk"), &[&params, more].concat()).await
}

async fn give(lab: &Lab, disk: &str, slot: &str) -> String {
    lab.exit_status(&ask(lab, disk, slot, &[]).await.data()).await
}

#[tokio::test]
async fn the_disk_is_renamed_keeps_its_options_and_leaves_the_boot_order() {
    let one = [("virtio0", "local-lvm:2,serial=data"), ("net0", "virtio"), ("protection", "1")];
    let lab = two_vms(&one, &[("virtio0", "local-lvm:1")]).await;
    let task = ask(&lab, "virtio0", "virtio1", &[]).await.data();
    assert_eq!(lab.finished(&task).await["id"], "100-virtio0>101-virtio1");
    assert_eq!(
        lab.log(&task).await,
        [
            "reassign disk 'virtio0' from VM '100' as 'virtio1' to VM '101'",
            "removing disk 'virtio0' from boot order config",
            "removing disk 'virtio0' from VM '100' config",
            "update VM 101: -virtio1 local-lvm:vm-101-disk-1,serial=data,size=2G",
            "TASK OK",
        ]
    );
    let (from, to) = (lab.vm().config, lab.sim.vm(101).unwrap().config);
    assert_eq!((from.get("virtio0"), from.get("unused0")), (None, None));
    assert_eq!((&*from["boot"], &*to["boot"]), ("order=net0", "order=virtio0"));
    assert_eq!(to["virtio1"], "local-lvm:vm-101-disk-1,serial=data,size=2G");
    assert_eq!(lab.disks(), [""; 0]);
}

#[tokio::test]
async fn the_last_boot_disk_leaves_a_blank_order_and_an_old_order_is_rewritten() {
    let lab = two_vms(&[("scsi0", "local:1"), ("scsi1", "local:1")], &[]).await;
    assert_eq!(give(&lab, "scsi0", "scsi0").await, "OK");
    assert_eq!(lab.vm().config["boot"], " ");
    lab.configure(&[("net0", "virtio"), ("ide2", "none,media=cdrom")]).await.data();
    lab.configure(&[("boot", "cdn"), ("bootdisk", "scsi1")]).await.data();
    assert_eq!(give(&lab, "scsi1", "scsi1").await, "OK");
    assert_eq!(lab.vm().config["boot"], "order=ide2;net0");
}

#[tokio::test]
async fn an_unused_slot_drops_the_options() {
    let lab = two_vms(&[("scsi0", "local:1,serial=data,format=qcow2")], &[]).await;
    assert_eq!(give(&lab, "scsi0", "unused3").await, "OK");
    assert_eq!(lab.sim.vm(101).unwrap().config["unused3"], "local:101/vm-101-disk-0.qcow2");
    let back = [("disk", "unused3"), ("target-vmid", "100"), ("target-disk", "scsi0")];
    assert_eq!(lab.run("POST", &format!("{OTHER}/move_disk"), &back).await, "OK");
    assert_eq!(lab.vm().config["scsi0"], "local:100/vm-100-disk-0.qcow2,size=1G");
}

#[tokio::test]
async fn a_running_vm_gives_only_unused_disks_and_takes_any() {
    let one = [("scsi0", "local-lvm:1"), ("scsi1", "local-lvm:2"), ("scsi2", "local-lvm:3")];
    let lab = two_vms(&one, &[("start", "1")]).await;
    lab.configure(&[("delete", "scsi1,scsi2")]).await.data();
    assert_eq!(lab.power("start", &[]).await, "OK");
    assert_eq!(
        ask(&lab, "scsi0", "scsi0", &[]).await.reason,
        "Cannot move disk to another VM while the source VM is running - detach first"
    );
    assert_eq!(give(&lab, "unused0", "virtio0").await, "OK");
    assert_eq!(give(&lab, "unused1", "sata0").await, "OK");
    let to = lab.sim.vm(101).unwrap();
    assert_eq!(to.config["virtio0"], "local-lvm:vm-101-disk-0,size=2G");
    assert_eq!(to.pending["sata0"], "local-lvm:vm-101-disk-1,size=3G");
}

#[tokio::test]
async fn the_request_is_refused_before_there_is_a_task() {
    let one = [
        ("scsi0", "local-lvm:1,ssd=1"),
        ("scsi1", "local-lvm:base-9000-disk-0"),
        ("ide2", "none,media=cdrom"),
    ];
    let lab = two_vms(&one, &[("scsi5", "local-lvm:1")]).await;
    lab.sim.call("POST", "/nodes/pve02/qemu", &[("vmid", "102")]).await.unwrap();
    let changed = "detected modified configuration - file changed by other user? Try again.";
    for (change, refusal) in [
        (("target-vmid", "199"), "could not find target VM 199"),
        (("target-vmid", "102"), "Both VMs need to be on the same node (pve01 != pve02)"),
        (("target-vmid", "9000"), "Can't move disks from or to template VMs"),
        (("target-vmid", "100"), "must be different than source VMID to reassign disk"),
        (("storage", "local"), "either set 'storage' or 'target-vmid', but not both"),
        (("digest", "0a"), &format!("VM 100: {changed}")),
        (("target-digest", "0a"), &format!("VM 101: {changed}")),
        (("disk", "scsi9"), "Disk 'scsi9' for VM '100' does not exist"),
        (("disk", "ide2"), "CD drive contents can't be moved to another VM"),
        (("disk", "scsi1"), "Storage does not support moving of this disk to another VM"),
        (("target-disk", "scsi5"), "Target disk key 'scsi5' is already in use for VM '101'"),
        (("target-disk", "virtio0"), r"target disk format - format error\nssd: property is not"),
    ] {
        let mut params = vec![("disk", "scsi0"), ("target-vmid", "101")];
        params.retain(|(name, _)| *name != change.0);
        params.push(change);
        let reply = lab.ask("POST", &format!("{VM}/move_disk"), &params).await;
        assert!(reply.body.to_string().contains(refusal), "{refusal}: {reply:?}");
    }
    lab.sim.call("PUT", &format!("{OTHER}/config"), &[("lock", "backup")]).await.unwrap();
    assert_eq!(ask(&lab, "scsi0", "scsi0", &[]).await.error(), (500, "VM is locked (backup)"));
}

#[tokio::test]
async fn a_snapshot_keeps_its_disk_even_after_a_detach() {
    let lab = two_vms(&[("scsi0", "local-lvm:1")], &[]).await;
    assert_eq!(lab.run("POST", &format!("{VM}/snapshot"), &[("snapname", "held")]).await, "OK");
    let refusal = "Can't move disk used by a snapshot to another VM";
    assert_eq!(ask(&lab, "scsi0", "scsi0", &[]).await.reason, refusal);
    lab.configure(&[("delete", "scsi0")]).await.data();
    assert_eq!(ask(&lab, "unused0", "scsi0", &[]).await.reason, refusal);
}

#[tokio::test]
async fn it_needs_both_vms_and_the_storage() {
    let mut lab = two_vms(&[("scsi0", "local-lvm:1")], &[]).await;
    let mut grants = Vec::new();
    for (path, privilege) in [
        ("/vms/100", "VM.Config.Disk"),
        ("/vms/101", "VM.Config.Disk"),
        ("/storage/local-lvm", "Datastore.AllocateSpace"),
    ] {
        lab.token = lab.sim.add_token("ops@pve!disks", &grants);
        let refusal = format!("Permission check failed ({path}, {privilege})");
        assert_eq!(ask(&lab, "scsi0", "scsi0", &[]).await.error(), (403, &*refusal));
        grants.push(Grant::new(path, &[privilege]));
    }
    lab.token = lab.sim.add_token("ops@pve!disks", &grants);
    assert_eq!(give(&lab, "scsi0", "scsi0").await, "OK");
}

#[tokio::test]
async fn the_task_locks_the_other_vm_and_checks_again() {
    let lab = two_vms(&[("scsi0", "local-lvm:1")], &[]).await;
    let held = lab.sim.hold_vm_lock(101).await;
    assert!(give(&lab, "scsi0", "scsi0").await.ends_with("lock-101.conf' - got timeout"));
    let first = ask(&lab, "scsi0", "scsi0", &[]).await.data();
    let second = ask(&lab, "scsi0", "scsi1", &[]).await.data();
    drop(held);
    assert_eq!(lab.exit_status(&first).await, "OK");
    assert_eq!(lab.exit_status(&second).await, "Disk 'scsi0' for VM '100' does not exist");
}

#[tokio::test]
async fn a_failure_to_attach_leaves_the_renamed_volume_in_no_config() {
    let mut lab = two_vms(&[("ide2", "local-lvm:cloudinit")], &[]).await;
    lab.token = lab.sim.add_token("ops@pve!disks", &[Grant::all_except("/", &["VM.Config.CDROM"])]);
    assert!(give(&lab, "ide2", "ide2").await.contains("(/vms/101, VM.Config.CDROM)"));
    let to = lab.sim.vm(101).unwrap().config;
    assert_eq!(
        (lab.vm().config.get("ide2"), to.get("ide2"), to.get("unused0")),
        (None, None, None)
    );
    assert!(lab.sim.volumes().iter().any(|volume| volume.volid == "local-lvm:vm-101-disk-0"));
}

#[tokio::test]
async fn a_borrowed_volume_is_taken_from_under_its_owner() {
    let lab = two_vms(&[], &[]).await;
    assert_eq!(
        lab.run("POST", CLONE, &[("newid", "102"), ("storage", "local"), ("full", "1")]).await,
        "OK"
    );
    lab.configure(&[("scsi0", "local:102/vm-102-disk-0.raw")]).await.data();
    assert_eq!(give(&lab, "scsi0", "scsi0").await, "OK");
    let params = [("disk", "scsi0"), ("target-vmid", "100")];
    let status = lab.run("POST", &format!("{VMS}/102/move_disk"), &params).await;
    assert!(status.ends_with("vm-100-disk-0.raw' failed - No such file or directory"), "{status}");
}

#[tokio::test]
async fn a_linked_clone_keeps_its_base() {
    let lab = Lab::paused(|_| {}).await;
    lab.create(&[("scsi0", "local:1")]).await;
    assert_eq!(lab.run("POST", &format!("{VM}/template"), &[]).await, "OK");
    for id in ["101", "102"] {
        assert_eq!(lab.run("POST", &format!("{VM}/clone"), &[("newid", id)]).await, "OK");
    }
    let params = [("disk", "scsi0"), ("target-vmid", "102"), ("target-disk", "scsi1")];
    assert_eq!(lab.run("POST", &format!("{OTHER}/move_disk"), &params).await, "OK");
    assert_eq!(
        lab.sim.vm(102).unwrap().config["scsi1"],
        "local:100/base-100-disk-0.raw/102/vm-102-disk-1.qcow2,size=1G"
    );
}
