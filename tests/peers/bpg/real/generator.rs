//! Varied VMs in bpg's HCL, and edits of them that replace nothing.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

/// A template that has much for a clone to inherit.
pub const RICH_TEMPLATE: u32 = 9001;
pub const POOL: &str = "team";
pub const IMAGE: &str = "shared:import/cloud.raw";
pub const ISO: &str = "shared:iso/live.iso";
pub const SNIPPET: &str = "shared:snippets/vendor.yaml";

#[derive(Clone, Copy, PartialEq)]
enum Edits {
    Any,
    /// It may come and go, but another form would replace the VM.
    ComeAndGo,
    /// Only a later form may follow, as for a disk that cannot shrink.
    Grow,
    /// The same, and it may go.
    GrowOrGo,
    /// The same, and it may not come.
    GrowIfThere,
    Never,
}

/// The forms of one argument or block, with `;` for a line's end. `ID` is the VM's own number.
type Part = (Edits, &'static [&'static str]);

const SOURCES: &[&str] = &[
    r#"node_name = "pve01""#,
    r#"node_name = "pve02""#,
    r#"node_name = "pve03""#,
    // Without ACPI, a guest that ran would ignore each shutdown.
    r#"node_name = "pve01"; template = true; acpi = false"#,
    r#"node_name = "pve01"; clone {; vm_id = 9000; }"#,
    r#"node_name = "pve01"; clone {; vm_id = 9000; full = false; }"#,
    r#"node_name = "pve01"; clone {; vm_id = 9001; }"#,
    r#"node_name = "pve01"; clone {; vm_id = 9001; retries = 2; }"#,
    r#"node_name = "pve02"; clone {; vm_id = 9001; node_name = "pve01"; }"#,
];

