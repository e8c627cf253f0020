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

const NO_SLEEP: &str = "The provider waits for Proxmox's tasks to finish, never for a fixed \
     time. Remove this argument.";
const USE_DISK: &str = "Use a `disk` block instead.";
const USE_NETWORK: &str = "Use a `network` block instead.";

/// Manages a QEMU virtual machine with the arguments of Telmate's provider 2.9.0 to 2.9.14. For new
/// configurations, use `proxmox_vm`. Destroying the resource powers the VM off without a shutdown,
/// and deletes it with all of its disks. Import a VM as `pve01/qemu/100`.
///
/// Each argument says whether changing it restarts a running VM, and the plan warns before a
/// restart. A restart is a shutdown followed by a start, and does not drain a Kubernetes node.
/// `automatic_reboot` controls restarts.
///
/// As in Telmate's provider, the defaults also apply to a clone and override its source's values.
/// Disks and network interfaces that never had a block are left alone.
#[derive(Model, Clone)]
pub(crate) struct VmQemu {
    /// The name of the Proxmox node on which the VM is created. If HA moves the VM, the provider
    /// leaves it there. A change migrates the VM, live if it is running.
    #[tf(check = dns_name)]
    pub target_node: String,
    /// The ID of the VM, which is unique in the Proxmox cluster. Defaults to a free ID. 0 also
    /// picks a free ID, but the attribute then stays 0, so leave it out if you need to read the
    /// real ID. Changing it to another VM ID replaces the VM.
    #[tf(optional, computed, check = checks::vm_id)]
    pub vmid: Option<u32>,
    /// The name of the VM. Without it, a blank VM has no name, and a clone is named after its
    /// source. A change needs no restart.
    #[tf(default = "", check = dns_name)]
    pub name: String,
    /// The VM's notes in the Proxmox web interface. Empty by default. A change needs no restart.
    #[tf(default = "")]
    pub desc: Parsed<Note>,
    /// The VM's tags, separated by `;`, `,` or spaces. A change needs no restart.
    #[tf(check = checks::tags)]
    pub tags: Option<String>,
    /// The name of the resource pool that the VM belongs to. A change needs no restart.
    pub pool: Option<String>,
    /// The name of the VM or template to clone. Without it, a blank VM is created.
    #[tf(unrecorded, replace)]
    pub clone: Option<String>,
    /// Whether a clone copies its source's disks. If `false`, they are linked to the template's
    /// disks.
    #[tf(unrecorded, replace, default = true)]
    pub full_clone: bool,
    /// The ID of an ISO for the CD-ROM drive on `ide2`, such as `local:iso/debian.iso`.
    #[tf(replace, check = file_id)]
    pub iso: Option<Word>,
    /// Whether the VM is a blank one that boots from the network. If you set `boot`, it must
    /// include a network interface.
    #[tf(unrecorded, replace, default = false)]
    pub pxe: bool,
    /// Where to check that no other VM has the same `name` before creating this one: `true` checks
    /// the whole cluster, and `false` checks `target_node`. A match fails the apply, whereas
    /// Telmate's provider would take that VM over. A change has no effect on an existing VM.
    #[tf(unrecorded, default = false)]
    pub force_create: bool,
    /// Any text whose change should replace the VM, such as the checksum of a cloud-init snippet.
    #[tf(unrecorded, replace)]
    pub force_recreate_on_change_of: Option<String>,
    /// Whether to start the VM after creating it. A change has no effect on an existing VM.
    #[tf(unrecorded, default = true)]
    pub oncreate: bool,
    /// Whether the VM starts when its node boots. A change needs no restart.
    #[tf(default = false)]
    pub onboot: bool,
    /// The order and delays with which the node starts and stops the VM, such as
    /// `order=1,up=30,down=60`. Setting it needs `Sys.Modify` on `/`. A change needs no restart.
    #[tf(check = checks::startup)]
    pub startup: Option<String>,
    /// Whether an update may restart the VM. If `false`, a change that needs a restart stays
    /// pending until the VM's next start, and a change that can only be made to a stopped VM fails
    /// the plan. A change does not affect the running VM.
    #[tf(unrecorded, default = true)]
    pub automatic_reboot: bool,
    /// The state in which Proxmox HA keeps the VM. Without it, the provider does not put the VM
    /// under HA. A change updates the HA resource, and HA then starts or stops the VM to match.
    #[tf(one_of = &["", "started", "stopped", "enabled", "disabled", "ignored"])]
    pub hastate: Option<String>,
    /// The name of the VM's HA group. It needs `hastate`. Proxmox VE 9 replaces groups with HA
    /// rules, so the plan fails there. A change updates the HA resource, and HA may then migrate
    /// the VM.
    pub hagroup: Option<String>,

