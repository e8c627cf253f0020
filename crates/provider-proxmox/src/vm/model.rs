use std::collections::BTreeMap;

use slipway_plugin::{Model, Parsed};
use slipway_proxmox_vm::config::{Hotplug, bears_id};
use slipway_proxmox_vm::vm_label;
use uuid::Uuid;

use super::devices::agent::Agent;
use super::devices::cdrom::Cdrom;
use super::devices::cloud_init::Initialization;
use super::devices::compute::{AmdSev, Cpu, Memory, NumaNode};
use super::devices::disk::{Disk, file_id};
use super::devices::firmware::{EfiDisk, TpmState};
use super::devices::network::NetworkDevice;
use super::devices::passthrough::{PciDevice, UsbDevice, Virtiofs};
use super::devices::peripherals::{AudioDevice, Rng, SerialDevice, Vga, Watchdog};
use super::devices::system::{OperatingSystem, Smbios, Startup};
use super::values::{
    EMPTY, Note, Tags, Word, distinct_features, dns_name, given, no_blank_items, node_name,
    valid_tags,
};

pub const SCSI_CONTROLLERS: &[&str] =
    &["virtio-scsi-pci", "virtio-scsi-single", "lsi", "lsi53c810", "megasas", "pvscsi"];

/// A QEMU virtual machine.
///
/// An argument that you leave out has its default on a blank VM, also after a change by hand, and is
/// left alone on an imported one. On a clone, `proxmox_vm` leaves all but `started` alone too, and `proxmox_virtual_environment_vm` does what
/// bpg's provider does. Removing an argument resets it. A disk that you never wrote a block for,
/// such as a template's or a CSI driver's, is left alone.
///
/// Import it by its ID, as `100` or `pve01/100`.
#[derive(Model, Clone, Default)]
pub(crate) struct Vm {
    /// The node to create the VM on. A VM that HA or an administrator moves is left where it is.
    /// A change replaces the VM, unless `migrate` is set or the VM is already there.
    #[tf(check = node_name)]
    pub node_name: String,
    /// The cluster-wide ID. A free one is taken if it is unset.
    #[tf(optional, computed, replace, range = 100..=999_999_999)]
    pub vm_id: Option<u32>,
    /// The name, which cloud-init also makes the host name.
    #[tf(default = "", check = dns_name)]
    pub name: Option<String>,
    /// The notes in the web interface.
    #[tf(default = "")]
    pub description: Option<Parsed<Note>>,
    /// Tags, in any order or case.
    #[tf(default = EMPTY, check = valid_tags)]
    pub tags: Option<Tags>,
    /// The resource pool.
    #[tf(default = "")]
    pub pool_id: Option<String>,
    /// Whether the VM runs. A template never does.
    #[tf(default = true)]
    pub started: Option<bool>,
    /// Whether the VM starts with its host.
    #[tf(default = true)]
    pub on_boot: Option<bool>,
    /// Whether the VM is a template. There is no way back.
    #[tf(default = false)]
    pub template: Option<bool>,
    /// Whether Proxmox refuses to remove the VM and its drives. A plan that would do either fails.
    #[tf(default = false)]
    pub protection: Option<bool>,
    /// The VM or template to copy.
    #[tf(block, unrecorded, replace)]
    pub clone: Option<CloneSource>,

    /// The firmware.
    #[tf(default = "seabios", one_of = &["seabios", "ovmf"])]
    pub bios: Option<String>,
    /// The machine type, such as `q35`; empty for i440FX.
    #[tf(default = "")]
    pub machine: Option<String>,
    /// The slots to boot from, in order. A blank VM tries its CD-ROM, the first disk of each bus,
    /// and then `net0`; Talos's ISO, which halts once Talos is installed, comes after the disks.
    #[tf(optional, computed, check = no_blank_items)]
    pub boot_order: Option<Vec<Word>>,
    /// The SCSI controller.
    #[tf(default = "virtio-scsi-pci", one_of = SCSI_CONTROLLERS)]
    pub scsi_hardware: Option<String>,
    /// What may change while the VM runs: `0`, `1`, or a list such as `network,disk,usb,cpu,memory`.
    #[tf(default = "network,disk,usb", check = distinct_features)]
    pub hotplug: Option<Parsed<Hotplug>>,
    /// Whether the guest has ACPI.
    #[tf(default = true)]
    pub acpi: Option<bool>,
    /// Whether KVM accelerates the guest.
    #[tf(default = true)]
    pub kvm: Option<bool>,
    /// Whether the console's pointer is a tablet.
    #[tf(default = true)]
    pub tablet_device: Option<bool>,
    /// The console's keyboard layout.
    #[tf(default = "en-us")]
    pub keyboard_layout: Option<String>,
    /// More arguments for QEMU. Only `root@pam` may set it.
    #[tf(default = "")]
    pub kvm_arguments: Option<String>,
    /// A snippet that runs at each start and stop. Only `root@pam` may set it.
    #[tf(default = "", check = file_id)]
    pub hook_script_file_id: Option<Word>,

