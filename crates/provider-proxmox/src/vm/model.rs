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

/// Manages a QEMU virtual machine or template. Destroying the resource shuts the VM down and
/// deletes it with all of its disks, including unused ones. Import a VM by its ID, as `100` or
/// `pve01/100`.
///
/// Each argument says whether changing it restarts a running VM, and the plan warns before a
/// restart. A restart is a shutdown followed by a start, and does not drain a Kubernetes node.
/// `reboot_after_update` and `reboot_group` control restarts.
///
/// What "Defaults to" means depends on how the VM was created. A blank VM (one without `clone`)
/// gets the defaults, and the next apply restores a default that was changed outside Terraform. The
/// exceptions are empty defaults and those that are marked as applying only at creation. An
/// imported VM keeps its own value for each argument that you leave out. A clone keeps its source's
/// values with `proxmox_vm`, except for `started`, and behaves as in bpg's provider with
/// `proxmox_virtual_environment_vm`. In every case, removing an argument that you had set resets it
/// to its default.
///
/// A disk that never had a `disk` block, such as one from a template or a CSI driver, is left
/// alone.
#[derive(Model, Clone, Default)]
pub(crate) struct Vm {
    /// The name of the Proxmox node on which the VM is created. If HA or an administrator moves the
    /// VM, the provider leaves it there. A change replaces the VM and deletes its disks, unless
    /// `migrate` is `true` or the VM is already on the new node.
    #[tf(check = node_name)]
    pub node_name: String,
    /// The ID of the VM, which is unique in the Proxmox cluster. Defaults to a free ID.
    #[tf(optional, computed, replace, range = 100..=999_999_999)]
    pub vm_id: Option<u32>,
    /// The name of the VM, which cloud-init also uses as the host name. Without it, a blank VM has
    /// no name, and a clone is named after its source. A change needs no restart, but cloud-init
    /// may treat the guest as a new instance at its next boot, and repeat its first-boot setup.
    #[tf(default = "", check = dns_name)]
    pub name: Option<String>,
    /// The VM's notes in the Proxmox web interface. Empty by default. A change needs no restart.
    #[tf(default = "")]
    pub description: Option<Parsed<Note>>,
    /// The VM's tags. Order and case are ignored. Unset by default. A change needs no restart.
    #[tf(default = EMPTY, check = valid_tags)]
    pub tags: Option<Tags>,
    /// The name of the resource pool that the VM belongs to. Unset by default. A change needs no
    /// restart.
    #[tf(default = "")]
    pub pool_id: Option<String>,
    /// Whether the VM is running. A template never runs. A change starts the VM or shuts it down.
    #[tf(default = true)]
    pub started: Option<bool>,
    /// Whether the VM starts when its node boots. A change needs no restart.
    #[tf(default = true)]
    pub on_boot: Option<bool>,
    /// Whether the VM is a template. The default applies only at creation, or when you remove the
    /// argument. Changing it to `true` shuts the VM down and converts it permanently. Changing it
    /// back fails the plan.
    #[tf(default = false)]
    pub template: Option<bool>,
    /// Whether Proxmox protects the VM and its drives from removal. A plan that would remove either
    /// fails. The default applies only at creation, or when you remove the argument. A change needs
    /// no restart.
    #[tf(default = false)]
    pub protection: Option<bool>,
    /// The VM or template to clone. Without it, a blank VM is created.
    #[tf(block, unrecorded, replace)]
    pub clone: Option<CloneSource>,