    /// The firmware: `seabios` for BIOS, or `ovmf` for UEFI. A change restarts a running VM.
    #[tf(default = "seabios", one_of = &["seabios", "ovmf"])]
    pub bios: String,
    /// The QEMU machine type, such as `q35`. Without it, an existing VM keeps its type, a clone
    /// keeps its source's, and a blank VM gets i440FX. A change restarts a running VM.
    #[tf(optional, computed)]
    pub machine: Option<String>,
    /// The boot order, either as `order=scsi0;net0` or as the letters `c` (disk), `d` (CD-ROM) and
    /// `n` (network). Without it, an existing VM keeps its order, a clone keeps its source's, and a
    /// blank VM tries its first disk, its CD-ROM and its first network interface. A change restarts
    /// a running VM.
    #[tf(optional, computed, check = checks::boot)]
    pub boot: Option<Word>,
    /// The slot of the disk that `c` in `boot` refers to, such as `scsi0`. If `boot` is unset, the
    /// VM boots from this disk. Defaults to the boot disk of a clone's source, or to a blank VM's
    /// first `disk`. A change that alters the boot order restarts a running VM.
    #[tf(optional, computed)]
    pub bootdisk: Option<Word>,
    /// Set it to 1 if the guest runs the QEMU guest agent. A change restarts a running VM.
    #[tf(default = 0, range = 0..=1)]
    pub agent: u32,
    /// The type of guest operating system. Without it, an existing VM keeps its type, a clone keeps
    /// its source's, and a blank VM gets `l26` (Linux). A change restarts a running VM.
    #[tf(optional, computed, one_of = SYSTEMS)]
    pub qemu_os: Option<String>,
    /// The VM's memory, in MiB. A change restarts a running VM, unless `hotplug` includes `memory`.
    /// Even then, a decrease restarts the VM if the guest does not release the memory.
    #[tf(default = 512, range = 16..=268_435_456)]
    pub memory: u32,
    /// The minimum memory that ballooning leaves to the guest, in MiB. 0 leaves it all of `memory`.
    /// A change needs no restart, unless it enables or disables the balloon device.
    #[tf(default = 0)]
    pub balloon: u32,
    /// The number of cores in each socket. A change restarts a running VM.
    #[tf(default = 1, range = 1..=2304)]
    pub cores: u32,
    /// The number of CPU sockets. A change restarts a running VM.
    #[tf(default = 1, range = 1..=16)]
    pub sockets: u32,
    /// The number of vCPUs that are plugged in, out of `sockets` times `cores`. 0 plugs in all of
    /// them. A change restarts a running VM, unless `hotplug` includes `cpu`. Even then, a decrease
    /// restarts the VM if the guest does not release the CPUs.
    #[tf(default = 0)]
    pub vcpus: u32,
    /// The emulated CPU model, optionally followed by options, such as `host,flags=+aes,hidden=1`.
    /// A change restarts a running VM.
    #[tf(default = "host", check = checks::cpu)]
    pub cpu: String,
    /// Whether NUMA is enabled for the guest. A change restarts a running VM.
    #[tf(default = false)]
    pub numa: bool,
    /// Whether KVM hardware virtualisation is enabled. A change restarts a running VM.
    #[tf(default = true)]
    pub kvm: bool,
    /// Whether the VM has a USB tablet as the console's pointer. A change needs no restart if
    /// `hotplug` includes `usb`, and otherwise restarts a running VM.
    #[tf(default = true)]
    pub tablet: bool,
    /// The kinds of hardware that can be changed while the VM runs: a list such as
    /// `network,disk,usb,cpu,memory`, `0` for none, or `1` for the default list. A change restarts
    /// a running VM if the old or the new list includes `cpu` or `memory`.
    #[tf(default = "network,disk,usb", check = checks::hotplug)]
    pub hotplug: Spelled<Hotplug>,
    /// The model of the SCSI controller. Without it, an existing VM keeps its controller, a clone
    /// keeps its source's, and a blank VM gets `lsi`. A change restarts a running VM.
    #[tf(optional, computed, one_of = SCSI_CONTROLLERS)]
    pub scsihw: Option<String>,
    /// Extra command-line arguments for QEMU. Only `root@pam` may set it. Unset by default. A
    /// change restarts a running VM.
    pub args: Option<String>,
    /// The VM's display. A change restarts a running VM.
    #[tf(block, max_items = 1)]
    pub vga: Set<Display>,
    /// One network interface (NIC). The first block is `net0`, the second is `net1`, and so on.
    /// Changing the number of interfaces needs no restart if `hotplug` includes `network`, unless
    /// the guest does not release a removed interface.
    #[tf(block, max_items = 32)]
    pub network: Vec<Network>,
    /// One disk. Unless the block sets `slot`, its position among all `disk` blocks gives its slot,
    /// so removing a block shifts the later ones. A disk whose slot no longer has a block is
    /// detached, and kept as an unused disk. Changing the set of disks restarts a running VM if the
    /// added or removed disk is IDE or SATA, if `hotplug` does not include `disk`, or if the
    /// removed disk is in the boot order or the guest does not release it.
    #[tf(block)]
    pub disk: Vec<QemuDisk>,
    /// A serial port. A change restarts a running VM.
    #[tf(block, max_items = 4)]
    pub serial: Set<Serial>,
    /// A USB device of the host to pass through to the VM. The first block is `usb0`, and so on. A
    /// change restarts a running VM, unless `hotplug` includes `usb` and the guest's type is `l26`,
    /// `win8` or later. Changing or removing a device also restarts the VM if the device cannot be
    /// unplugged.
    #[tf(block, max_items = 14)]
    pub usb: Vec<Usb>,
    /// A PCI device of the host to pass through to the VM. The first block is `hostpci0`, and so
    /// on. Only `root@pam` may set it. A change restarts a running VM.
    #[tf(block, max_items = 16)]
    pub hostpci: Vec<Pci>,

