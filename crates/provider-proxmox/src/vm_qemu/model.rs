//! The arguments of every release of Telmate's provider from 2.9.0 to 2.9.14.

use secrecy::SecretString;
use slipway_plugin::{Key, Model, Parsed, Set};
use slipway_proxmox_vm::config::Hotplug;
use uuid::Uuid;

use super::blocks::{Display, Network, Pci, QemuDisk, QemuTimeouts, Serial, UnusedDisk, Usb};
use super::checks;
use super::values::{CardAddress, Pairs, Spelled};
use crate::vm::SCSI_CONTROLLERS;
use crate::vm::devices::cloud_init::not_blank;
use crate::vm::devices::disk::file_id;
use crate::vm::devices::network::MODELS;
use crate::vm::devices::system::SYSTEMS;
use crate::vm::values::{KeyLines, Note, Word, dns_name, given};

const NO_SLEEP: &str = "the provider waits for the server's tasks, never for a fixed time.";
const USE_DISK: &str = "use a `disk` block.";
const USE_NETWORK: &str = "use a `network` block.";

/// A QEMU virtual machine, with the arguments of Telmate's provider 2.9.0 to 2.9.14. It runs on the
/// same engine as `proxmox_vm`, which is the better choice for new configurations.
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
    /// The cluster-wide ID. A free one is taken if it is unset or 0, but a 0 stays 0 here: leave it
    /// out to read the real ID. A change replaces the VM.
    #[tf(optional, computed, check = checks::vm_id)]
    pub vmid: Option<u32>,
    /// The name.
    #[tf(default = "", check = dns_name)]
    pub name: String,
    /// The notes in the web interface.
    #[tf(default = "")]
    pub desc: Parsed<Note>,
    /// Tags, separated by `;`, `,` or spaces.
    #[tf(check = checks::tags)]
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
    /// Whether the VM is a blank one that boots from the network, which `boot` must then name.
    #[tf(unrecorded, replace, default = false)]
    pub pxe: bool,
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
    /// When the host starts and stops the VM, as in `order=1,up=30,down=60`. It needs `Sys.Modify`
    /// on `/`.
    #[tf(check = checks::startup)]
    pub startup: Option<String>,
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
    /// The machine type, such as `q35`. Unless it is set, the VM keeps the one that it has.
    #[tf(optional, computed)]
    pub machine: Option<String>,
    /// The boot order: `order=scsi0;net0`, or the letters `c` (disk), `d` (CD-ROM) and `n` (network).
    /// Unless it is set, the VM keeps the one that it has, a clone takes its source's, and a blank VM
    /// tries its first disk, its CD-ROM and its first card.
    #[tf(optional, computed, check = checks::boot)]
    pub boot: Option<Word>,
    /// The disk that `c` stands for: unless it is set, the one that a clone's source boots from, or a
    /// blank VM's first `disk`. Without `boot`, the VM boots from this disk.
    #[tf(optional, computed)]
    pub bootdisk: Option<Word>,
    /// 1 if the guest runs the QEMU agent.
    #[tf(default = 0, range = 0..=1)]
    pub agent: u32,
    /// The kind of guest. Unless it is set, the VM keeps the one that it has, a clone takes its
    /// source's, and a blank VM has `l26`.
    #[tf(optional, computed, one_of = SYSTEMS)]
    pub qemu_os: Option<String>,
    /// Memory in MiB.
    #[tf(default = 512, range = 16..=268_435_456)]
    pub memory: u32,
    /// The least that ballooning may leave, in MiB; 0 for all of `memory`.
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
    /// The CPU model, which may be followed by options such as `,flags=+aes,hidden=1`.
    #[tf(default = "host", check = checks::cpu)]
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
    #[tf(default = "network,disk,usb", check = checks::hotplug)]
    pub hotplug: Spelled<Hotplug>,
    /// The SCSI controller. Unless it is set, the VM keeps the one that it has, a clone takes its
    /// source's, and a blank VM has `lsi`.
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
    /// USB devices of the host: the first is `usb0`, and so on.
    #[tf(block, max_items = 14)]
    pub usb: Vec<Usb>,
    /// PCI devices of the host: the first is `hostpci0`, and so on. Only `root@pam` may set them.
    #[tf(block, max_items = 16)]
    pub hostpci: Vec<Pci>,

    /// It has no effect, as in Telmate's provider: the arguments below apply when they are set.
    #[tf(unrecorded)]
    pub os_type: Option<String>,
    /// The storage of the cloud-init drive. A new drive goes on `ide2`, or beside an ISO on `ide3`.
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
    #[tf(check = checks::ssh_keys)]
    pub sshkeys: Option<Spelled<KeyLines>>,
    /// Snippets, as in `user=local:snippets/user.yaml,network=...`.
    #[tf(check = checks::snippets)]
    pub cicustom: Option<Spelled<Pairs>>,
    /// The DNS search domain.
    #[tf(optional, computed)]
    pub searchdomain: Option<String>,
    /// Name servers, separated by spaces.
    #[tf(optional, computed)]
    pub nameserver: Option<String>,
    /// The addresses of `net0`, as in `ip=192.0.2.10/24,gw=192.0.2.1`. A change restarts the VM.
    #[tf(check = checks::addresses)]
    pub ipconfig0: Option<Spelled<Pairs>>,
    /// The addresses of `net1`.
    #[tf(check = checks::addresses)]
    pub ipconfig1: Option<Spelled<Pairs>>,
    /// The addresses of `net2`.
    #[tf(check = checks::addresses)]
    pub ipconfig2: Option<Spelled<Pairs>>,
    /// The addresses of `net3`.
    #[tf(check = checks::addresses)]
    pub ipconfig3: Option<Spelled<Pairs>>,
    /// The addresses of `net4`.
    #[tf(check = checks::addresses)]
    pub ipconfig4: Option<Spelled<Pairs>>,
    /// The addresses of `net5`.
    #[tf(check = checks::addresses)]
    pub ipconfig5: Option<Spelled<Pairs>>,
    /// The addresses of `net6`.
    #[tf(check = checks::addresses)]
    pub ipconfig6: Option<Spelled<Pairs>>,
    /// The addresses of `net7`.
    #[tf(check = checks::addresses)]
    pub ipconfig7: Option<Spelled<Pairs>>,
    /// The addresses of `net8`.
    #[tf(check = checks::addresses)]
    pub ipconfig8: Option<Spelled<Pairs>>,
    /// The addresses of `net9`.
    #[tf(check = checks::addresses)]
    pub ipconfig9: Option<Spelled<Pairs>>,
    /// The addresses of `net10`.
    #[tf(check = checks::addresses)]
    pub ipconfig10: Option<Spelled<Pairs>>,
    /// The addresses of `net11`.
    #[tf(check = checks::addresses)]
    pub ipconfig11: Option<Spelled<Pairs>>,
    /// The addresses of `net12`.
    #[tf(check = checks::addresses)]
    pub ipconfig12: Option<Spelled<Pairs>>,
    /// The addresses of `net13`.
    #[tf(check = checks::addresses)]
    pub ipconfig13: Option<Spelled<Pairs>>,
    /// The addresses of `net14`.
    #[tf(check = checks::addresses)]
    pub ipconfig14: Option<Spelled<Pairs>>,
    /// The addresses of `net15`.
    #[tf(check = checks::addresses)]
    pub ipconfig15: Option<Spelled<Pairs>>,

    /// Whether to find the VM's address, for `ssh_host` and `default_ipv4_address`.
    #[tf(unrecorded, default = true)]
    pub define_connection_info: bool,
    /// Seconds to wait for the agent to report an address, unless `timeouts` has `create`.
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
    /// How long each step of an operation may take, instead of `pm_timeout`.
    #[tf(single_block, unrecorded)]
    pub timeouts: Option<QemuTimeouts>,

    // The defaults of the waits differ between Telmate's releases, so a stored one stays.
    /// Not needed.
    #[tf(unrecorded, optional, computed, deprecated = NO_SLEEP)]
    pub clone_wait: Option<u32>,
    /// Not needed.
    #[tf(unrecorded, optional, computed, deprecated = NO_SLEEP)]
    pub additional_wait: Option<u32>,
    /// Not needed.
    #[tf(unrecorded, optional, computed, deprecated = NO_SLEEP)]
    pub ci_wait: Option<u32>,
    /// Not needed.
    #[tf(unrecorded, default = true, deprecated = "guests are set up by cloud-init alone.")]
    pub preprovision: bool,
    /// Not needed.
    #[tf(unrecorded, deprecated = "it has no effect, as in Telmate's provider. Use `ipconfig0`.")]
    pub os_network_config: Option<String>,
    /// The first disk's least size in GiB, beside `storage`.
    #[tf(unrecorded, deprecated = USE_DISK)]
    pub disk_gb: Option<f64>,
    /// The first disk's storage, for a VM without `disk` blocks.
    #[tf(unrecorded, deprecated = USE_DISK)]
    pub storage: Option<Word>,
    /// The bus on which that disk is made: unless it is set, `scsi` with cloud-init and else `virtio`.
    #[tf(unrecorded, one_of = &["", "ide", "sata", "scsi", "virtio"], deprecated = USE_DISK)]
    pub storage_type: Option<Word>,
    /// The first card's model, for a VM without `network` blocks.
    #[tf(unrecorded, one_of = MODELS, deprecated = USE_NETWORK)]
    pub nic: Option<Word>,
    /// That card's bridge.
    #[tf(unrecorded, deprecated = USE_NETWORK)]
    pub bridge: Option<Word>,
    /// That card's VLAN tag; -1 for none.
    #[tf(unrecorded, default = -1, range = -1..=4094, deprecated = USE_NETWORK)]
    pub vlan: i64,
    /// That card's MAC address.
    #[tf(unrecorded, deprecated = USE_NETWORK)]
    pub mac: Option<Spelled<CardAddress>>,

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

