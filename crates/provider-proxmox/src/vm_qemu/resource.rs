use slipway_plugin::{
    Context, Diagnostic, Model, Partial, Plan, Resource, Result, Sdk, Stored, async_trait,
};
use slipway_proxmox_vm::config::DISK_SLOTS;
use slipway_proxmox_vm::is_mark;

use super::model::{QemuDisk, VmQemu};
use super::operations::{APPLIED_ADDRESSES, PROTECTED};
use super::plan::refine;
use super::stored;
use crate::provider::Proxmox;
use crate::vm::devices::cloud_init::validate_password;
use crate::vm::devices::disk::lacks;
use crate::vm::values::{given, slot_on};
use crate::vm::{self, Removal, Vm};

#[async_trait]
impl Resource for VmQemu {
    type Provider = Proxmox;
    const SDK: Sdk = Sdk::Legacy;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let refuse = |path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
        let ports = config.get(Self::SERIAL).map(|ports| ports.0).unwrap_or_default();
        if (0..ports.len()).any(|id| ports.iter().all(|port| port.id as usize != id)) {
            refuse(config.path(Self::SERIAL), "The `id`s must run from 0 without a gap.");
        }
        if given(&config.value(Self::HAGROUP)).is_some() && !config.is_set(Self::HASTATE) {
            refuse(config.path(Self::HAGROUP), "It needs `hastate`.");
        }
        let passwords = [Self::CIPASSWORD, Self::CIPASSWORD_WO];
        validate_password(config, passwords, Self::CIPASSWORD_WO_VERSION, cx);
        let mut slots = Vec::new();
        for (position, disk) in config.nested(Self::DISK).iter().enumerate() {
            let bus = disk.get(QemuDisk::TYPE).unwrap_or_default();
            for key in [QemuDisk::SSD, QemuDisk::IOTHREAD] {
                if let Some(why) = lacks(&bus, key.name()).filter(|_| disk.get(key) == Some(1)) {
                    refuse(disk.path(key), why);
                }
            }
            let Some(slot) = disk.known().map(|disk| disk.interface(position)) else { continue };
            if let Err(why) = slot_on(&slot, DISK_SLOTS) {
                refuse(disk.path(QemuDisk::SLOT), &why);
            } else if slots.contains(&slot) {
                refuse(disk.path(QemuDisk::SLOT), &format!("Two disks would go on {slot}."));
            }
            slots.push(slot);
        }
    }

    async fn plan(plan: &mut Plan<Self>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
        refine(plan, proxmox, cx).await
    }

    async fn plan_destroy(&self, _: &Proxmox, cx: &Context) -> Result<()> {
        vm::refuse_if_protected(&self.with_protection(cx), Removal::Destroy)
    }

    async fn create(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let _slot = proxmox.qemu_slots.acquire().await;
        self.refuse_namesake(proxmox).await?;
        let save = |vm: &Vm| {
            let mut partial = Self { hastate: None, ..self.clone() };
            partial.absorb_identity(vm);
            if let Some(mark) = vm.name.clone().filter(|name| is_mark(name)) {
                partial.name = mark;
            }
            cx.checkpoint(&partial);
        };
        let vm = self.as_vm(proxmox).create_with(proxmox, cx, &save).await?;
        self.finish(vm, None, proxmox, cx).await
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        if cx.recall::<Option<[String; 6]>>(APPLIED_ADDRESSES).is_none() {
            cx.remember(APPLIED_ADDRESSES, &self.ipconfig_texts());
        }
        match self.as_vm(proxmox).read(proxmox, cx).await? {
            // Only a VM that was really read has this.
            Some(vm) if vm.current_node.is_some() => {
                if vm.protection == Some(true) || cx.recall::<bool>(PROTECTED).is_some() {
                    cx.remember(PROTECTED, &vm.protection);
                }
                self.observe(vm, false, proxmox).await.map(Some)
            }
            kept => Ok(kept.map(|_| self)),
        }
    }

    async fn update(self, prior: Self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let _slot = proxmox.qemu_slots.acquire().await;
        let save = |vm: &Vm| {
            let mut reached = prior.clone();
            reached.absorb(vm, false);
            cx.checkpoint(&reached);
        };
        let wanted = self.to_vm(Some(&prior), proxmox.qemu_timeout);
        let vm = wanted.update_with(prior.as_vm(proxmox), proxmox, cx, &save).await?;
        self.finish(vm, Some(&prior), proxmox, cx).await
    }

    async fn delete(self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        let _slot = proxmox.qemu_slots.acquire().await;
        self.as_vm(proxmox).delete(proxmox, cx).await
    }

    async fn import(id: &str, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let vm = Vm::import(id, proxmox, cx).await?;
        cx.remember(APPLIED_ADDRESSES, &None::<[String; 6]>);
        Self::from_fields([Self::TARGET_NODE.encode(&vm.node_name)])?
            .observe(vm, true, proxmox)
            .await
    }

    fn upgrade(stored: &Stored<'_>) -> Result<Self> {
        stored::open(stored)
    }
}
