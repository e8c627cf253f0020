//! Configs that the API takes, and with which no VM starts.

use slipway_lab_proxmox::Version;

use crate::lab::{Lab, VM, VMS};

/// Each line has the keys, and a part of the task's log.
const REFUSED: &str = "
    scsi0:local-lvm:1,aio=native,cache=writeback | requires cache.direct=on
    scsi0:local-lvm:1,iops_rd_max=5 | require corresponding bps/iops
    scsi0:local-lvm:1,mbps_wr=9,mbps_wr_max=5 | cannot be lower than bps/iops
    watchdog:ib700 | can't go on PCI bus
    net0:ne2k_isa,bridge=vmbr0 | can't go on PCI bus
    net0:virtio,bridge=vmbr0,mtu=9000 | bigger than the bridge MTU
    net0:virtio,bridge=vmbr0,mtu=500 | smaller than the IP minimum
    vga:cirrus,memory=32 | Invalid cirrus_vga ram size
    audio0:device=AC97 | spice audio without -spice
    kvm:0 cpu:host | requires KVM
    ivshmem:size=24 | is_power_of_2
    vcpus:3 cores:2 | maxcpus must be equal to or greater
    numa:1 sockets:3 memory:1024 | should equal RAM size
    numa:1 numa0:cpus=0-1,memory=512 | should be smaller than maxcpus
    numa:1 numa1:cpus=0,memory=512 | Node ID missing: 0
    numa:1 numa0:cpus=0,memory=256 | must be equal to vm static memory
    numa:1 numa0:cpus=0,memory=512,hostnodes=0 | define a policy
    hugepages:2 | numa needs to be enabled
    numa:1 hotplug:memory memory:512 | minimum memory must be 1024MB
    numa:1 hotplug:memory memory:1100 | must be aligned to 512
    machine:pc-q35-99.0 | too old to run machine type
    machine:pc-q35-9.0+pve1 | max feature level for 9.0 is pve0
    bios:ovmf cpu:qemu32 | not supported on 32-bit CPU
    amd-sev:std | change the BIOS to OVMF
    cpu:cortex-a57 | does not exist for configured vCPU architecture
    usb5:spice | only possible with machine type
    hookscript:local:snippets/absent.sh | does not exist";

#[tokio::test]
async fn a_start_fails_for_what_qemu_server_or_qemu_refuses() {
    let lab = Lab::paused(|_| {}).await;
    for (keys, phrase) in REFUSED.trim().lines().filter_map(|line| line.split_once(" | ")) {
        let keys = keys.split_whitespace().filter_map(|key| key.split_once(':'));
        lab.sim.call("POST", VMS, &Vec::from_iter(keys.chain([("vmid", "100")]))).await.unwrap();
        let start = lab.ask("POST", &format!("{VM}/status/start"), &[]).await.data();
        let log = lab.log(&start).await.concat();
        assert!(log.contains(phrase) && !lab.vm().running, "{phrase}: {log}");
        lab.sim.call("DELETE", VM, &[]).await.unwrap();
    }
}

#[tokio::test]
async fn q35_has_every_ide_slot_except_in_the_first_release_of_8() {
    for (version, status) in
        [(Version::V8_0, "start failed: QEMU exited with code 1"), (Version::V8, "OK")]
    {
        let lab = Lab::with(|options| options.version = version).await;
        lab.create(&[("machine", "q35"), ("ide3", "none,media=cdrom")]).await;
        assert_eq!(lab.power("start", &[]).await, status);
    }
}

#[tokio::test]
async fn some_values_never_reach_a_start() {
    let lab = Lab::start().await;
    lab.create(&[("description", "0")]).await;
    assert_eq!(lab.vm().config.get("description"), None);
    lab.sim.call("PUT", &format!("{VM}/config"), &[("amd-sev", "snp")]).await.unwrap();
    for (key, value, phrase) in [
        ("efidisk0", "local-lvm:1", "does not require an EFI disk"),
        ("cpu", "x86-64-v2-aes", "is not defined"),
        ("cpu", "flags=+aes", "missing cputype"),
        ("cpu", "host,flags=+avx", "must be a subset"),
        ("vga", "serial0,clipboard=vnc", "not compatible with VNC clipboard"),
    ] {
        let reply = lab.configure(&[(key, value)]).await;
        assert!(reply.body.to_string().contains(phrase), "{reply:?}");
    }
}