/// `ipconfig0` to `ipconfig15` of a `&vm` or a `&mut vm`.
macro_rules! ipconfigs {
    ($($vm:tt)+) => {[
        $($vm)+.ipconfig0, $($vm)+.ipconfig1, $($vm)+.ipconfig2, $($vm)+.ipconfig3,
        $($vm)+.ipconfig4, $($vm)+.ipconfig5, $($vm)+.ipconfig6, $($vm)+.ipconfig7,
        $($vm)+.ipconfig8, $($vm)+.ipconfig9, $($vm)+.ipconfig10, $($vm)+.ipconfig11,
        $($vm)+.ipconfig12, $($vm)+.ipconfig13, $($vm)+.ipconfig14, $($vm)+.ipconfig15,
    ]};
}

type PairsKey = Key<VmQemu, Option<Spelled<Pairs>>>;

impl VmQemu {
    pub const IPCONFIGS: [PairsKey; 16] = [
        Self::IPCONFIG0,
        Self::IPCONFIG1,
        Self::IPCONFIG2,
        Self::IPCONFIG3,
        Self::IPCONFIG4,
        Self::IPCONFIG5,
        Self::IPCONFIG6,
        Self::IPCONFIG7,
        Self::IPCONFIG8,
        Self::IPCONFIG9,
        Self::IPCONFIG10,
        Self::IPCONFIG11,
        Self::IPCONFIG12,
        Self::IPCONFIG13,
        Self::IPCONFIG14,
        Self::IPCONFIG15,
    ];

