//! What bpg's provider stores of a VM, and what its state says that it managed.

use slipway_plugin::Model;
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::bears_id;

use crate::vm::devices::cdrom::Cdrom;
use crate::vm::devices::compute::Cpu;
use crate::vm::devices::firmware::EfiDisk;
use crate::vm::devices::system::Smbios;
use crate::vm::model::Vm;
use crate::vm::values::given;

impl Vm {
    /// If bpg's provider wrote this state: without what it leaves alone once it is out of the HCL.
    pub fn managed_by_bpg(&self) -> Option<Self> {
        if self.current_node.is_some() || self.uuid.is_some() || self.template.is_none() {
            return None;
        }
        let mut vm = self.clone();
        vm.drop_what_bpg_leaves_alone();
        // These count from the moment that the HCL has any of their blocks.
        (vm.network_device, vm.numa, vm.vga) = (Vec::new(), Vec::new(), None);
        let id = self.id.as_ref()?.parse().ok()?;
        vm.disk.retain(|disk| given(&disk.path_in_datastore).is_none_or(|it| bears_id(it, id)));
        Some(vm)
    }

    pub fn drop_what_bpg_leaves_alone(&mut self) {
        (self.hotplug, self.pool_id, self.tags) = (None, None, None);
        if let Some(cpu) = &mut self.cpu {
            cpu.units = None;
        }
        if let Some(rng) = &mut self.rng {
            (rng.max_bytes, rng.period) = (None, None);
        }
        if let Some(block) = &mut self.initialization {
            (block.r#type, block.upgrade) = (None, None);
            (block.user_data_file_id, block.vendor_data_file_id) = (None, None);
            (block.network_data_file_id, block.meta_data_file_id) = (None, None);
            if let Some(account) = &mut block.user_account {
                account.password = None;
            }
        }
    }

    /// bpg's provider stores a clone's `rng` and never adds it. To add it now would restart the VM.
    pub fn has_idle_rng(&self, config: &Config) -> bool {
        self.clone.is_some() && self.rng.is_some() && !config.has("rng0")
    }

    /// Turns what was read from `config` into what bpg would have made of it and of `before`.
    pub fn store_as_bpg(&mut self, before: &Self, config: &Config) {
        if self.clone.is_some() {
            self.replace_inherited(&[before], &Self::unconfigured(String::new()));
        }
        if before.has_idle_rng(config) {
            self.rng.clone_from(&before.rng);
        }
        // Without these keys bpg reads its own defaults. State that has the server's stays true.
        if !config.has("keyboard") && before.keyboard_layout.as_deref() != Some("") {
            self.keyboard_layout = Self::KEYBOARD_LAYOUT.default();
        }
        if !config.has("scsihw") && before.scsi_hardware.is_some() {
            self.scsi_hardware.clone_from(&before.scsi_hardware);
        }
        if let Some(cpu) = &mut self.cpu
            && !config.has("cpu")
            && before.cpu.as_ref().is_none_or(|before| before.r#type != cpu.r#type)
        {
            cpu.r#type = Cpu::TYPE.default();
        }
        // Before 0.88 it stores no order that the HCL lacks, and would restart the VM to remove it.
        if before.template.is_some() && before.boot_order.as_ref().is_none_or(Vec::is_empty) {
            self.boot_order.clone_from(&before.boot_order);
        }
    }

    /// bpg's import has no block that would hold only defaults, and knows only one CD-ROM's slot.
    pub fn trim_import_as_bpg(&mut self) {
        fn drop_if_plain<M: Model + Default>(block: &mut Option<M>, plain: impl FnOnce(&M) -> M) {
            block.take_if(|it| it.or_defaults().to_object() == plain(it).or_defaults().to_object());
        }
        drop_if_plain(&mut self.agent, |_| Default::default());
        drop_if_plain(&mut self.cpu, |_| Default::default());
        drop_if_plain(&mut self.memory, |_| Default::default());
        drop_if_plain(&mut self.operating_system, |_| Default::default());
        drop_if_plain(&mut self.tpm_state, |_| Default::default());
        drop_if_plain(&mut self.vga, |_| Default::default());
        drop_if_plain(&mut self.smbios, |it| Smbios { uuid: it.uuid, ..Default::default() });
        drop_if_plain(&mut self.efi_disk, |_| EfiDisk {
            file_format: Some("raw".into()),
            ..Default::default()
        });
        self.cdrom.take_if(|cdrom| cdrom.interface != Cdrom::INTERFACE.default());
    }
}