    /// The firmware: `seabios` for BIOS, or `ovmf` for UEFI. A change restarts a running VM.
    #[tf(default = "seabios", one_of = &["seabios", "ovmf"])]
    pub bios: Option<String>,
    /// The QEMU machine type, such as `q35`. Defaults to i440FX. A change restarts a running VM.
    #[tf(default = "")]
    pub machine: Option<String>,
    /// The slots to boot from, in order, such as `["scsi0", "net0"]`. Without it, a blank VM tries
    /// its CD-ROM, the first disk of each bus, and then `net0`. A Talos ISO is tried after the
    /// disks instead, because it halts once Talos is installed. A change restarts a running VM.
    #[tf(optional, computed, check = no_blank_items)]
    pub boot_order: Option<Vec<Word>>,
    /// The model of the SCSI controller. A change restarts a running VM.
    #[tf(default = "virtio-scsi-pci", one_of = SCSI_CONTROLLERS)]
    pub scsi_hardware: Option<String>,
    /// The kinds of hardware that can be changed while the VM runs: a list such as
    /// `network,disk,usb,cpu,memory`, `0` for none, or `1` for the default list. With
    /// `proxmox_virtual_environment_vm`, a change made outside Terraform is not reset to the
    /// default. A change restarts a running VM if the old or the new list includes `cpu` or
    /// `memory`.
    #[tf(default = "network,disk,usb", check = distinct_features)]
    pub hotplug: Option<Parsed<Hotplug>>,
    /// Whether ACPI is enabled for the guest. A change restarts a running VM.
    #[tf(default = true)]
    pub acpi: Option<bool>,
    /// Whether KVM hardware virtualisation is enabled. A change restarts a running VM.
    #[tf(default = true)]
    pub kvm: Option<bool>,
    /// Whether the VM has a USB tablet as the console's pointer. A change needs no restart if
    /// `hotplug` includes `usb`, and otherwise restarts a running VM.
    #[tf(default = true)]
    pub tablet_device: Option<bool>,
    /// The keyboard layout of the VNC console. A change restarts a running VM.
    #[tf(default = "en-us")]
    pub keyboard_layout: Option<String>,
    /// Extra command-line arguments for QEMU. Only `root@pam` may set it. Unset by default. A
    /// change restarts a running VM.
    #[tf(default = "")]
    pub kvm_arguments: Option<String>,
    /// The ID of a snippet that Proxmox runs whenever the VM starts or stops. Only `root@pam` may
    /// set it. Unset by default. A change needs no restart.
    #[tf(default = "", check = file_id)]
    pub hook_script_file_id: Option<Word>,

    /// The VM's CPUs. Changing this block restarts a running VM, except as noted for `limit`,
    /// `units` and `hotplugged`.
    #[tf(block)]
    pub cpu: Option<Cpu>,
    /// The VM's memory. Changing this block restarts a running VM, except as noted for `dedicated`
    /// and `floating`.
    #[tf(block)]
    pub memory: Option<Memory>,
    /// One NUMA node of the guest. A change restarts a running VM.
    #[tf(block, key = "device")]
    pub numa: Vec<NumaNode>,
    /// One disk. Removing the block detaches the disk and keeps its data as an unused disk, unless
    /// `delete_removed_disks` is set. Changing the set of disks restarts a running VM if the added
    /// or removed disk is IDE or SATA, if `hotplug` does not include `disk`, or if the removed disk
    /// is in the boot order or the guest does not release it.
    #[tf(block, key = "interface")]
    pub disk: Vec<Disk>,
    /// A CD-ROM drive. Changing whether the VM has the drive restarts a running VM, unless the
    /// drive is on SCSI and can be hot-plugged.
    #[tf(block)]
    pub cdrom: Option<Cdrom>,
    /// The disk that stores UEFI variables, for use with `bios = "ovmf"`. A change restarts a
    /// running VM.
    #[tf(block)]
    pub efi_disk: Option<EfiDisk>,
    /// A virtual TPM, and the volume that stores its state. A change restarts a running VM.
    #[tf(block)]
    pub tpm_state: Option<TpmState>,
    /// One network interface (NIC). The first block is `net0`, the second is `net1`, and so on. You
    /// can also assign a list of complete objects, and `network_device = []` removes every
    /// interface in the state. Changing the number of interfaces needs no restart if `hotplug`
    /// includes `network`, unless the guest does not release a removed interface.
    #[tf(block_or_list, max_items = 32)]
    pub network_device: Vec<NetworkDevice>,
    /// Cloud-init settings. Changing any setting from which Proxmox generates the cloud-init drive
    /// restarts a running VM.
    #[tf(block)]
    pub initialization: Option<Initialization>,
    /// The QEMU guest agent, through which the provider learns the VM's IP addresses. Changing
    /// whether or how the agent is attached restarts a running VM.
    #[tf(block)]
    pub agent: Option<Agent>,
    /// The guest's operating system. A change restarts a running VM.
    #[tf(block)]
    pub operating_system: Option<OperatingSystem>,
    /// A PCI device of the host to pass through to the VM. A change restarts a running VM.
    #[tf(block, key = "device")]
    pub hostpci: Vec<PciDevice>,
    /// A USB device of the host to pass through to the VM. The first block is `usb0`, and so on. A
    /// change restarts a running VM, unless `hotplug` includes `usb` and the guest's type is `l26`,
    /// `win8` or later. Changing or removing a device also restarts the VM if the device cannot be
    /// unplugged.
    #[tf(block, max_items = 14)]
    pub usb: Vec<UsbDevice>,
    /// A directory of the host to share with the guest through virtiofs. A change restarts a
    /// running VM.
    #[tf(block, max_items = 10)]
    pub virtiofs: Vec<Virtiofs>,
    /// A serial port. The first block is `serial0`, and so on. A change restarts a running VM.
    #[tf(block, max_items = 4)]
    pub serial_device: Vec<SerialDevice>,
    /// The VM's display. A change restarts a running VM.
    #[tf(block)]
    pub vga: Option<Vga>,
    /// A sound card. A change restarts a running VM.
    #[tf(block)]
    pub audio_device: Option<AudioDevice>,
    /// A VirtIO random number generator. A change restarts a running VM.
    #[tf(block)]
    pub rng: Option<Rng>,
    /// A watchdog timer. A change restarts a running VM.
    #[tf(block)]
    pub watchdog: Option<Watchdog>,
    /// AMD SEV memory encryption. Only `root@pam` may set it. A change restarts a running VM.
    #[tf(block)]
    pub amd_sev: Option<AmdSev>,
    /// The SMBIOS system information that the guest sees. A change restarts a running VM.
    #[tf(block)]
    pub smbios: Option<Smbios>,
    /// The order and delays with which the node starts and stops the VM. Setting it needs
    /// `Sys.Modify` on `/`. A change needs no restart.
    #[tf(block)]
    pub startup: Option<Startup>,

