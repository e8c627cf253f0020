//! Varied VMs in Telmate's HCL, and edits of them that replace and restart nothing. It avoids what
//! Telmate's provider goes on planning after its own apply, such as `machine` and unsorted tags.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::release::Release;
use crate::support::upstream::Side;

pub const POOL: &str = "team";
pub const ISO: &str = "shared:iso/live.iso";
pub const SNIPPET: &str = "shared:snippets/vendor.yaml";

/// When a part may take another form.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Edit {
    /// Either provider does it to a running VM, unless it is a removal. Telmate's removes nothing.
    Always,
    /// Telmate's provider would restart or replace the VM.
    Here,
    HereIfStopped,
    Never,
}

/// An argument or block. `;` in a form ends a line, `ID` is the VM's number, and a form that is empty
/// leaves the part out.
struct Part {
    edit: Edit,
    /// The block that it lies in, and that block's position.
    within: Option<(&'static str, usize)>,
    forms: &'static [&'static str],
}

const fn top(edit: Edit, forms: &'static [&'static str]) -> Part {
    Part { edit, within: None, forms }
}

const fn disk(position: usize, edit: Edit, forms: &'static [&'static str]) -> Part {
    Part { edit, within: Some(("disk", position)), forms }
}

const fn card(position: usize, edit: Edit, forms: &'static [&'static str]) -> Part {
    Part { edit, within: Some(("network", position)), forms }
}

const SOURCES: &[&str] = &[
    r#"target_node = "pve01"; clone = "debian-template"; agent = 1"#,
    r#"target_node = "pve01"; clone = "debian-template"; agent = 1; os_type = "cloud-init""#,
    r#"target_node = "pve01"; clone = "debian-template"; agent = 1; full_clone = false"#,
    r#"target_node = "pve02"; iso = "shared:iso/live.iso""#,
    r#"target_node = "pve03"; pxe = true; boot = "order=net0;scsi0""#,
];

