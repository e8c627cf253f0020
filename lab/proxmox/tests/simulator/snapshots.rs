//! Snapshots, and what they forbid.

use crate::lab::{Lab, Params, Recorder, VM};

async fn snapshot(lab: &Lab, name: &str, more: Params<'_>) -> String {
    lab.run("POST", &format!("{VM}/snapshot"), &[&[("snapname", name)], more].concat()).await
}

async fn roll_back(lab: &Lab, name: &str) -> String {
    lab.run("POST", &format!("{VM}/snapshot/{name}/rollback"), &[]).await
}

#[tokio::test]
async fn a_rollback_stops_the_vm_and_brings_back_its_config_and_sizes() {
    let (lab, _) = Recorder::lab().await;
    lab.create(&[("scsi0", "local-lvm:1"), ("ide2", "local:cloudinit"), ("start", "1")]).await;
    assert_eq!(snapshot(&lab, "before", &[]).await, "OK");
    assert_eq!(snapshot(&lab, "before", &[]).await, "snapshot name 'before' already used");
    let resize = [("disk", "scsi0"), ("size", "2G")];
    assert_eq!(lab.run("PUT", &format!("{VM}/resize"), &resize).await, "OK");
    let later = [("scsi1", "local-lvm:1"), ("cores", "2"), ("description", "stays")];
    lab.configure(&later).await.data();
    assert_eq!(snapshot(&lab, "after", &[("vmstate", "1")]).await, "OK");

    assert_eq!(roll_back(&lab, "before").await, "OK");
    let vm = lab.vm();
    assert_eq!((vm.running, vm.config.get("cores"), vm.config.get("scsi1")), (false, None, None));
    assert_eq!(vm.config["unused0"], "local-lvm:vm-100-disk-1");
    assert_eq!((&*vm.config["description"], &*vm.config["parent"]), ("stays", "before"));
    let disk = lab.sim.volumes().into_iter().find(|it| it.volid == "local-lvm:vm-100-disk-0");
    assert_eq!(disk.unwrap().size, 1 << 30);

    assert_eq!(roll_back(&lab, "after").await, "OK");
    assert_eq!((lab.vm().running, lab.vm().config.get("unused0")), (true, None));
    assert_eq!(lab.run("DELETE", &format!("{VM}/snapshot/before"), &[]).await, "OK");
    let listed = lab.get(&format!("{VM}/snapshot")).await;
    assert_eq!((&listed[0]["name"], listed[0].get("parent")), (&"after".into(), None));
    assert_eq!((&listed[1]["name"], &listed[1]["parent"]), (&"current".into(), &"after".into()));

    assert_eq!(lab.power("stop", &[]).await, "OK");
    assert_eq!(lab.run("DELETE", VM, &[]).await, "OK");
    assert_eq!(lab.disks(), [""; 0]);
}

#[tokio::test]
async fn a_snapshot_holds_on_to_its_disks() {
    let lab = Lab::start().await;
    lab.create(&[("scsi0", "local-lvm:1"), ("scsi1", "local-lvm:2")]).await;
    assert_eq!(snapshot(&lab, "held", &[]).await, "OK");
    let moved = [("disk", "scsi0"), ("storage", "local"), ("delete", "1")];
    let refusal = lab.ask("POST", &format!("{VM}/move_disk"), &moved).await.reason;
    assert_eq!(refusal, "you can't move a disk with snapshots and delete the source");
    let refusal = lab.ask("POST", &format!("{VM}/template"), &[]).await.reason;
    assert_eq!(refusal, "unable to create template, because VM contains snapshots");
    let migration = lab.ask("POST", &format!("{VM}/migrate"), &[("target", "pve02")]).await.data();
    assert!(lab.log(&migration).await.concat().contains("non-migratable snapshot exists"));

    lab.configure(&[("delete", "scsi1")]).await.data();
    assert!(lab.configure(&[("delete", "unused0")]).await.reason.ends_with("in use (snapshot?)"));
    let clone = [("newid", "101"), ("snapname", "held")];
    assert_eq!(lab.run("POST", &format!("{VM}/clone"), &clone).await, "OK");
    let copy = lab.sim.vm(101).unwrap().config;
    assert_eq!((&*copy["scsi1"], copy.get("snaptime")), ("local-lvm:vm-101-disk-1,size=2G", None));

    assert_eq!(lab.run("DELETE", &format!("{VM}/snapshot/held"), &[]).await, "OK");
    lab.configure(&[("delete", "unused0")]).await.data();
    assert_eq!(lab.disks(), ["local-lvm:vm-100-disk-0"]);
}

#[tokio::test]
async fn a_raw_file_takes_no_snapshot() {
    let lab = Lab::start().await;
    lab.create(&[("scsi0", "local:1")]).await;
    assert_eq!(snapshot(&lab, "any", &[]).await, "snapshot feature is not available");
}
