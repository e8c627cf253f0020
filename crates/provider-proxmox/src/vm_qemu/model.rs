//! Telmate 2.9's arguments.

use std::fmt;
use std::str::FromStr;

use secrecy::SecretString;
use slipway_plugin::{Model, Parsed, Set};
use slipway_proxmox::Properties;
use slipway_proxmox_vm::config::{FORMATS, GIBIBYTE, Hotplug, parse_size};
use uuid::Uuid;

use crate::vm::SCSI_CONTROLLERS;
use crate::vm::devices::cloud_init::not_blank;
use crate::vm::devices::cloud_init::{ipv4_address, ipv4_gateway, ipv6_address, ipv6_gateway};
use crate::vm::devices::disk::file_id;
use crate::vm::devices::network::MODELS;
use crate::vm::devices::peripherals::DISPLAYS;
use crate::vm::devices::system::SYSTEMS;
use crate::vm::values::{
    KeyLines, Mac, Note, Setting, Tags, Word, dns_name, known_features, public_keys, valid_tags,
};

const NO_SLEEP: &str = "the provider waits for the server's tasks, never for a fixed time.";

/// A QEMU virtual machine, with the arguments of Telmate's provider 2.9. It runs on the same engine
/// as `proxmox_vm`, which is the better choice for new configurations.
///
/// As in Telmate's, the defaults also apply to a clone. Disks and cards that you write no block for
/// are left alone.
///
/// Import it as `pve01/qemu/100`.
#[derive(Model, Clone)]
pub(crate) struct VmQemu {
    /// The node. A change migrates the VM; one that HA has moved is left where it is.
    #[tf(check = dns_name)]
    pub target_node: String,
    /// The cluster-wide ID. A free one is taken if it is unset or 0. A change replaces the VM.
    #[tf(optional, computed, check = vm_id)]
    pub vmid: Option<u32>,
    /// The name.
    #[tf(default = "", check = dns_name)]
    pub name: String,
    /// The notes in the web interface.
    #[tf(default = "")]
    pub desc: Parsed<Note>,
    /// Tags, separated by `;`, `,` or spaces.
    #[tf(check = |tags: String| valid_tags(Tags::parse(&tags).unwrap_or_default()))]
    pub tags: Option<String>,
    /// The resource pool.
    pub pool: Option<String>,
    /// The name of the VM or template to copy.
    #[tf(unrecorded, replace)]
    pub clone: Option<String>,
    /// Whether the disks are copied, instead of linked to the template's.
    #[tf(unrecorded, replace, default = true)]
    pub full_clone: bool,
    /// An ISO for the CD-ROM drive on `ide2`.
    #[tf(replace, check = file_id)]
    pub iso: Option<Word>,
    /// A VM that already has this name is an error: with `true` anywhere, and otherwise on the same
    /// node, where Telmate's provider would take it over.
    #[tf(unrecorded, default = false)]
    pub force_create: bool,
    /// Any text.
    #[tf(unrecorded, replace)]
    pub force_recreate_on_change_of: Option<String>,
    /// Whether the VM is started once it is created.
    #[tf(unrecorded, default = true)]
    pub oncreate: bool,
    /// Whether the VM starts with its host.
    #[tf(default = false)]
    pub onboot: bool,
    /// Whether an update may restart the VM.
    #[tf(unrecorded, default = true)]
    pub automatic_reboot: bool,
    /// The state that HA keeps the VM in; unset or empty for no HA.
    #[tf(one_of = &["", "started", "stopped", "enabled", "disabled", "ignored"])]
    pub hastate: Option<String>,
    /// The HA group. Proxmox VE 9 has rules instead.
    pub hagroup: Option<String>,