    /// With Telmate 2.9.14's defaults, which it plans to set wherever the state has another value.
    pub const WAITS: [(Key<Self, Option<u32>>, u32); 2] =
        [(Self::CLONE_WAIT, 10), (Self::ADDITIONAL_WAIT, 5)];

    pub fn ipconfigs(&self) -> [&Option<Spelled<Pairs>>; 16] {
        ipconfigs!(&self)
    }

    /// The arguments that are `name=value` pairs, each named as its key in the config.
    pub fn pairs(&self) -> impl Iterator<Item = (PairsKey, &Option<Spelled<Pairs>>)> {
        let addresses = Self::IPCONFIGS.into_iter().zip(self.ipconfigs());
        addresses.chain([(Self::CICUSTOM, &self.cicustom)])
    }

    pub fn ipconfigs_mut(&mut self) -> [&mut Option<Spelled<Pairs>>; 16] {
        ipconfigs!(&mut self)
    }

    pub fn is_new(&self) -> bool {
        self.id.is_none()
    }

    pub fn is_clone(&self) -> bool {
        given(&self.clone).is_some()
    }

    pub fn disk_on(&self, slot: &str) -> Option<&QemuDisk> {
        let mut disks = self.disk.iter().enumerate();
        disks.find(|(position, disk)| disk.interface(*position) == slot).map(|(_, disk)| disk)
    }

    /// A `vmid` of 0 stays in the state: with any other, Telmate's provider would replace the VM.
    pub fn real_id(&self) -> Option<u32> {
        let in_id = || self.id.as_ref()?.rsplit('/').next()?.parse().ok();
        self.vmid.filter(|id| *id > 0).or_else(in_id)
    }
}
