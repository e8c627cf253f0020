//! What each argument does to a VM's config, and what leaving it out does.

use slipway_lab::proxmox::Version;

use crate::site::Site;
use crate::support::{Cli, Project};
use crate::{block, clone, vm};

pub const EVERY_ARGUMENT: &str = include_str!("every_argument.tf");

/// Written from Proxmox's manual of `qm.conf`.
const EVERY_KEY: &str = "
    name: all.lab
    tags: db;web
    onboot:
    acpi: 0
    kvm: 0
    tablet: 0
    bios: ovmf
    machine: q35
    scsihw: virtio-scsi-single
    hotplug: usb,disk
    keyboard: de
    args: -no-hpet
    hookscript: local:snippets/hook.sh
    boot: order=scsi1;net0
    agent: 1,fstrim_cloned_disks=1,type=isa
    amd-sev: es,allow-smt=0,kernel-hashes=1,no-debug=1,no-key-sharing=1
    audio0: device=AC97,driver=none
    sata1: local:iso/talos-v1.12.6-nocloud-amd64-secureboot.iso,media=cdrom
    arch: x86_64
    cores: 2
    sockets: 3
    vcpus: 4
    cpu: max,flags=+aes;-pcid
    cpulimit: 1.5
    cpuunits: 200
    numa: 1
    affinity: 0-1,3
    memory: 2048
    balloon: 1024
    ivshmem: size=32
    hugepages: 2
    keephugepages: 1
    numa0: cpus=0-1;4,memory=2048,hostnodes=0,policy=bind
    scsi1: local:300/vm-300-disk-0.qcow2,size=12G,aio=threads,backup=0,cache=writeback,discard=on
    scsi1: iothread=1,queues=4,replicate=0,serial=a%20b%2Cc,ssd=1
    scsi1: iops_rd=11,iops_rd_max=12,iops_wr=13,iops_wr_max=14
    scsi1: mbps_rd=21,mbps_rd_max=22,mbps_wr=23,mbps_wr_max=24
    efidisk0: shared:300/vm-300-disk-0.qcow2,efitype=4m,pre-enrolled-keys=1
    tpmstate0: shared:300/vm-300-disk-1.raw
    hostpci0: 0000:01:00,pcie=1,romfile=card.rom,x-vga=1
    hostpci3: mapping=gpu,mdev=nvidia-63,rombar=0
    usb0: 1-2,usb3=1
    usb1: mapping=dongle
    ide0: local:300/vm-300-cloudinit.qcow2
    citype: configdrive2
    ciupgrade: 0
    cicustom: user=local:snippets/user.yaml,vendor=local:snippets/vendor.yaml
    cicustom: network=local:snippets/network.yaml,meta=local:snippets/meta.yaml
    searchdomain: lab.test
    nameserver: 127.78.0.2 ::1
    ipconfig0: ip=127.78.0.5/24,gw=127.78.0.1,ip6=2001:db8::5/64,gw6=2001:db8::1
    ciuser: ops
    cipassword: $5$salt$hash
    sshkeys: ssh-ed25519%20AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
    net0: virtio=02:00:00:AB:CD:01,bridge=vmbr1,link_down=1,firewall=1,mtu=1400,queues=2
    net0: rate=12.5,tag=7,trunks=10;20
    net1:
    net2: bridge=vmbr0
    ostype: l26
    rng0: /dev/random,max_bytes=512,period=500
    serial0: /dev/ttyS0
    smbios1: uuid=8e1f3a52-0b7c-4d69-9a10-5c2e7f6b4d83,base64=1,family=YQ==,manufacturer=Yg==
    smbios1: product=Yw==,serial=ZCxl,sku=Zg==,version=Zw==
    startup: order=3,up=20,down=30
    vga: qxl,memory=32,clipboard=vnc
    virtiofs0: share,cache=always,direct-io=1,expose-acl=1,expose-xattr=1
    watchdog: action=poweroff";

const BARE: &str = r#"
resource "proxmox_vm" "all" {
  node_name = "pve01"
  vm_id     = 300
}"#;