    /// Accepted for compatibility with Telmate's provider, and ignored. The cloud-init arguments
    /// apply whenever they are set. A change does not affect the running VM.
    #[tf(unrecorded)]
    pub os_type: Option<String>,
    /// The storage that holds the cloud-init drive. A new drive goes on `ide2`, or on `ide3` if the
    /// VM has an `iso`. Without it, an existing drive stays where it is, and a blank VM uses the
    /// storage of its first disk. A change recreates the drive and restarts a running VM.
    #[tf(unrecorded)]
    pub cloudinit_cdrom_storage: Option<Word>,
    /// The name of the user that cloud-init sets up. Without it, a clone keeps its source's, and a
    /// blank VM gets the image's default user. A change restarts a running VM.
    pub ciuser: Option<String>,
    /// The password of the cloud-init user. It is stored in the state; use `cipassword_wo` to avoid
    /// that. Without it, a clone keeps its source's. A change restarts a running VM.
    pub cipassword: Option<SecretString>,
    /// The password of the cloud-init user, as a write-only argument that stays out of the plan and
    /// the state. It needs Terraform or OpenTofu 1.11 or later. A change takes effect only when
    /// `cipassword_wo_version` changes too.
    #[tf(write_only, check = not_blank)]
    pub cipassword_wo: Option<SecretString>,
    /// Any number, required with `cipassword_wo`. A change writes `cipassword_wo` again and
    /// restarts a running VM.
    pub cipassword_wo_version: Option<i64>,
    /// The OpenSSH public keys that may log in as the cloud-init user, one on each line. Without
    /// it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::ssh_keys)]
    pub sshkeys: Option<Spelled<KeyLines>>,
    /// Snippets that replace the cloud-init data that Proxmox generates, such as
    /// `user=local:snippets/user.yaml`. Separate `user`, `network`, `meta` and `vendor` entries
    /// with commas. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::snippets)]
    pub cicustom: Option<Spelled<Pairs>>,
    /// The DNS search domain that cloud-init sets. Without it, the VM keeps the domain that it has.
    /// A change restarts a running VM.
    #[tf(optional, computed)]
    pub searchdomain: Option<String>,
    /// The DNS servers that cloud-init sets, separated by spaces. Without it, the VM keeps the
    /// servers that it has. A change restarts a running VM.
    #[tf(optional, computed)]
    pub nameserver: Option<String>,
    /// The addresses that cloud-init gives to `net0`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig0: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net1`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig1: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net2`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig2: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net3`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig3: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net4`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig4: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net5`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig5: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net6`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig6: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net7`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig7: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net8`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig8: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net9`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig9: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net10`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig10: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net11`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig11: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net12`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig12: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net13`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig13: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net14`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig14: Option<Spelled<Pairs>>,
    /// The addresses that cloud-init gives to `net15`, such as `ip=192.0.2.10/24,gw=192.0.2.1` or
    /// `ip=dhcp`. Without it, a clone keeps its source's. A change restarts a running VM.
    #[tf(check = checks::addresses)]
    pub ipconfig15: Option<Spelled<Pairs>>,