    /// Whether a change of `node_name` migrates the VM instead of replacing it. A running VM is
    /// migrated live. A change does not affect the running VM.
    #[tf(unrecorded, default = false)]
    pub migrate: bool,
    /// Whether to restart the VM once, right after it is created. A change has no effect on an
    /// existing VM.
    #[tf(unrecorded, default = false)]
    pub reboot: bool,
    /// Whether an update may restart the VM. If `false`, a change that needs a restart stays
    /// pending until the VM's next start, and a change that can only be made to a stopped VM fails
    /// the plan. A change does not affect the running VM.
    #[tf(unrecorded, default = true)]
    pub reboot_after_update: bool,
    /// The name of a group of VMs that restart one at a time. The name applies across the whole
    /// Proxmox cluster. A member restarts only while every other member is running and responding,
    /// on its `reboot_ready_port` if that is set and otherwise through its guest agent. Members
    /// with `started = false` are ignored. A change updates the VM's `reboot_group_tag` without a
    /// restart.
    #[tf(unrecorded)]
    pub reboot_group: Option<String>,
    /// A TCP port at `ipv4_address` that accepts connections once the guest is up after a restart,
    /// such as 50000 for Talos. It applies only with `reboot_group`. Without it, the guest agent is
    /// asked. A change needs no restart.
    #[tf(unrecorded, range = 1..=65_535)]
    pub reboot_ready_port: Option<u32>,
    /// Whether removing a `disk` block deletes the disk and its data. If `false`, the disk is
    /// detached and kept as an unused disk. A change affects only disks that are removed in the
    /// same apply or later.
    #[tf(unrecorded, default = false)]
    pub delete_removed_disks: bool,
    /// Whether a destroy powers the VM off at once. If `false`, the guest gets 30 seconds to shut
    /// down, or `timeout_shutdown_vm` if you changed that. A change does not affect the running VM.
    #[tf(local, default = false)]
    pub stop_on_destroy: bool,
    /// Whether a destroy also removes the VM from HA, backup jobs and replication jobs. A change
    /// does not affect the running VM.
    #[tf(local, default = true)]
    pub purge_on_destroy: bool,
    /// Whether a destroy also deletes volumes that are named after the VM's ID but are not in its
    /// config. An offline storage is skipped with a warning. A change does not affect the running
    /// VM.
    #[tf(local, default = true)]
    pub delete_unreferenced_disks_on_destroy: bool,
    /// How long creating or reconfiguring the VM may take, in seconds. A change does not affect the
    /// running VM.
    #[tf(unrecorded, default = 1800)]
    pub timeout_create: u64,
    /// How long cloning the VM may take, in seconds. A change does not affect the running VM.
    #[tf(unrecorded, default = 1800)]
    pub timeout_clone: u64,
    /// How long migrating the VM may take, in seconds. A change does not affect the running VM.
    #[tf(unrecorded, default = 1800)]
    pub timeout_migrate: u64,
    /// How long moving a disk may take, in seconds. A change does not affect the running VM.
    #[tf(unrecorded, default = 1800)]
    pub timeout_move_disk: u64,
    /// How long a member of a `reboot_group` may take to respond after a restart, in seconds. A
    /// change does not affect the running VM.
    #[tf(unrecorded, default = 1800)]
    pub timeout_reboot: u64,
    /// How long the guest gets to shut down before it is powered off, in seconds. Any value other
    /// than the default also applies to a destroy. A change does not affect the running VM.
    #[tf(unrecorded, default = 1800)]
    pub timeout_shutdown_vm: u64,
    /// How long starting the VM may take, in seconds. A change does not affect the running VM.
    #[tf(unrecorded, default = 1800)]
    pub timeout_start_vm: u64,
    /// How long powering off or deleting the VM may take, in seconds. A change does not affect the
    /// running VM.
    #[tf(unrecorded, default = 300)]
    pub timeout_stop_vm: u64,