pub fn project_as_root(site: &Site, cli: Cli, hcl: &str) -> Project {
    site.by_hand("POST", "/pools", &[("poolid", "lab")]);
    for name in ["hook.sh", "user.yaml", "vendor.yaml", "network.yaml", "meta.yaml"] {
        site.add_file("pve01", &format!("local:snippets/{name}"), b"{}").unwrap();
    }
    let mut project = site.project_for(cli, hcl);
    project.set_env("PROXMOX_VE_API_TOKEN", "");
    project.set_env("PROXMOX_VE_USERNAME", "root@pam");
    project.set_env("PROXMOX_VE_PASSWORD", site.root_password());
    project
}

#[test]
fn every_argument_reaches_a_new_vm_is_imported_and_is_reset_when_removed() {
    for (cli, version) in [(Cli::Tofu, Version::V8), (Cli::Terraform, Version::V9)] {
        let site = Site::with(|options| options.version = version);
        let project = project_as_root(&site, cli, EVERY_ARGUMENT);
        project.apply();
        site.assert_config(300, EVERY_KEY);
        let made = site.vm(300).unwrap();
        assert_eq!(made.config["description"], "50% of: a, b\nsecond line");
        assert!(made.config["net2"].starts_with("e1000="));
        assert_eq!(made.pool.as_deref(), Some("lab"));

        project.run(&["state", "rm", "proxmox_vm.all"]).ok();
        project.run(&["import", "proxmox_vm.all", "300"]).ok();
        project.apply();
        assert_eq!(site.config(300), made.config);

        // Only a write records which arguments are set.
        project.edit("second line", "other line");
        project.apply();
        project.write(BARE);
        assert_eq!(project.plan().changes(), ["proxmox_vm.all: update"]);
        project.apply();
        project.put("other.tf", &BARE.replace("all", "bare").replace("300", "301"));
        project.apply();
        let settings = |id| {
            let mut config = site.config(id);
            let is_own = |key: &str| ["smbios1", "vmgenid", "meta", "boot"].contains(&key);
            config.retain(|key, _| !is_own(key) && !key.starts_with("unused"));
            (config, site.vm(id).unwrap().pool)
        };
        assert_eq!(settings(300), settings(301));
    }
}

#[test]
fn every_argument_reaches_a_running_vm_and_a_clone() {
    for source in ["", "clone { vm_id = 9000 }"] {
        let site = Site::start();
        let with_source = |hcl: &str| hcl.replace("= 300", &format!("= 300\n{source}"));
        let project = project_as_root(&site, Cli::Tofu, &with_source(BARE));
        if source.is_empty() {
            project.apply();
        }
        project.write(&with_source(EVERY_ARGUMENT));
        project.apply();
        site.assert_config(300, EVERY_KEY);
        assert!(site.vm(300).unwrap().pending.is_empty());
    }
}

