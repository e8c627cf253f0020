//! Hardware that comes and goes while a VM runs.

use crate::lab::{Lab, Recorder, VM};

const HARDWARE: [(&str, &str); 12] = [
    ("scsihw", "virtio-scsi-single"),
    ("scsi0", "local-lvm:1"),
    ("scsi1", "local-lvm:1"),
    ("virtio0", "local-lvm:1"),
    ("sata0", "local-lvm:1"),
    ("net0", "virtio=02:00:00:00:00:01,bridge=vmbr0"),
    ("boot", "order=scsi0"),
    ("cores", "2"),
    ("memory", "2048"),
    ("numa", "1"),
    ("hotplug", "disk,network,cpu,memory"),
    ("start", "1"),
];

#[tokio::test]
async fn a_vm_without_an_os_gives_up_no_hardware_and_the_change_stays_pending() {
    let lab = Lab::paused(|_| {}).await;
    lab.create(&HARDWARE).await;
    for (change, phrase) in [
        (("delete", "virtio0"), "'virtio0' - still busy in guest?"),
        (("delete", "scsi1"), "'virtioscsi1' - still busy in guest?"),
        (("net0", "virtio=02:00:00:00:00:01,bridge=vmbr0,mtu=1400"), "'net0' - still busy"),
        (("vcpus", "1"), "error unplugging cpu2"),
        (("memory", "1024"), "error unplug memory module"),
    ] {
        let reply = lab.configure(&[change]).await;
        assert!(reply.body.to_string().contains(phrase), "{reply:?}");
    }
    assert_eq!(Vec::from_iter(lab.vm().pending.into_keys()), ["memory", "net0", "vcpus"]);
    assert_eq!(lab.vm().pending_deletes, ["scsi1", "virtio0"]);
    // The disk itself went at the first try.
    lab.configure(&[("delete", "scsi1")]).await.data();
    assert_eq!(lab.vm().pending_deletes, ["virtio0"]);
}

#[tokio::test]
async fn memory_changes_by_whole_modules_and_a_sata_disk_is_not_swapped() {
    let (lab, _) = Recorder::lab().await;
    lab.create(&HARDWARE).await;
    for (wanted, reached) in [("2100", "2560"), ("2000", "1536")] {
        lab.configure(&[("memory", wanted)]).await.data();
        assert_eq!(lab.get(&format!("{VM}/config")).await["memory"], reached);
    }
    let swap = lab.configure(&[("sata0", "local-lvm:2")]).await;
    assert_eq!(swap.body["errors"]["sata0"], "hotplug problem - can't unplug device 'sata0'\n");
}