    /// Whether to find out the VM's IP address, for `ssh_host` and `default_ipv4_address`. A change
    /// does not affect the running VM.
    #[tf(unrecorded, default = true)]
    pub define_connection_info: bool,
    /// How long to wait for the guest agent to report an IP address, in seconds. `timeouts.create`
    /// overrides it. A change does not affect the running VM.
    #[tf(unrecorded, default = 100)]
    pub guest_agent_ready_timeout: u64,
    /// A `HOST` or `HOST:PORT` to report as `ssh_host` and `ssh_port`. Without it, they are the
    /// VM's address and port 22. A change does not affect the running VM.
    #[tf(unrecorded)]
    pub ssh_forward_ip: Option<String>,
    /// A user name that a `connection` block can read as `self.ssh_user`. The provider does not use
    /// it. A change does not affect the running VM.
    #[tf(unrecorded)]
    pub ssh_user: Option<String>,
    /// A private key that a `connection` block can read as `self.ssh_private_key`. The provider
    /// does not use it. A change does not affect the running VM.
    #[tf(unrecorded)]
    pub ssh_private_key: Option<SecretString>,
    /// Time limits for each step of an operation on the VM. Defaults to the provider's `pm_timeout`
    /// (30 minutes unless set) for each step of a create or update, and to 5 minutes for a delete.
    /// A change does not affect the running VM.
    #[tf(single_block, unrecorded)]
    pub timeouts: Option<QemuTimeouts>,