    /// The firmware.
    #[tf(default = "seabios", one_of = &["seabios", "ovmf"])]
    pub bios: String,
    /// The boot order: `order=scsi0;net0`, or the letters `c` (disk), `d` (CD-ROM) and `n` (network).
    #[tf(default = "c", check = boot)]
    pub boot: Word,
    /// The disk that `c` stands for. Unless it is set, a clone keeps its source's boot order, and a
    /// blank VM takes its first `disk`.
    #[tf(optional, computed)]
    pub bootdisk: Option<Word>,
    /// 1 if the guest runs the QEMU agent.
    #[tf(default = 0, range = 0..=1)]
    pub agent: u32,
    /// The kind of guest.
    #[tf(default = "l26", one_of = SYSTEMS)]
    pub qemu_os: String,
    /// Memory in MiB.
    #[tf(default = 512, range = 16..=268_435_456)]
    pub memory: u32,
    /// The least that ballooning may leave, in MiB; 0 switches the balloon off.
    #[tf(default = 0)]
    pub balloon: u32,
    /// Cores in each socket.
    #[tf(default = 1, range = 1..=2304)]
    pub cores: u32,
    /// Sockets.
    #[tf(default = 1, range = 1..=16)]
    pub sockets: u32,
    /// How many of the CPUs are plugged in; 0 for all.
    #[tf(default = 0)]
    pub vcpus: u32,
    /// The CPU model, which may be followed by `,flags=...`.
    #[tf(default = "host", check = |cpu: String| only(&Properties::parse("cpu", &cpu), &["cputype", "flags"]))]
    pub cpu: String,
    /// Whether the guest sees NUMA.
    #[tf(default = false)]
    pub numa: bool,
    /// Whether KVM accelerates the guest.
    #[tf(default = true)]
    pub kvm: bool,
    /// Whether the console's pointer is a tablet.
    #[tf(default = true)]
    pub tablet: bool,
    /// What may change while the VM runs.
    #[tf(default = "network,disk,usb", check = known_features)]
    pub hotplug: Parsed<Hotplug>,
    /// The SCSI controller.
    #[tf(optional, computed, one_of = SCSI_CONTROLLERS)]
    pub scsihw: Option<String>,
    /// More arguments for QEMU. Only `root@pam` may set it.
    pub args: Option<String>,
    /// The display.
    #[tf(block, max_items = 1)]
    pub vga: Set<Display>,
    /// Network cards: the first is `net0`, the second `net1`, and so on.
    #[tf(block, max_items = 32)]
    pub network: Vec<Network>,
    /// Disks. Each goes on its `type` and its position among all of the blocks, unless it has a `slot`.
    #[tf(block)]
    pub disk: Vec<QemuDisk>,
    /// Serial ports.
    #[tf(block, max_items = 4)]
    pub serial: Set<Serial>,

    /// Only `cloud-init` is supported, and it changes nothing: the arguments below apply when set.
    #[tf(unrecorded, one_of = &["", "cloud-init"])]
    pub os_type: Option<String>,
    /// The storage for a cloud-init drive on `ide3`, for a VM that inherits none.
    #[tf(unrecorded)]
    pub cloudinit_cdrom_storage: Option<Word>,
    /// The first user's name.
    pub ciuser: Option<String>,
    /// That user's password. The state holds it; `cipassword_wo` keeps it out.
    pub cipassword: Option<SecretString>,
    /// That password, kept out of the plan and the state. It is written when
    /// `cipassword_wo_version` changes. It needs Terraform or OpenTofu 1.11.
    #[tf(write_only, check = not_blank)]
    pub cipassword_wo: Option<SecretString>,
    /// Any number. A new one writes `cipassword_wo` again.
    pub cipassword_wo_version: Option<i64>,
    /// The public keys that may log in, one a line.
    #[tf(check = |keys: Parsed<KeyLines>| public_keys(keys.0.0))]
    pub sshkeys: Option<Parsed<KeyLines>>,
    /// Snippets, as in `user=local:snippets/user.yaml,network=...`.
    #[tf(check = |snippets: Parsed<Pairs>| only(&snippets.0.0, &["user", "network", "meta", "vendor"]))]
    pub cicustom: Option<Parsed<Pairs>>,
    /// The DNS search domain.
    #[tf(optional, computed)]
    pub searchdomain: Option<String>,
    /// Name servers, separated by spaces.
    #[tf(optional, computed)]
    pub nameserver: Option<String>,
    /// The addresses of `net0`, as in `ip=192.0.2.10/24,gw=192.0.2.1`. Changing this or the
    /// five below replaces the VM; a change that was made by hand is put back in place.
    #[tf(check = addresses)]
    pub ipconfig0: Option<Parsed<Pairs>>,
    /// The addresses of `net1`.
    #[tf(check = addresses)]
    pub ipconfig1: Option<Parsed<Pairs>>,
    /// The addresses of `net2`.
    #[tf(check = addresses)]
    pub ipconfig2: Option<Parsed<Pairs>>,
    /// The addresses of `net3`.
    #[tf(check = addresses)]
    pub ipconfig3: Option<Parsed<Pairs>>,
    /// The addresses of `net4`.
    #[tf(check = addresses)]
    pub ipconfig4: Option<Parsed<Pairs>>,
    /// The addresses of `net5`.
    #[tf(check = addresses)]
    pub ipconfig5: Option<Parsed<Pairs>>,