    /// Processors.
    #[tf(block)]
    pub cpu: Option<Cpu>,
    /// Memory.
    #[tf(block)]
    pub memory: Option<Memory>,
    /// The guest's NUMA nodes.
    #[tf(block, key = "device")]
    pub numa: Vec<NumaNode>,
    /// Disks. Removing a block detaches its disk; see `delete_removed_disks`.
    #[tf(block, key = "interface")]
    pub disk: Vec<Disk>,
    /// A CD-ROM drive.
    #[tf(block)]
    pub cdrom: Option<Cdrom>,
    /// The disk for UEFI variables, for `bios = "ovmf"`.
    #[tf(block)]
    pub efi_disk: Option<EfiDisk>,
    /// A TPM.
    #[tf(block)]
    pub tpm_state: Option<TpmState>,
    /// Network cards: the first is `net0`, the second `net1`, and so on. They may also be
    /// given as a list of whole objects, and `[]` removes every card that the state has.
    #[tf(block_or_list, max_items = 32)]
    pub network_device: Vec<NetworkDevice>,
    /// Cloud-init. A change to what Proxmox generates restarts a running VM.
    #[tf(block)]
    pub initialization: Option<Initialization>,
    /// The QEMU guest agent.
    #[tf(block)]
    pub agent: Option<Agent>,
    /// The guest's operating system.
    #[tf(block)]
    pub operating_system: Option<OperatingSystem>,
    /// PCI devices of the host.
    #[tf(block, key = "device")]
    pub hostpci: Vec<PciDevice>,
    /// USB devices of the host.
    #[tf(block, max_items = 14)]
    pub usb: Vec<UsbDevice>,
    /// Folders of the host.
    #[tf(block, max_items = 10)]
    pub virtiofs: Vec<Virtiofs>,
    /// Serial ports.
    #[tf(block, max_items = 4)]
    pub serial_device: Vec<SerialDevice>,
    /// The display.
    #[tf(block)]
    pub vga: Option<Vga>,
    /// A sound card.
    #[tf(block)]
    pub audio_device: Option<AudioDevice>,
    /// A source of random numbers.
    #[tf(block)]
    pub rng: Option<Rng>,
    /// A watchdog timer.
    #[tf(block)]
    pub watchdog: Option<Watchdog>,
    /// AMD's memory encryption. Only `root@pam` may set it.
    #[tf(block)]
    pub amd_sev: Option<AmdSev>,
    /// What the firmware says about the machine.
    #[tf(block)]
    pub smbios: Option<Smbios>,
    /// When the host starts and stops the VM. It needs `Sys.Modify` on `/`.
    #[tf(block)]
    pub startup: Option<Startup>,

    /// Whether a new `node_name` migrates the VM, live if it runs, instead of replacing it.
    #[tf(unrecorded, default = false)]
    pub migrate: bool,
    /// Whether the VM restarts once, right after it is created.
    #[tf(unrecorded, default = false)]
    pub reboot: bool,
    /// Whether an update may restart the VM. If not, such changes wait for its next start.
    #[tf(unrecorded, default = true)]
    pub reboot_after_update: bool,
    /// VMs with the same name here restart one at a time, and only while every other one runs and
    /// answers: on its `reboot_ready_port` if that is set, or else through its agent. One with
    /// `started = false` does not count. The name holds for the whole Proxmox cluster.
    #[tf(unrecorded)]
    pub reboot_group: Option<String>,
    /// A TCP port at `ipv4_address` that opens once the guest is back, such as 50000 for Talos.
    #[tf(unrecorded, range = 1..=65_535)]
    pub reboot_ready_port: Option<u32>,
    /// Whether a disk whose block you remove is destroyed, instead of staying as an unused disk.
    #[tf(unrecorded, default = false)]
    pub delete_removed_disks: bool,
    /// Whether a destroy cuts the power at once, instead of giving the guest 30 seconds.
    #[tf(local, default = false)]
    pub stop_on_destroy: bool,
    /// Whether a destroy also takes the VM out of HA, backup jobs and replication jobs.
    #[tf(local, default = true)]
    pub purge_on_destroy: bool,
    /// Whether a destroy also deletes volumes that bear the VM's ID but are not in its config. A
    /// storage that is offline is skipped, with a warning.
    #[tf(local, default = true)]
    pub delete_unreferenced_disks_on_destroy: bool,
    /// Seconds that creating or configuring the VM may take.
    #[tf(unrecorded, default = 1800)]
    pub timeout_create: u64,
    /// Seconds that cloning may take.
    #[tf(unrecorded, default = 1800)]
    pub timeout_clone: u64,
    /// Seconds that a migration may take.
    #[tf(unrecorded, default = 1800)]
    pub timeout_migrate: u64,
    /// Seconds that moving a disk may take.
    #[tf(unrecorded, default = 1800)]
    pub timeout_move_disk: u64,
    /// Seconds that the guest may take to answer after a restart.
    #[tf(unrecorded, default = 1800)]
    pub timeout_reboot: u64,
    /// Seconds that the guest gets to shut down before the power is cut. Any value but the
    /// default also applies to a destroy.
    #[tf(unrecorded, default = 1800)]
    pub timeout_shutdown_vm: u64,
    /// Seconds that starting may take.
    #[tf(unrecorded, default = 1800)]
    pub timeout_start_vm: u64,
    /// Seconds that cutting the power, or deleting the VM, may take.
    #[tf(unrecorded, default = 300)]
    pub timeout_stop_vm: u64,