    // The defaults of the waits differ between Telmate's releases, so a stored one stays.
    /// Accepted for compatibility with Telmate's provider, and ignored. Without it, nothing
    /// changes. A change does not affect the running VM.
    #[tf(unrecorded, optional, computed, deprecated = NO_SLEEP)]
    pub clone_wait: Option<u32>,
    /// Accepted for compatibility with Telmate's provider, and ignored. Without it, nothing
    /// changes. A change does not affect the running VM.
    #[tf(unrecorded, optional, computed, deprecated = NO_SLEEP)]
    pub additional_wait: Option<u32>,
    /// Accepted for compatibility with Telmate's provider, and ignored. Without it, nothing
    /// changes. A change does not affect the running VM.
    #[tf(unrecorded, optional, computed, deprecated = NO_SLEEP)]
    pub ci_wait: Option<u32>,
    /// Accepted for compatibility with Telmate's provider, and ignored. A change does not affect
    /// the running VM.
    #[tf(
        unrecorded,
        default = true,
        deprecated = "Guests are set up only by cloud-init. Remove this argument."
    )]
    pub preprovision: bool,
    /// Accepted for compatibility with Telmate's provider, and ignored. A change does not affect
    /// the running VM.
    #[tf(
        unrecorded,
        deprecated = "It has no effect, as in Telmate's provider. Use `ipconfig0` instead."
    )]
    pub os_network_config: Option<String>,
    /// The minimum size of the first disk, in GiB. It applies only together with `storage`. A
    /// change grows a smaller disk without a restart.
    #[tf(unrecorded, deprecated = USE_DISK)]
    pub disk_gb: Option<f64>,
    /// The storage of the first disk, for a VM without `disk` blocks. A change moves the disk
    /// without a restart.
    #[tf(unrecorded, deprecated = USE_DISK)]
    pub storage: Option<Word>,
    /// The bus of the disk that `storage` creates. Defaults to `scsi` if the VM uses cloud-init,
    /// and otherwise to `virtio`. A change has no effect on an existing disk.
    #[tf(unrecorded, one_of = &["", "ide", "sata", "scsi", "virtio"], deprecated = USE_DISK)]
    pub storage_type: Option<Word>,
    /// The model of the first network interface, for a VM without `network` blocks. A change
    /// unplugs the interface and plugs it in again, or restarts the VM if that fails or `hotplug`
    /// does not include `network`.
    #[tf(unrecorded, one_of = MODELS, deprecated = USE_NETWORK)]
    pub nic: Option<Word>,
    /// The bridge of the interface that `nic` creates. Defaults to QEMU's user-mode NAT. A change
    /// from one bridge to another needs no restart.
    #[tf(unrecorded, deprecated = USE_NETWORK)]
    pub bridge: Option<Word>,
    /// The VLAN tag of the interface that `nic` creates. -1 means untagged. A change needs no
    /// restart.
    #[tf(unrecorded, default = -1, range = -1..=4094, deprecated = USE_NETWORK)]
    pub vlan: i64,
    /// The MAC address of the interface that `nic` creates. Without it, Proxmox generates an
    /// address. A change unplugs the interface and plugs it in again, or restarts the VM if that
    /// fails or `hotplug` does not include `network`.
    #[tf(unrecorded, deprecated = USE_NETWORK)]
    pub mac: Option<Spelled<CardAddress>>,

    /// The ID of the resource, as `NODE/qemu/ID`. It names the node that the VM was on when it was
    /// created or imported.
    #[tf(computed)]
    pub id: Option<String>,
    /// The VM's SMBIOS UUID, which the provider uses to tell this VM from a later VM with the same
    /// ID.
    #[tf(computed)]
    pub uuid: Option<Parsed<Uuid>>,
    /// Whether the VM is running.
    #[tf(computed, volatile)]
    pub running: Option<bool>,
    /// The IPv4 address of the first network interface that has one: its static address, or the
    /// address that the guest agent reports.
    #[tf(computed)]
    pub default_ipv4_address: Option<String>,
    /// The host for a `connection` block: the host of `ssh_forward_ip`, or else the VM's address.
    #[tf(computed)]
    pub ssh_host: Option<String>,
    /// The port for a `connection` block: the port of `ssh_forward_ip`, or else 22.
    #[tf(computed)]
    pub ssh_port: Option<String>,
    /// Whether the VM has changes that are pending until its next start.
    #[tf(computed, volatile)]
    pub reboot_required: Option<bool>,
    /// The volumes that are detached from the VM but not deleted.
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