    /// The ID of the VM, as a string.
    #[tf(computed)]
    pub id: Option<String>,
    /// The VM's SMBIOS UUID. Each new VM gets a new one, so the provider uses it to tell this VM
    /// from a later VM with the same ID.
    #[tf(computed)]
    pub uuid: Option<Parsed<Uuid>>,
    /// The Proxmox tag that marks the VM as a member of its `reboot_group` that should be running.
    /// It is not listed in `tags`.
    #[tf(computed)]
    pub reboot_group_tag: Option<String>,
    /// The name of the node that the VM is on now. Empty if the VM was deleted outside Terraform
    /// and its ISO of inline cloud-init data still exists.
    #[tf(computed, volatile)]
    pub current_node: Option<String>,
    /// The keys of the VM's Proxmox config whose changes are pending until its next start.
    #[tf(computed, volatile)]
    pub pending_changes: Option<Vec<String>>,
    /// The volumes that are detached from the VM but not deleted, by config key, such as `unused0`.
    #[tf(computed, volatile)]
    pub unused_disks: Option<BTreeMap<String, String>>,
    /// The IPv4 address of the first network interface that has one: its static address, or the
    /// address that the guest agent reports for its MAC address. Empty if there is none.
    #[tf(computed)]
    pub ipv4_address: Option<String>,
    /// The IPv4 addresses that the guest agent reports, as one list for each interface.
    #[tf(computed)]
    pub ipv4_addresses: Option<Vec<Vec<String>>>,
    /// The IPv6 addresses that the guest agent reports, as one list for each interface.
    #[tf(computed)]
    pub ipv6_addresses: Option<Vec<Vec<String>>>,
    /// The name of each interface that the guest agent reports.
    #[tf(computed)]
    pub network_interface_names: Option<Vec<String>>,
    /// The VM's MAC addresses. If you set this list, give one address for each `network_device`.
    /// Defaults to the address of each interface that the guest agent reports, or of each
    /// `network_device` if there is no agent. A change unplugs the interface and plugs it in again,
    /// or restarts the VM if that fails or `hotplug` does not include `network`.
    #[tf(optional, computed)]
    pub mac_addresses: Option<Vec<String>>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct CloneSource {
    /// The ID of the VM or template to clone. Set either `vm_id` or `name`.
    #[tf(range = 100..=999_999_999)]
    pub vm_id: Option<u32>,
    /// The name of the VM or template to clone. Set either `vm_id` or `name`.
    pub name: Option<String>,
    /// The name of the node that the source is on. Without it, the provider looks the node up.
    #[tf(default = "", check = dns_name)]
    pub node_name: String,
    /// The storage for the disks of a full clone. Defaults to the storages of the source's disks.
    #[tf(default = "")]
    pub datastore_id: String,
    /// Whether to copy the disks (a full clone). If `false`, they are linked to the template's
    /// disks.
    #[tf(default = true)]
    pub full: bool,
    /// How many times to attempt the clone before giving up. Waiting for a lock does not count as
    /// an attempt.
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
