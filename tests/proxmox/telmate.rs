//! `proxmox_vm_qemu`.

use slipway_lab::proxmox::{TALOS_ISO, Version};

use crate::site::Site;
use crate::support::Cli;
use crate::{block, vm};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

fn qemu(body: &str) -> String {
    block(
        r#"resource "proxmox_vm_qemu" "a""#,
        &format!(r#"name = "a"; target_node = "pve01"; {body}"#),
    )
}

fn qemu_clone(body: &str) -> String {
    qemu(&format!(r#"clone = "debian-template"; {body}"#))
}

#[test]
fn a_k3s_node_as_people_write_it_applies_and_ignores_what_it_is_told_to() {
    for cli in Cli::BOTH {
        let site = Site::start();
        site.by_hand("POST", "/pools", &[("poolid", "k3s")]);
        let card = r#"model = "virtio"; bridge = "vmbr0"; firewall = true; link_down = false; macaddr = "02:AB:00:00:00:01"; queues = 0; rate = 0; tag = -1"#;
        let body = [
            r#"vmid = 0; pool = "k3s"; cores = 2; memory = 4096; agent = 1; os_type = "cloud-init"; "#,
            r#"ciuser = "k3s"; sshkeys = file("keys"); nameserver = "127.78.0.2"; "#,
            r#"ipconfig0 = "ip=127.78.0.5/24,gw=127.78.0.1"; "#,
            &block("disk", r#"type = "scsi"; storage = "shared"; size = "20G""#),
            &block("network", card),
            &block("lifecycle", "ignore_changes = [ciuser, sshkeys, disk, network]"),
        ];
        let project = site.project_for(cli, &qemu_clone(&body.concat()).replace("pve01", "pve02"));
        project.put("keys", &format!("\u{feff}# laptop\r\n{KEY} a\r\n\r\n{KEY} b\r\n"));
        project.apply();
        site.assert_config(
            100,
            &format!(
                "net0: virtio=02:AB:00:00:00:01,firewall=1
                 scsi0: shared:100/vm-100-disk-0.raw,size=20G
                 cpu: host
                 nameserver: 127.78.0.2
                 sshkeys: {0}%20a%0A{0}%20b",
                KEY.replace(' ', "%20")
            ),
        );
        assert!(!site.config(100)["net0"].contains("tag"));
        assert_eq!(site.vm(100).unwrap().pool.as_deref(), Some("k3s"));

        let grown = [("disk", "scsi0"), ("size", "30G")];
        site.by_hand("PUT", "/nodes/pve02/qemu/100/resize", &grown);
        project.edit("cores = 2", "cores = 3");
        project.edit("pve02", "pve03");
        project.apply().says("0 added, 1 changed, 0 destroyed");
        site.assert_config(100, "cores: 3\nscsi0: size=30G");
        assert_eq!(site.vm(100).unwrap().node, "pve03");
        site.clean_up(&project);
    }
}

#[test]
fn every_setting_reaches_a_vm_from_an_iso_and_is_cleared_when_removed() {
    let site = Site::start();
    site.add_file("pve01", "local:snippets/user.yaml", b"{}").unwrap();
    let iso = format!("iso = \"{TALOS_ISO}\"; ");
    let system = block("disk", r#"type = "virtio"; storage = "local-lvm"; size = "512M""#);
    let body = [
        &iso,
        r#"desc = "notes"; tags = "b,a"; onboot = true; bios = "ovmf"; boot = "dcn"; qemu_os = "l24"; "#,
        r#"memory = 2048; balloon = 1024; cores = 2; sockets = 2; vcpus = 3; numa = true; "#,
        r#"cpu = "kvm64,flags=+aes"; kvm = false; tablet = false; hotplug = "disk"; "#,
        r#"scsihw = "virtio-scsi-single"; cipassword = "$5$a$b"; searchdomain = "lab.test"; "#,
        r#"cicustom = "user=local:snippets/user.yaml"; cloudinit_cdrom_storage = "shared"; "#,
        &block("vga", r#"type = "qxl"; memory = 32"#),
        &block("serial", r#"id = 0; type = "socket""#),
        &block(
            "network",
            r#"model = "e1000"; bridge = "vmbr1"; tag = 7; rate = 5; link_down = true"#,
        ),
        &system,
        &block(
            "disk",
            r#"type = "scsi"; storage = "local"; size = "2g"; format = "qcow2"; cache = "writeback"; iothread = 1; ssd = 1; discard = "on"; mbps_rd = 1; mbps_rd_max = 2; mbps_wr = 3; mbps_wr_max = 4"#,
        ),
    ];
    let project = site.project(&qemu(&body.concat()));
    project.apply();
    site.assert_config(
        100,
        &format!(
            "ide2: {TALOS_ISO}
             ide3: shared:100/vm-100-cloudinit.qcow2
             description: notes
             tags: a;b
             onboot: 1
             bios: ovmf
             boot: dcn
             bootdisk: virtio0
             ostype: l24
             memory: 2048
             balloon: 1024
             cores: 2
             sockets: 2
             vcpus: 3
             numa: 1
             cpu: kvm64,flags=+aes
             kvm: 0
             tablet: 0
             hotplug: disk
             scsihw: virtio-scsi-single
             cipassword: $5$a$b
             searchdomain: lab.test
             cicustom: user=local:snippets/user.yaml
             vga: type=qxl,memory=32
             serial0: socket
             net0: bridge=vmbr1,tag=7,rate=5,link_down=1
             virtio0: size=512M
             scsi1: local:100/vm-100-disk-0.qcow2,size=2G,cache=writeback,iothread=1,ssd=1,discard=on
             scsi1: mbps_rd=1,mbps_rd_max=2,mbps_wr=3,mbps_wr_max=4"
        ),
    );
    assert_eq!(project.state("proxmox_vm_qemu.a")["disk"][0]["storage_type"], "lvmthin");

    project.edit("discard = \"on\"", "");
    project.apply();
    assert!(!site.config(100)["scsi1"].contains("discard"));
    project.write(&qemu(&(iso + &system)));
    project.apply().says("0 added, 1 changed, 0 destroyed");
    let gone = "description tags vcpus cipassword cicustom vga serial0 net0 scsi1";
    site.assert_config(100, &(gone.replace(' ', ":\n") + ":\nboot: dcn\ncpu: host"));
    site.assert_config(100, "onboot: 0\nbios: seabios\nkvm: 1");
    assert_eq!(project.state("proxmox_vm_qemu.a")["unused_disk"][0]["storage"], "local");
}

#[test]
fn an_address_is_put_back_in_place_and_a_new_id_replaces_the_vm() {
    let site = Site::start();
    let project = site.project(&qemu_clone(r#"ipconfig0 = "ip=127.78.0.5/24""#));
    project.apply();
    site.set_by_hand(100, &[("ipconfig0", "ip=127.78.0.6/24")]);
    project.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
    project.apply().says("0 added, 1 changed, 0 destroyed");
    site.assert_config(100, "ipconfig0: ip=127.78.0.5/24");
    assert_eq!(project.state("proxmox_vm_qemu.a")["ssh_host"], "127.78.0.5");

    project.edit("name = ", "vmid = 100\nname = ");
    project.assert_settled();
    project.edit("vmid = 100", "vmid = 101");
    assert_eq!(project.plan().changes(), ["proxmox_vm_qemu.a: delete, create"]);
    project.apply();
    assert_eq!(site.vm_ids(), [101, 9000]);
}

#[test]
fn ha_is_joined_and_left_on_either_version() {
    for version in [Version::V8, Version::V9] {
        let site = Site::with(|options| options.version = version);
        let project = site.project(&qemu_clone(r#"hastate = "started"; cores = 1"#));
        let members =
            || site.by_hand("GET", "/cluster/ha/resources", &[]).as_array().unwrap().len();
        project.apply();
        project.edit("cores = 1", "cores = 2");
        project.apply();
        assert_eq!((members(), site.vm(100).unwrap().starts), (1, 2));
        project.edit(r#"hastate = "started""#, "");
        project.apply();
        assert_eq!(members(), 0);
    }
}

#[test]
fn a_vm_moves_to_proxmox_vm_without_being_touched() {
    for cli in Cli::BOTH {
        let site = Site::start();
        let disk = block("disk", r#"type = "scsi"; storage = "local-lvm"; size = "8G""#);
        let project = site.project_for(cli, &qemu_clone(&format!("agent = 1; cores = 2; {disk}")));
        project.apply();
        let body = r#"clone { name = "debian-template" }
            cpu { cores = 2 }
            agent { enabled = true }
            disk { interface = "scsi0" }"#;
        project.write(
            &(vm("a", body) + &block("moved", "from = proxmox_vm_qemu.a; to = proxmox_vm.a")),
        );
        project.apply().says("0 added, 0 changed, 0 destroyed");
        site.clean_up(&project);
    }
}

#[test]
fn what_telmate_would_get_wrong_is_refused() {
    let site = Site::start();
    let project =
        site.project(&qemu_clone("").replace("name = \"a\"", "name = \"debian-template\""));
    project.try_apply().fails_with("A VM named debian-template exists");
    let disk = |more| block("disk", &format!(r#"type = "virtio"; storage = "local"; {more}"#));
    for (body, phrase) in [
        (disk(r#"size = "20""#), "is not a size with its unit"),
        (disk(r#"size = "20G"; ssd = 1"#), "not support SSD emulation"),
        (r#"ipconfig0 = "ip=127.78.0.5""#.into(), "CIDR form"),
        (r#"storage = "local""#.into(), "`storage` needs `disk_gb`"),
        (r#"args = "-no-hpet""#.into(), "only root@pam"),
    ] {
        project.write(&qemu_clone(&body));
        project.run(&["plan"]).fails_with(phrase);
    }
}