    /// Whether to find the VM's address, for `ssh_host` and `default_ipv4_address`.
    #[tf(unrecorded, default = true)]
    pub define_connection_info: bool,
    /// Seconds to wait for the agent to report an address.
    #[tf(unrecorded, default = 100)]
    pub guest_agent_ready_timeout: u64,
    /// `HOST` or `HOST:PORT` to report as `ssh_host` and `ssh_port`, instead of the VM's address.
    #[tf(unrecorded)]
    pub ssh_forward_ip: Option<String>,
    /// Kept for a `connection` block to read as `self.ssh_user`.
    #[tf(unrecorded)]
    pub ssh_user: Option<String>,
    /// Kept for a `connection` block to read as `self.ssh_private_key`.
    #[tf(unrecorded)]
    pub ssh_private_key: Option<SecretString>,

    /// Not needed.
    #[tf(unrecorded, deprecated = NO_SLEEP)]
    pub clone_wait: Option<u32>,
    /// Not needed.
    #[tf(unrecorded, deprecated = NO_SLEEP)]
    pub additional_wait: Option<u32>,
    /// Not needed.
    #[tf(unrecorded, deprecated = NO_SLEEP)]
    pub ci_wait: Option<u32>,
    /// Not needed.
    #[tf(unrecorded, deprecated = "guests are set up by cloud-init alone.")]
    pub preprovision: Option<bool>,
    /// Not supported: use `ipconfig0`.
    #[tf(unrecorded, check = |_: String| retired("`ipconfig0`"))]
    pub os_network_config: Option<String>,
    /// Not supported: use a `disk` block.
    #[tf(unrecorded, check = |_: f64| retired("a `disk` block"))]
    pub disk_gb: Option<f64>,
    /// Not supported: use a `disk` block.
    #[tf(unrecorded, check = |_: String| retired("a `disk` block"))]
    pub storage: Option<String>,
    /// Not supported: use a `disk` block.
    #[tf(unrecorded, check = |_: String| retired("a `disk` block"))]
    pub storage_type: Option<String>,
    /// Not supported: use a `network` block.
    #[tf(unrecorded, check = |_: String| retired("a `network` block"))]
    pub nic: Option<String>,
    /// Not supported: use a `network` block.
    #[tf(unrecorded, check = |_: String| retired("a `network` block"))]
    pub bridge: Option<String>,
    /// Not supported: use a `network` block.
    #[tf(unrecorded, check = |_: i64| retired("a `network` block"))]
    pub vlan: Option<i64>,
    /// Not supported: use a `network` block.
    #[tf(unrecorded, check = |_: String| retired("a `network` block"))]
    pub mac: Option<String>,