#[test]
fn a_blank_vm_has_bpgs_defaults() {
    let site = Site::start();
    let body = block("disk", r#"interface = "scsi0""#)
        + &block("cdrom", r#"file_id = "none""#)
        + "network_device {}\nefi_disk {}\ntpm_state {}\ninitialization {}\nserial_device {}";
    site.project(&vm("a", &body)).apply();
    site.assert_config(
        100,
        "cpu: qemu64
         cores: 1
         balloon: 0
         onboot: 1
         keyboard: en-us
         scsihw: virtio-scsi-pci
         boot: order=ide3;scsi0;net0
         scsi0: local-lvm:vm-100-disk-1,size=8G
         tpmstate0: version=v2.0
         ide2: local-lvm:vm-100-cloudinit
         net0: bridge=vmbr0
         serial0: socket
         agent:",
    );
    assert!(site.vm(100).unwrap().running);
}

#[test]
fn a_change_by_hand_is_put_back_only_where_the_configuration_speaks() {
    let site = Site::start();
    let project = site.project(&clone("a", "memory { dedicated = 2048 }\nnetwork_device {}"));
    project.apply();
    let card = site.config(100)["net0"].clone() + ",tag=9";
    site.set_by_hand(100, &[("cores", "3"), ("net0", &card), ("tags", "by-hand")]);
    project.assert_settled();
    site.set_by_hand(100, &[("memory", "4096")]);
    project.apply().says("1 changed");
    site.assert_config(100, "memory: 2048\nnet0: tag=9\ntags: by-hand");
}

#[test]
fn values_that_are_known_only_after_apply_work_everywhere() {
    for cli in Cli::BOTH {
        let site = Site::start();
        let body = r#"
            pool_id = terraform_data.late.output.pool
            tags    = [terraform_data.late.output.tag]
            cpu { cores = terraform_data.late.output.count }
            dynamic "disk" {
              for_each = toset(terraform_data.late.output.slots)
              content { interface = disk.value }
            }
            network_device { mac_address = provider::proxmox::mac_address(terraform_data.late.output.tag) }
            initialization {
              user_data = terraform_data.late.output.tag
              ip_config {
                ipv4 { address = "127.78.0.${terraform_data.late.output.count}/24" }
              }
            }"#;
        let late = r#"resource "terraform_data" "late" {
            input = { pool = "", tag = "one", count = 2, slots = ["scsi0"] }
        }"#;
        let project = site.project_for(cli, &(vm("a", body) + &clone("b", body) + late));
        project.apply();
        project.edit(r#""one", count = 2, slots = ["#, r#""two", count = 3, slots = ["sata1", "#);
        project.apply().says("0 added, 3 changed, 0 destroyed");
        for id in [100, 101] {
            site.assert_config(
                id,
                "tags: two\ncores: 3\nsata1: size=8G\nipconfig0: ip=127.78.0.3/24",
            );
        }
        site.clean_up(&project);
    }
}

#[test]
fn mac_addresses_are_stable_local_and_reach_the_cards() {
    let site = Site::start();
    let body = r#"
        mac_addresses = [for name in ["abc", "b"] : provider::proxmox::mac_address(name)]
        agent { enabled = true }
        network_device {}
        network_device {}"#;
    site.project(&vm("a", body)).apply();
    // The SHA-256 of "abc" starts with ba7816bf8f01, and that of "b" with 3e23e8160039.
    site.assert_config(100, "net0: virtio=BA:78:16:BF:8F:01\nnet1: virtio=3E:23:E8:16:00:39");
}

#[test]
fn cards_are_written_as_blocks_or_as_a_list() {
    let unset =
        "disconnected enabled firewall mac_address model mtu queues rate_limit trunks bridge";
    let list =
        format!("network_device = [{{ {} = null, vlan_id = 7 }}]", unset.replace(' ', " = null, "));
    let late = r#"resource "terraform_data" "late" { input = [7, 8] }"#;
    let dynamic = r#"dynamic "network_device" {
          for_each = terraform_data.late.output
          content { vlan_id = network_device.value }
        }"#;
    for cli in Cli::BOTH {
        let site = Site::start();
        let project = site.project_for(cli, &(vm("a", dynamic) + late));
        project.apply();
        let first = site.config(100)["net0"].clone();
        project.write(&vm("a", &list));
        project.apply();
        site.assert_config(100, &format!("net0: {first}\nnet0: tag=7\nnet1:"));
        project.write(&vm("a", "network_device { vlan_id = 7 }"));
        project.assert_settled();

        project.run(&["state", "rm", "proxmox_vm.a"]).ok();
        project.run(&["import", "proxmox_vm.a", "100"]).ok();
        project.write(&vm("a", ""));
        project.assert_settled();
        project.write(&vm("a", "network_device = []"));
        project.apply();
        site.assert_config(100, "net0:");
    }
}

#[test]
fn talos_boots_from_its_disk_once_it_is_installed() {
    let site = Site::start();
    let body = format!("cdrom {{ file_id = \"{}\" }}\n", slipway_lab::proxmox::TALOS_ISO)
        + &block("disk", r#"interface = "virtio0""#);
    let project = site.project(&vm("a", &body));
    project.apply().never_says("Warning");
    site.assert_config(100, "boot: order=virtio0;ide3");
    project.write(&vm("b", &(body + r#"boot_order = ["ide3", "virtio0"]"#)));
    project.run(&["plan"]).ok().says("boots from its CD-ROM first");
}