#[rustfmt::skip]
const PARTS: &[Part] = &[
    (Edits::Any, &[r#"name = "web-ID""#, r#"name = "db-ID.lab""#]),
    (Edits::Any, &[r#"description = "one line""#, r#"description = "50% of: a, b\nand more\n""#]),
    (Edits::Any, &[r#"tags = ["db", "prod"]"#, r#"tags = ["web", "edge"]"#, "tags = []"]),
    (Edits::Grow, &[r#"pool_id = "team""#]),
    (Edits::Any, &["on_boot = false", "on_boot = true"]),
    (Edits::Any, &["started = false"]),
    (Edits::Any, &[r#"bios = "ovmf""#, r#"bios = "seabios""#]),
    (Edits::Any, &[r#"machine = "q35""#, r#"machine = "pc""#]),
    (Edits::Any, &[r#"scsi_hardware = "virtio-scsi-single""#, r#"scsi_hardware = "lsi""#]),
    (Edits::Grow, &[r#"hotplug = "network,usb""#, r#"hotplug = "disk,network""#]),
    (Edits::Any, &["tablet_device = false"]),
    (Edits::Any, &[r#"keyboard_layout = "de""#, r#"keyboard_layout = "fr""#]),
    (Edits::Any, &["stop_on_destroy = true", "timeout_create = 900", "migrate = true"]),
    (Edits::Never, &[r#"boot_order = ["scsi0"]"#]),
    (Edits::Any, &[
        "cpu {; cores = 2; }",
        r#"cpu {; numa = false; }; numa {; device = "numa0"; cpus = "0"; memory = 512; hostnodes = "0"; }"#,
        r#"cpu {; cores = 2; sockets = 2; type = "x86-64-v2-AES"; numa = true; }"#,
        r#"cpu {; type = "host"; flags = ["+aes", "-pcid"]; units = 200; }"#,
        r#"cpu {; cores = 4; hotplugged = 2; limit = 2; type = "kvm64"; }"#,
    ]),
    (Edits::Any, &[
        "memory {; dedicated = 2048; }",
        "memory {; dedicated = 4096; floating = 4096; }",
        "memory {; dedicated = 512; floating = 256; }",
    ]),
    // bpg's provider matches disks by their position, so only the last may come or go.
    (Edits::GrowIfThere, &[
        r#"disk {; interface = "scsi0"; }"#,
        r#"disk {; interface = "scsi0"; size = 10; discard = "on"; ssd = true; }"#,
        r#"disk {; interface = "scsi0"; size = 12; cache = "writeback"; aio = "threads"; }"#,
    ]),
    (Edits::Never, &[
        r#"disk {; interface = "virtio0"; import_from = "shared:import/cloud.raw"; size = 5; iothread = true; }"#,
        r#"disk {; interface = "virtio0"; size = 1; replicate = false; }"#,
    ]),
    (Edits::GrowOrGo, &[
        r#"disk {; interface = "scsi1"; datastore_id = "shared"; file_format = "qcow2"; size = 2; backup = false; }"#,
        r#"disk {; interface = "scsi1"; datastore_id = "shared"; file_format = "qcow2"; size = 3; serial = "data"; speed {; read = 100; iops_write = 500; }; }"#,
    ]),
    (Edits::Any, &[
        r#"cdrom {; file_id = "shared:iso/live.iso"; }"#,
        r#"cdrom {; file_id = "none"; }"#,
        r#"cdrom {; file_id = "shared:iso/live.iso"; interface = "ide0"; }"#,
    ]),
    (Edits::Never, &["efi_disk {; }", r#"efi_disk {; type = "4m"; pre_enrolled_keys = true; }"#]),
    (Edits::ComeAndGo, &["tpm_state {; }", r#"tpm_state {; version = "v1.2"; }"#]),
    (Edits::Grow, &[
        "network_device {; vlan_id = 10; }; network_device {; bridge = \"vmbr1\"; }",
        "network_device {; model = \"e1000\"; firewall = true; disconnected = true; }",
        "network_device {; mtu = 1400; queues = 2; rate_limit = 12.5; }; network_device {; trunks = \"10;20\"; }; network_device {; vlan_id = 7; }",
        "network_device {; bridge = \"vmbr1\"; }",
        "network_device {; }",
    ]),
    (Edits::Any, &[
        r#"initialization {; ip_config {; ipv4 {; address = "dhcp"; }; }; }"#,
        r#"initialization {; ip_config {; ipv4 {; address = "192.0.2.10/24"; gateway = "192.0.2.1"; }; }; user_account {; username = "ops"; password = "lab-only"; }; }"#,
        r#"initialization {; dns {; domain = "lab.test"; servers = ["192.0.2.1", "192.0.2.2"]; }; ip_config {; ipv4 {; address = "192.0.2.11/24"; }; ipv6 {; address = "auto"; }; }; }"#,
        r#"initialization {; ip_config {; ipv4 {; address = "dhcp"; }; }; user_account {; username = "k3s"; keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA a@b"]; }; }"#,
    ]),
    (Edits::Any, &[
        r#"agent {; enabled = true; timeout = "5s"; }"#,
        r#"agent {; enabled = true; trim = true; type = "isa"; timeout = "5s"; }"#,
        "agent {; enabled = false; }",
    ]),
    (Edits::Any, &[r#"operating_system {; type = "l26"; }"#, r#"operating_system {; type = "other"; }"#]),
    (Edits::Any, &["serial_device {; }", "serial_device {; }; serial_device {; }"]),
    // A VM with sound starts only with a SPICE display.
    (Edits::Grow, &[
        r#"vga {; type = "std"; }"#,
        r#"vga {; type = "qxl"; }; audio_device {; }"#,
        r#"vga {; type = "qxl"; memory = 32; }; audio_device {; device = "AC97"; }"#,
        r#"vga {; type = "qxl"; memory = 32; }"#,
    ]),
    (Edits::Grow, &[r#"rng {; source = "/dev/urandom"; }"#, r#"rng {; source = "/dev/urandom"; max_bytes = 512; period = 500; }"#]),
    (Edits::Any, &[
        r#"watchdog {; enabled = true; model = "i6300esb"; action = "reset"; }"#,
        r#"watchdog {; enabled = true; action = "poweroff"; }"#,
    ]),
    (Edits::Grow, &[r#"smbios {; manufacturer = "Lab"; serial = "S,ID"; }"#, r#"smbios {; product = "p"; }"#]),
    (Edits::Any, &["startup {; order = 2; up_delay = 30; }", "startup {; order = 1; down_delay = 5; }"]),
];

#[derive(Clone)]
pub struct Machine {
    pub id: u32,
    source: &'static str,
    /// For each part, which of its forms the VM has.
    forms: Vec<Option<usize>>,
}

impl Machine {
    /// Some VMs have few parts, and some have most.
    pub fn generate(id: u32, rng: &mut StdRng) -> Self {
        let density = *[0.1, 0.3, 0.6].choose(rng).unwrap();
        let pick =
            |(_, forms): &Part| rng.random_bool(density).then(|| rng.random_range(0..forms.len()));
        let forms = PARTS.iter().map(pick).collect();
        Self { id, source: SOURCES.choose(rng).unwrap(), forms }
    }

    /// Adds, changes or removes a few parts.
    pub fn edited(&self, rng: &mut StdRng) -> Self {
        let mut edited = self.clone();
        for (form, (edits, forms)) in edited.forms.iter_mut().zip(PARTS) {
            let is_allowed = |next: &Option<usize>| match edits {
                Edits::Any => true,
                Edits::ComeAndGo => next.is_none() || form.is_none(),
                Edits::Grow => next > form,
                Edits::GrowOrGo => next > form || next.is_none(),
                Edits::GrowIfThere => next > form && form.is_some(),
                Edits::Never => false,
            };
            let all = (0..forms.len()).map(Some).chain([None]);
            let allowed: Vec<_> = all.filter(|next| next != form && is_allowed(next)).collect();
            if rng.random_bool(if form.is_some() { 0.2 } else { 0.05 }) {
                *form = *allowed.choose(rng).unwrap_or(form);
            }
        }
        edited
    }

    /// Whether bpg's provider would only forget something that `edited` lacks, and leave it on the VM.
    pub fn is_left_with_more_than(&self, edited: &Self) -> bool {
        let has = |vm: &Self, text| vm.parts().iter().any(|part| part.contains(text));
        let kept = [
            "tags",
            "cdrom",
            "initialization",
            "dns",
            "user_account",
            "keys",
            "password",
            "units",
            "disk {; interface",
        ];
        kept.into_iter().any(|text| has(self, text) && !has(edited, text))
    }

    pub fn address(&self) -> String {
        format!("proxmox_virtual_environment_vm.vm{}", self.id)
    }

    pub fn parts(&self) -> Vec<&'static str> {
        let chosen = self.forms.iter().zip(PARTS).filter_map(|(form, part)| Some(part.1[(*form)?]));
        let mut parts: Vec<_> = [self.source].into_iter().chain(chosen).collect();
        let has = |text: &str| parts.iter().any(|part| part.contains(text));
        let (is_clone, has_boot_disk) = (has("clone {"), has(r#"interface = "scsi0""#));
        let unfit = [
            ("boot_order", !is_clone && !has_boot_disk),
            // Proxmox adds a clone's new CD-ROM to its order, and bpg's provider keeps planning that.
            ("boot_order", is_clone && has("cdrom")),
            // It gives a new clone no `rng`, and does not grow a disk that it imports there.
            ("rng", is_clone),
            ("import_from", is_clone),
            // Beside one disk that is written, it would remove a clone's others.
            ("disk {; interface", is_clone && !has_boot_disk),
        ];
        parts.retain(|part| !unfit.iter().any(|(text, holds)| *holds && part.contains(text)));
        parts
    }

    pub fn hcl(&self) -> String {
        let (id, body) = (self.id, self.parts().join("\n").replace("; ", "\n"));
        let body = body.replace("ID", &id.to_string());
        format!(
            "resource \"proxmox_virtual_environment_vm\" \"vm{id}\" {{\nvm_id = {id}\n{body}\n}}\n"
        )
    }
}
