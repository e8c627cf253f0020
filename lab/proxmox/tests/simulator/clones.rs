//! Clones and migration.

use slipway_lab_proxmox::{BootSource, Effect, Fault, Gate, TALOS_ISO};

use crate::lab::{CLONE, Lab, Recorder, VM};

#[tokio::test]
async fn a_clone_boots_its_template() {
    let (lab, guests) = Recorder::lab().await;
    assert_eq!(lab.run("POST", CLONE, &[("newid", "100")]).await, "OK");
    assert_eq!(lab.vm().config["scsi0"], "local-lvm:vm-100-disk-0,size=4G");
    assert_eq!(lab.vm().config["ide2"], "local-lvm:vm-100-cloudinit,media=cdrom,size=4M");
    assert_ne!(lab.vm().config["net0"], lab.sim.vm(9000).unwrap().config["net0"]);

    lab.sim.add_file("pve01", "local:snippets/user.yaml", b"#cloud-config\n").unwrap();
    lab.configure(&[("cicustom", "user=local:snippets/user.yaml")]).await.data();
    assert_eq!(lab.power("start", &[]).await, "OK");
    let spec = guests.last_spec();
    assert_eq!(spec.boot, [BootSource::Template { vmid: 9000, name: "debian-template".into() }]);
    assert_eq!(spec.cloud_init.unwrap().user_data, "#cloud-config\n");
}

#[tokio::test]
async fn two_clones_can_race_for_one_id() {
    let lab = Lab::start().await;
    let gate = Gate::new();
    lab.sim.inject(Fault::on("POST", CLONE, Effect::QueueTask(gate.clone())));
    let loser = lab.ask("POST", CLONE, &[("newid", "100"), ("name", "loser")]).await.data();
    assert_eq!(lab.get("/cluster/nextid").await, "100");
    assert_eq!(lab.run("POST", CLONE, &[("newid", "100"), ("name", "winner")]).await, "OK");
    gate.release();
    assert_eq!(
        lab.exit_status(&loser).await,
        "unable to create VM 100: config file already exists"
    );
    assert_eq!((&*lab.vm().config["name"], lab.disks().len()), ("winner", 2));
}

#[tokio::test]
async fn a_slow_clone_is_locked_blocks_no_other_and_cleans_up_when_stopped() {
    let lab = Lab::start().await;
    let gate = Gate::new();
    lab.sim.inject(Fault::on("POST", CLONE, Effect::HoldTask(gate.clone())));
    let slow = lab.ask("POST", CLONE, &[("newid", "100"), ("full", "1")]).await.data();
    gate.reached().await;
    assert_eq!(lab.configure(&[("cores", "2")]).await.error(), (500, "VM is locked (clone)"));
    assert_eq!(lab.get("/nodes/pve01/tasks?source=active").await[0]["upid"], slow);
    assert_eq!(lab.run("POST", CLONE, &[("newid", "101")]).await, "OK");

    lab.ask("DELETE", &Lab::task_path(&slow), &[]).await.data();
    assert_eq!(lab.exit_status(&slow).await, "clone failed: received interrupt");
    assert_eq!((lab.sim.vm_ids(), lab.disks()), (vec![101, 9000], vec![]));
}

#[tokio::test]
async fn a_template_on_shared_storage_clones_to_another_node() {
    let lab = Lab::start().await;
    lab.create(&[("scsi0", "shared:1"), ("template", "1")]).await;
    assert_eq!(
        lab.run("POST", &format!("{VM}/clone"), &[("newid", "101"), ("target", "pve02")]).await,
        "OK"
    );
    let config = lab.get("/nodes/pve02/qemu/101/config").await;
    assert_eq!(config["scsi0"], "shared:100/base-100-disk-0.raw/101/vm-101-disk-0.qcow2,size=1G");
}

#[tokio::test]
async fn migration_moves_local_disks_and_leaves_the_guest_running() {
    let (lab, guests) = Recorder::lab().await;
    lab.create(&[("scsi0", "local-lvm:1"), ("cdrom", TALOS_ISO), ("start", "1")]).await;
    let path = format!("{VM}/migrate");
    let params = [
        ("target", "pve02"),
        ("online", "1"),
        ("with-local-disks", "1"),
        ("targetstorage", "local"),
    ];
    assert_eq!(
        lab.ask("POST", &path, &params[..1]).await.reason,
        "can't migrate running VM without --online"
    );

    let refused = lab.ask("POST", &path, &params[..2]).await.data();
    assert_eq!(lab.exit_status(&refused).await, "migration aborted");
    let log = lab.log(&refused).await.concat();
    assert!(log.contains("local cdrom image") && log.contains("without with-local-disks"), "{log}");

    lab.configure(&[("cdrom", "none")]).await.data();
    assert_eq!(lab.run("POST", &path, &params).await, "OK");
    assert_eq!((&*lab.vm().node, lab.vm().running), ("pve02", true));
    assert_eq!(lab.vm().config["scsi0"], "local:100/vm-100-disk-0.raw,format=raw,size=1G");
    let disk = lab.sim.volumes().into_iter().find(|volume| volume.volid.contains("-100-")).unwrap();
    assert_eq!((disk.node.as_deref(), lab.disks().len()), (Some("pve02"), 1));
    assert_eq!(*guests.events.lock().unwrap(), ["start 100"]);
    assert!(lab.ask("GET", &format!("{VM}/config"), &[]).await.reason.ends_with("does not exist"));
}

#[tokio::test]
async fn only_a_disk_that_qemu_mirrors_changes_its_format_in_a_migration() {
    let (lab, _) = Recorder::lab().await;
    lab.create(&[("scsi0", "local:1,format=qcow2")]).await;
    let path = format!("{VM}/migrate");
    let params = [
        ("target", "pve02"),
        ("online", "1"),
        ("with-local-disks", "1"),
        ("targetstorage", "local-lvm"),
    ];
    let refused = lab.ask("POST", &path, &params).await.data();
    assert!(lab.log(&refused).await.concat().contains("unsupported format 'qcow2'"));
    assert_eq!(lab.power("start", &[]).await, "OK");
    assert_eq!(lab.run("POST", &path, &params).await, "OK");
    assert_eq!(lab.vm().config["scsi0"], "local-lvm:vm-100-disk-0,format=raw,size=1G");
}

#[tokio::test]
async fn an_import_takes_the_format_of_its_storage_where_a_blank_disk_fails() {
    let lab = Lab::start().await;
    lab.sim.add_file("pve01", "local:import/a.raw", &[1; 512]).unwrap();
    lab.create(&[("scsi0", "local-lvm:0,format=qcow2,import-from=local:import/a.raw")]).await;
    assert_eq!(lab.vm().config["scsi0"], "local-lvm:vm-100-disk-0,size=4M");
    let blank = lab.configure(&[("scsi1", "local-lvm:1,format=qcow2")]).await;
    assert_eq!(blank.reason, "unsupported format 'qcow2'");
}