    /// `NODE/qemu/ID`, as of when the VM was created or imported.
    #[tf(computed)]
    pub id: Option<String>,
    /// The SMBIOS UUID.
    #[tf(computed)]
    pub uuid: Option<Parsed<Uuid>>,
    /// Whether the VM runs.
    #[tf(computed, volatile)]
    pub running: Option<bool>,
    /// The static address, or what the agent reports for the first card that has one.
    #[tf(computed)]
    pub default_ipv4_address: Option<String>,
    /// The host for a `connection` block.
    #[tf(computed)]
    pub ssh_host: Option<String>,
    /// The port for a `connection` block.
    #[tf(computed)]
    pub ssh_port: Option<String>,
    /// Whether changes wait for the next start.
    #[tf(computed, volatile)]
    pub reboot_required: Option<bool>,
    /// The volumes that are detached but kept.
    #[tf(computed, volatile)]
    pub unused_disk: Option<Vec<UnusedDisk>>,
}

#[derive(Model, Clone)]
pub(crate) struct Display {
    /// The emulated card.
    #[tf(default = "std", one_of = DISPLAYS)]
    pub r#type: Word,
    /// Video memory in MiB.
    #[tf(range = 0..=512)]
    pub memory: Option<u32>,
}

#[derive(Model, Clone)]
pub(crate) struct Network {
    /// The emulated card.
    #[tf(one_of = MODELS)]
    pub model: Word,
    /// The MAC address. Proxmox picks one if it is unset.
    #[tf(optional, computed)]
    pub macaddr: Option<Parsed<Mac>>,
    /// The bridge, or `nat` for QEMU's own NAT.
    #[tf(default = "nat")]
    pub bridge: Word,
    /// The VLAN tag; -1 for none.
    #[tf(default = -1, range = -1..=4094)]
    pub tag: i64,
    /// Whether Proxmox's firewall applies.
    #[tf(default = false)]
    pub firewall: bool,
    /// The limit in MB a second; 0 for none.
    #[tf(optional, computed)]
    pub rate: Option<f64>,
    /// The number of packet queues; 0 for the default.
    #[tf(optional, computed, range = 0..=64)]
    pub queues: Option<u32>,
    /// Whether the cable is pulled.
    #[tf(default = false)]
    pub link_down: bool,
}

#[derive(Model, Clone)]
pub(crate) struct QemuDisk {
    /// The bus.
    #[tf(one_of = &["ide", "sata", "scsi", "virtio"])]
    pub r#type: String,
    /// The number on that bus.
    #[tf(optional, computed)]
    pub slot: Option<u32>,
    /// The storage. A change moves the disk.
    pub storage: Word,
    /// The size, such as `20G`. A disk can only grow.
    pub size: Parsed<DiskSize>,
    /// The image format.
    #[tf(optional, computed, one_of = FORMATS)]
    pub format: Option<Word>,
    /// The host's cache mode.
    #[tf(default = "none", one_of = &["none", "directsync", "writethrough", "writeback", "unsafe"])]
    pub cache: Word,
    /// 1 includes the disk in backups. As in Telmate's, 0 leaves that to Proxmox, which includes it.
    #[tf(default = 0, range = 0..=1)]
    pub backup: u32,
    /// 1 includes the disk in replication. As in Telmate's, 0 leaves that to Proxmox, which includes it.
    #[tf(default = 0, range = 0..=1)]
    pub replicate: u32,
    /// 1 gives the disk its own I/O thread.
    #[tf(default = 0, range = 0..=1)]
    pub iothread: u32,
    /// 1 shows the guest an SSD.
    #[tf(default = 0, range = 0..=1)]
    pub ssd: u32,
    /// Whether the guest's trim requests reach the storage.
    #[tf(one_of = &["", "ignore", "on"])]
    pub discard: Option<Word>,
    /// MB read and written a second; 0 for no limit.
    #[tf(default = 0)]
    pub mbps: f64,
    /// MB read a second.
    #[tf(default = 0)]
    pub mbps_rd: f64,
    /// MB read a second, in a burst.
    #[tf(default = 0)]
    pub mbps_rd_max: f64,
    /// MB written a second.
    #[tf(default = 0)]
    pub mbps_wr: f64,
    /// MB written a second, in a burst.
    #[tf(default = 0)]
    pub mbps_wr_max: f64,
    /// The volume's name on the storage. Set it to attach one that exists.
    #[tf(optional, computed)]
    pub file: Option<Word>,
    /// `STORAGE:FILE`. Set it to attach a volume that exists.
    #[tf(optional, computed, check = file_id)]
    pub volume: Option<Word>,
    /// Only `disk`: a CD-ROM is given by `iso`.
    #[tf(optional, computed, one_of = &["", "disk"])]
    pub media: Option<String>,
    /// The storage's type, such as `lvmthin`.
    #[tf(computed)]
    pub storage_type: Option<String>,
}