    /// `vm_id`, as a string.
    #[tf(computed)]
    pub id: Option<String>,
    /// The SMBIOS UUID. It is new for each new machine, and it is how the provider tells this VM
    /// from a later one with the same ID.
    #[tf(computed)]
    pub uuid: Option<Parsed<Uuid>>,
    /// The tag by which the other VMs of its `reboot_group` know that this one should run. It is
    /// not among `tags`.
    #[tf(computed)]
    pub reboot_group_tag: Option<String>,
    /// The node that the VM is on now. Empty if the VM is gone and has left its ISO of inline data.
    #[tf(computed, volatile)]
    pub current_node: Option<String>,
    /// The config keys whose change waits for the next start.
    #[tf(computed, volatile)]
    pub pending_changes: Option<Vec<String>>,
    /// The volumes that are detached but kept, by their key, such as `unused0`.
    #[tf(computed, volatile)]
    pub unused_disks: Option<BTreeMap<String, String>>,
    /// The IPv4 address of the first network card that has one: the static address, or what the
    /// agent reports for that card's MAC. Empty if there is none.
    #[tf(computed)]
    pub ipv4_address: Option<String>,
    /// The IPv4 addresses of each interface that the agent reports.
    #[tf(computed)]
    pub ipv4_addresses: Option<Vec<Vec<String>>>,
    /// The IPv6 addresses of each interface that the agent reports.
    #[tf(computed)]
    pub ipv6_addresses: Option<Vec<Vec<String>>>,
    /// The name of each interface that the agent reports.
    #[tf(computed)]
    pub network_interface_names: Option<Vec<String>>,
    /// The MAC of each interface that the agent reports, or without it of each network card. If
    /// you set it, it gives the cards their addresses.
    #[tf(optional, computed)]
    pub mac_addresses: Option<Vec<String>>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct CloneSource {
    /// The source's ID.
    #[tf(range = 100..=999_999_999)]
    pub vm_id: Option<u32>,
    /// The source's name, instead of its ID.
    pub name: Option<String>,
    /// The source's node. It is looked up if it is unset.
    #[tf(default = "", check = dns_name)]
    pub node_name: String,
    /// The storage for the copied disks; empty for where the source's lie.
    #[tf(default = "")]
    pub datastore_id: String,
    /// Whether the disks are copied, instead of linked to the template's.
    #[tf(default = true)]
    pub full: bool,
    /// How often to try a clone that fails. Waiting for a lock does not count.
    #[tf(default = 1)]
    pub retries: u32,
}

impl Vm {
    /// A VM with every argument at its default.
    pub fn unconfigured(node_name: String) -> Self {
        Self::from_fields([Self::NODE_NAME.encode(&node_name)])
            .expect("only the node is required")
            .or_defaults()
    }

    pub fn label(&self) -> String {
        vm_label(self.vm_id, given(&self.name))
    }

    /// It stays in the state only until an apply has deleted its ISO.
    pub fn is_gone(&self) -> bool {
        self.current_node.as_deref() == Some("")
    }

    /// Whether the disk's volume is another VM's, or a path on the host.
    pub fn borrows(&self, disk: &Disk) -> bool {
        let id = self.vm_id.unwrap_or_default();
        given(&disk.path_in_datastore).is_some_and(|name| !bears_id(name, id))
    }

    pub fn is_template(&self) -> bool {
        self.template == Some(true)
    }

    pub fn should_run(&self) -> bool {
        self.started != Some(false) && !self.is_template()
    }
}