#[rustfmt::skip]
const PARTS: &[Part] = &[
    top(Edit::Always, &[r#"name = "web-ID""#, r#"name = "db-ID.lab""#]),
    top(Edit::Always, &["", r#"desc = "one line""#, r#"desc = "50% of: a, b\nand more\n""#]),
    top(Edit::Always, &["", r#"tags = "edge""#, r#"tags = "db;prod""#]),
    top(Edit::Always, &["", "onboot = true", "onboot = false"]),
    top(Edit::Always, &["", r#"startup = "order=2,up=30""#, r#"startup = "down=5,order=1""#]),
    top(Edit::Here, &["", r#"pool = "team""#]),
    top(Edit::Here, &["", r#"hotplug = "usb,disk,network""#]),
    top(Edit::Here, &["", "tablet = false"]),
    top(Edit::Never, &["", "", "oncreate = false"]),
    top(Edit::Never, &["", "ci_wait = 45", "timeouts {; create = \"5m\"; }", r#"ssh_user = "ops""#]),
    top(Edit::Never, &["", r#"boot = "order=scsi0;net0""#, r#"boot = "cdn"; bootdisk = "scsi0""#, r#"bootdisk = "scsi0""#]),
    top(Edit::Never, &["", r#"scsihw = "virtio-scsi-single""#, r#"scsihw = "virtio-scsi-pci""#]),
    top(Edit::Never, &["", r#"qemu_os = "l26""#, r#"qemu_os = "other""#]),
    top(Edit::HereIfStopped, &["", r#"bios = "ovmf""#]),
    top(Edit::HereIfStopped, &["", "memory = 2048", "memory = 4096; balloon = 1024"]),
    top(Edit::HereIfStopped, &["", "cores = 2", "cores = 2; sockets = 2; vcpus = 3; numa = true"]),
    top(Edit::HereIfStopped, &["", r#"cpu = "kvm64""#, r#"cpu = "host,flags=+aes""#, r#"kvm = false; cpu = "qemu64""#]),
    top(Edit::HereIfStopped, &["", "serial {; id = 0; type = \"socket\"; }"]),
    top(Edit::HereIfStopped, &["", "vga {; type = \"std\"; }", "vga {; type = \"qxl\"; memory = 32; }"]),
    top(Edit::HereIfStopped, &["", "", "usb {; host = \"spice\"; usb3 = true; }"]),
    top(Edit::HereIfStopped, &[
        "",
        r#"ipconfig0 = "ip=dhcp""#,
        r#"ipconfig0 = "ip=NET.ID/24,gw=NET.1""#,
        r#"ipconfig0 = "gw=NET.1,ip=NET.ID/24,ip6=auto"; ipconfig1 = "ip=dhcp""#,
    ]),
    top(Edit::HereIfStopped, &["", r#"ciuser = "ops""#, r#"ciuser = "k3s"; cipassword = "lab-only""#]),
    top(Edit::HereIfStopped, &["", r#"cicustom = "vendor=shared:snippets/vendor.yaml,meta=shared:snippets/vendor.yaml""#]),
    top(Edit::HereIfStopped, &["", r#"nameserver = "NET.2 NET.3"; searchdomain = "lab.test""#]),
    top(Edit::HereIfStopped, &[
        "",
        r#"sshkeys = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA a@b\n""#,
    ]),

    disk(0, Edit::Here, &[r#"size = "4G""#, r#"size = "6G""#, r#"size = "10G""#]),
    disk(0, Edit::Never, &[r#"type = "scsi"; storage = "local-lvm""#]),
    disk(0, Edit::HereIfStopped, &["", r#"discard = "on"; ssd = 1"#, r#"cache = "writeback""#, r#"aio = "threads""#]),
    disk(0, Edit::Here, &["", "mbps_rd = 50; mbps_wr = 20", "iops = 500; iops_max = 900", "replicate = 1"]),
    disk(0, Edit::Here, &["", "", "backup = 1", "backup = 0"]),
    disk(1, Edit::Here, &["", r#"type = "virtio"; storage = "shared"; size = "2G"; format = "qcow2""#]),
    card(0, Edit::Never, &[r#"model = "virtio""#, r#"model = "e1000""#, r#"model = "virtio"; queues = 2; mtu = 1400"#]),
    card(0, Edit::Never, &["", "macaddr = format(\"02:AB:00:00:00:%02X\", ID)"]),
    card(0, Edit::Always, &[r#"bridge = "vmbr0""#, r#"bridge = "vmbr1""#]),
    card(0, Edit::Always, &["", "tag = 10", "tag = 20"]),
    card(0, Edit::Always, &["", "firewall = true", "link_down = true"]),
    card(1, Edit::Always, &["", r#"model = "virtio"; bridge = "vmbr1"; rate = 12"#]),
];

/// Telmate's provider gives these only to a clone.
const CLOUD_INIT: &[&str] = &["ipconfig0", "ciuser", "cicustom", "nameserver", "sshkeys"];

fn name_in(line: &str) -> &str {
    line.split(' ').next().unwrap()
}

#[derive(Clone)]
pub struct Machine {
    pub id: u32,
    source: &'static str,
    /// For each part, which of its forms the VM has.
    forms: Vec<usize>,
}

impl Machine {
    /// Some VMs have few parts, and some have most.
    pub fn generate(id: u32, rng: &mut StdRng) -> Self {
        let density = *[0.3, 0.7, 1.0].choose(rng).unwrap();
        let pick = |part: &Part| match rng.random_bool(density) {
            true => rng.random_range(0..part.forms.len()),
            false => 0,
        };
        let forms = PARTS.iter().map(pick).collect();
        Self { id, source: SOURCES.choose(rng).unwrap(), forms }
    }

    fn chosen(&self) -> impl Iterator<Item = (&'static Part, &'static str)> {
        PARTS.iter().zip(&self.forms).map(|(part, form)| (part, part.forms[*form]))
    }

    fn is_stopped(&self) -> bool {
        self.chosen().any(|(_, form)| form == "oncreate = false")
    }

    /// What the `editor` can add, change or remove without a restart.
    pub fn edited(&self, editor: Side, rng: &mut StdRng) -> Self {
        let reach = match (editor, self.is_stopped()) {
            // It starts every VM that it updates.
            (Side::Upstream, true) => return self.clone(),
            (Side::Upstream, false) => Edit::Always,
            (Side::Slipway, false) => Edit::Here,
            (Side::Slipway, true) => Edit::HereIfStopped,
        };
        let mut edited = self.clone();
        for (form, part) in edited.forms.iter_mut().zip(PARTS) {
            let next = rng.random_range(0..part.forms.len());
            let shrinks = name_in(part.forms[next]) == "size" && next < *form;
            let is_possible = editor == Side::Slipway || !part.forms[next].is_empty();
            // Only a clone boots a system, and without one nothing gives up a device.
            let unplugs = matches!(part.within, Some((_, 1))) && part.forms[next].is_empty();
            let clings = unplugs && !self.is_stopped() && !self.source.contains("clone");
            if part.edit <= reach && is_possible && !shrinks && !clings && rng.random_bool(0.5) {
                *form = next;
            }
        }
        edited
    }

    fn lines_within(&self, within: Option<(&str, usize)>, release: &Release) -> Vec<&'static str> {
        let is_clone = self.source.contains("clone");
        let fits = |form: &&str| match name_in(form) {
            "boot" | "bootdisk" => !self.source.contains("boot"),
            // It takes the warning of a start without an EFI disk for a failure.
            "bios" => self.is_stopped(),
            "qemu_os" => !is_clone || form.contains("l26"),
            name if CLOUD_INIT.contains(&name) => is_clone,
            name => !release.declaration(within.map(|(block, _)| block), name).is_null(),
        };
        let forms = self.chosen().filter(|(part, _)| part.within == within).map(|(_, form)| form);
        let lines = forms.filter(fits).flat_map(|form| form.split("; "));
        let is_known = |line: &&str| {
            within
                .is_none_or(|(block, _)| !release.declaration(Some(block), name_in(line)).is_null())
        };
        let as_boolean = |line| match line {
            "backup = 1" if release.is_late() => "backup = true",
            "backup = 0" if release.is_late() => "backup = false",
            line => line,
        };
        lines.filter(is_known).map(as_boolean).collect()
    }

    /// `maker` is the provider that creates the VM.
    pub fn hcl(&self, release: &Release, maker: Side) -> String {
        let source = match release.declaration(None, "pxe").is_null() {
            true => self.source.replace("pxe = true", &format!("iso = \"{ISO}\"")),
            false => self.source.into(),
        };
        let mut lines = Vec::from_iter(source.split("; "));
        lines.extend(self.lines_within(None, release));
        let mut insist = |line: &'static str| {
            if lines.iter().all(|other| name_in(other) != name_in(line)) {
                lines.push(line);
            }
        };
        // What the manual says to write before going back, and the shortest waits.
        let needed: &[_] = match (release.is_late(), maker) {
            (true, Side::Upstream) => &[r#"qemu_os = "l26""#],
            (true, Side::Slipway) => &[r#"qemu_os = "l26""#, r#"scsihw = "lsi""#],
            (false, Side::Upstream) => &[],
            (false, Side::Slipway) => &[r#"boot = "c""#, "clone_wait = 0", "additional_wait = 0"],
        };
        needed.iter().copied().for_each(&mut insist);
        // Every sixth VM has the waits that are the default.
        if release.is_late() && !self.id.is_multiple_of(6) {
            lines.extend(["clone_wait = 0", "additional_wait = 0"]);
        }
        let mut body = lines.join("\n");
        for (block, position) in [("disk", 0), ("disk", 1), ("network", 0), ("network", 1)] {
            let lines = self.lines_within(Some((block, position)), release);
            // The late releases take the CD-ROM on `ide2` for a third disk.
            let shows_cdrom = (block, position) == ("disk", 1) && source.contains("iso");
            if !(lines.is_empty() || shows_cdrom && release.is_late()) {
                body += &format!("\n{block} {{\n{}\n}}", lines.join("\n"));
            }
        }
        let (id, body) = (self.id, body.replace("ID", &self.id.to_string()));
        format!("resource \"proxmox_vm_qemu\" \"vm{id}\" {{\nvmid = {id}\n{body}\n}}\n")
    }
}