#[derive(Model, Clone)]
pub(crate) struct Serial {
    /// The port's number. The numbers must run from 0 without a gap.
    #[tf(range = 0..=3)]
    pub id: u32,
    /// `socket`, or a device of the host.
    pub r#type: Word,
}

#[derive(Model, Clone)]
pub(crate) struct UnusedDisk {
    /// The storage.
    pub storage: String,
    /// The `N` of `unusedN`.
    pub slot: u32,
    /// The volume's name.
    pub file: String,
}

/// A size in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DiskSize(pub u64);

impl FromStr for DiskSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = parse_size(&text.to_uppercase())
            .filter(|_| !text.ends_with(|c: char| c.is_ascii_digit()));
        bytes.map(Self).ok_or_else(|| {
            format!("{text:?} is not a size with its unit, such as \"20G\" or \"512M\".")
        })
    }
}

impl fmt::Display for DiskSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(GIBIBYTE, 'G'), (1 << 20, 'M')];
        let (size, unit) = units
            .into_iter()
            .find(|(size, _)| self.0.is_multiple_of(*size))
            .unwrap_or((1 << 10, 'K'));
        write!(f, "{}{unit}", self.0 / size)
    }
}

/// `name=value` pairs, in any order.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Pairs(pub Properties);

impl FromStr for Pairs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text.contains(char::is_control) {
            Err("It must be one line.")
        } else {
            Ok(Self(Properties::parse("", text)))
        }
    }
}

impl fmt::Display for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn only(pairs: &Properties, names: &[&str]) -> Result<(), String> {
    match pairs.differences(&Properties::default()).find(|name| !names.contains(name)) {
        Some(_) => Err(format!(
            "{:?} may hold only {}.",
            pairs.to_string(),
            slipway_plugin::describe(names)
        )),
        None => Ok(()),
    }
}

fn addresses(Parsed(Pairs(pairs)): Parsed<Pairs>) -> Result<(), String> {
    only(&pairs, &["ip", "gw", "ip6", "gw6"])?;
    let part = |name| Word::from(pairs.get(name).unwrap_or_default());
    ipv4_address(part("ip"))
        .and(ipv4_gateway(part("gw")))
        .and(ipv6_address(part("ip6")))
        .and(ipv6_gateway(part("gw6")))
}

fn boot(order: Word) -> Result<(), String> {
    let is_valid =
        order.starts_with("order=") || order.chars().all(|letter| "cdn".contains(letter));
    if is_valid {
        Ok(())
    } else {
        Err(format!("{:?} is neither `order=...` nor made of `c`, `d` and `n`.", &*order))
    }
}

fn vm_id(id: u32) -> Result<(), String> {
    if id == 0 || id >= 100 {
        Ok(())
    } else {
        Err("An ID is at least 100. Leave it out to get a free one.".into())
    }
}

fn retired(instead: &str) -> Result<(), String> {
    Err(format!(
        "This argument predates cloud-init and device blocks, and is not supported. Use {instead}."
    ))
}
