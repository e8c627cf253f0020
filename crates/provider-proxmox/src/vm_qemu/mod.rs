//! `proxmox_vm_qemu`: Telmate's type, as a translation onto the engine of `proxmox_vm`.

mod from_vm;
mod model;
mod stored;
mod to_vm;

use std::time::Duration;

pub use model::VmQemu;
use slipway_plugin::{
    Context, Diagnostic, Model, Parsed, Partial, Plan, Resource, Result, Stored, async_trait,
};
use slipway_proxmox::Params;
pub use stored::as_vm;

use self::model::{Pairs, QemuDisk};
use super::Proxmox;
use super::explain::Explain;
use super::vm::devices::disk::lacks;
use super::vm::devices::volume::DISK_SLOTS;
use super::vm::text::{given, slot_on};
use super::vm::{self, Vm};

/// In private state: `ipconfig0` to `ipconfig5` as the user last applied them; null after an import.
const APPLIED_ADDRESSES: &str = "applied_addresses";
/// In private state: the VM was protected at the last refresh. Telmate has no argument for that.
const PROTECTED: &str = "protected";

impl VmQemu {
    fn with_protection(&self, cx: &Context) -> Vm {
        Vm { protection: cx.recall(PROTECTED), ..self.to_vm(None, None) }
    }

    fn engine_view(&self, proxmox: &Proxmox) -> Vm {
        self.to_vm(None, proxmox.qemu_timeout)
    }

    async fn refuse_namesake(&self, proxmox: &Proxmox) -> Result<()> {
        for fresh in [false, true] {
            let listing =
                proxmox.listing.get(&proxmox.client, fresh).await.explain("Cannot list the VMs")?;
            let mut namesakes =
                listing.guests.iter().filter(|guest| guest.name.as_ref() == Some(&self.name));
            match namesakes.find(|guest| self.force_create || guest.node == self.target_node) {
                Some(other) if fresh => {
                    let detail = format!(
                        "Choose another name, or import it as `{}/qemu/{}`.",
                        other.node, other.vmid
                    );
                    return Err(Diagnostic::error(
                        format!("A VM named {} exists", self.name),
                        detail,
                    )
                    .at(Self::NAME));
                }
                // It may be the one that this VM replaces.
                Some(_) => {}
                None => break,
            }
        }
        Ok(())
    }

    /// Does what the engine has no words for, and takes over its result.
    async fn finish(
        mut self,
        vm: Vm,
        prior: Option<&Self>,
        proxmox: &Proxmox,
        cx: &Context,
    ) -> Result<Self> {
        self.absorb(&vm, false);
        self.absorb_outputs(&vm);
        cx.checkpoint(&Self {
            hastate: prior.and_then(|prior| prior.hastate.clone()),
            ..self.clone()
        });
        let deadline = cx.deadline(Duration::from_secs(vm.timeout_create));
        let (client, id) = (&proxmox.client, vm.vm_id.unwrap_or_default());

        let wanted = (given(&self.hastate), given(&self.hagroup));
        let before =
            prior.map_or((None, None), |prior| (given(&prior.hastate), given(&prior.hagroup)));
        let change_ha = || async {
            let listing = proxmox.listing.get(client, true).await?;
            let is_member =
                listing.guests.iter().any(|guest| guest.vmid == id && guest.hastate.is_some());
            let params = Params::new().maybe("state", wanted.0).maybe("group", wanted.1);
            let drops_group = is_member && wanted.1.is_none() && before.1.is_some();
            match wanted.0 {
                Some(_) => {
                    client
                        .join_ha(
                            id,
                            is_member,
                            params.maybe("delete", drops_group.then_some("group")),
                        )
                        .await
                }
                None if is_member => client.leave_ha(id).await,
                None => Ok(()),
            }
        };
        if wanted != before {
            slipway_proxmox::retry(&deadline, "HA")
                .run(change_ha)
                .await
                .explain(format!("Cannot change HA for {}", vm.label()))?;
        }
        self.name_storage_types(proxmox).await;
        cx.remember(APPLIED_ADDRESSES, &self.ipconfig_texts());
        Ok(self)
    }

    /// A mere description, so a failure leaves it empty.
    async fn name_storage_types(&mut self, proxmox: &Proxmox) {
        let listing = proxmox.listing.get(&proxmox.client, false).await.unwrap_or_default();
        for disk in &mut self.disk {
            let found = listing.storages.iter().find(|storage| storage.storage == *disk.storage);
            disk.storage_type
                .get_or_insert(found.map(|storage| storage.plugintype.clone()).unwrap_or_default());
        }
    }

    fn ipconfig_texts(&self) -> [String; 6] {
        self.ipconfigs().map(|pairs| pairs.map(ToString::to_string).unwrap_or_default())
    }

    async fn observe(mut self, vm: Vm, is_import: bool, proxmox: &Proxmox) -> Result<Self> {
        self.absorb(&vm, is_import);
        self.absorb_outputs(&vm);
        self.name_storage_types(proxmox).await;
        let id = vm.vm_id.unwrap_or_default();
        let Ok(listing) = proxmox.listing.get(&proxmox.client, false).await else {
            return Ok(self);
        };
        if !listing.guests.iter().any(|guest| guest.vmid == id && guest.hastate.is_some()) {
            self.hastate = self.hastate.map(|_| String::new());
        } else if is_import || given(&self.hastate).is_some() {
            let (state, group) = proxmox
                .client
                .ha_entry(id)
                .await
                .explain(format!("Cannot read HA for {}", vm.label()))?;
            let is_alias = state == "started" && self.hastate.as_deref() == Some("enabled");
            self.hastate = if is_alias { self.hastate } else { Some(state) };
            self.hagroup = group.or(self.hagroup.map(|_| String::new()));
        }
        Ok(self)
    }
}

#[async_trait]
impl Resource for VmQemu {
    type Provider = Proxmox;
    const SDK: slipway_plugin::Sdk = slipway_plugin::Sdk::Legacy;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let refuse = |path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
        let ports = config.get(Self::SERIAL).map(|ports| ports.0).unwrap_or_default();
        if (0..ports.len()).any(|id| ports.iter().all(|port| port.id as usize != id)) {
            refuse(config.path(Self::SERIAL), "The `id`s must run from 0 without a gap.");
        }
        if given(&config.value(Self::HAGROUP)).is_some() && !config.is_set(Self::HASTATE) {
            refuse(config.path(Self::HAGROUP), "It needs `hastate`.");
        }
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
        let prior = plan.prior().cloned();
        if let Some(prior) = &prior {
            replace_if_another_machine(plan, prior, cx);
        }
        if prior.is_some() && cx.recall(vm::START_OWED) == Some(true) {
            plan.set(Self::RUNNING, &Some(true));
        }
        if let Some(prior) = prior.as_ref().map(|prior| prior.with_protection(cx)) {
            if plan.is_replacement() {
                let wanted = plan.config().known().and(plan.planned_so_far());
                let wanted = wanted.map(|wanted| wanted.to_vm(None, None));
                return vm::review_replacement(wanted.as_ref(), &prior, proxmox).await;
            }
            if vm::announce_repair(&prior.label(), cx) {
                plan.set_unknown(Self::REBOOT_REQUIRED);
            }
        }
        if prior.is_some() && !plan.is_update() {
            return Ok(());
        }
        if let Some(prior) = &prior {
            forget_what_changes(plan, prior);
        }
        let is_complete = plan.config().known().is_some();
        match plan.planned_so_far().filter(|_| is_complete) {
            Some(wanted) => {
                let before = prior.as_ref().map(|prior| prior.to_vm(None, None));
                let mut after = wanted.to_vm(prior.as_ref(), None);
                // An order that is spelled out must still hold, though it is not written again.
                if wanted.boot.starts_with("order=") {
                    after.boot_order = wanted.boot_order();
                }
                vm::review(&after, before.as_ref(), true, proxmox, cx).await
            }
            None => Ok(()),
        }
    }

    fn plan_destroy(&self, _: &Proxmox, cx: &Context) -> Result<()> {
        vm::refuse_if_protected(&self.with_protection(cx), "destroy")
    }

    async fn create(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let _slot = proxmox.qemu_slots.acquire().await;
        self.refuse_namesake(proxmox).await?;
        let save = |vm: &Vm| {
            let mut partial = Self { hastate: None, ..self.clone() };
            partial.absorb_identity(vm);
            if let Some(mark) = vm.name.clone().filter(|name| vm::is_mark(name)) {
                partial.name = mark;
            }
            cx.checkpoint(&partial);
        };
        let vm = self.engine_view(proxmox).create_with(proxmox, cx, &save).await?;
        self.finish(vm, None, proxmox, cx).await
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        if cx.recall::<Option<[String; 6]>>(APPLIED_ADDRESSES).is_none() {
            cx.remember(APPLIED_ADDRESSES, &self.ipconfig_texts());
        }
        match self.engine_view(proxmox).read(proxmox, cx).await? {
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
        let vm = wanted.update_with(prior.engine_view(proxmox), proxmox, cx, &save).await?;
        self.finish(vm, Some(&prior), proxmox, cx).await
    }

    async fn delete(self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        let _slot = proxmox.qemu_slots.acquire().await;
        self.engine_view(proxmox).delete(proxmox, cx).await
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

/// A new ID or address replaces the VM, as in Telmate's provider. An address that was changed by
/// hand is only put back.
fn replace_if_another_machine(plan: &mut Plan<VmQemu>, prior: &VmQemu, cx: &Context) {
    match plan.config().get(VmQemu::VMID) {
        Some(None | Some(0)) => {}
        Some(id) if id == prior.real_id() => {}
        _ => plan.replace(VmQemu::VMID),
    }
    let Some(applied) = cx.recall(APPLIED_ADDRESSES).unwrap_or(Some(prior.ipconfig_texts())) else {
        return;
    };
    let keys = [
        VmQemu::IPCONFIG0,
        VmQemu::IPCONFIG1,
        VmQemu::IPCONFIG2,
        VmQemu::IPCONFIG3,
        VmQemu::IPCONFIG4,
        VmQemu::IPCONFIG5,
    ];
    for (key, applied) in keys.into_iter().zip(applied) {
        let wanted = plan
            .config()
            .get(key)
            .map(|pairs| pairs.unwrap_or(Parsed(Pairs::default())).to_string());
        if plan.may_change(key) && wanted != Some(applied) {
            plan.replace(key);
        }
    }
}

fn forget_what_changes(plan: &mut Plan<VmQemu>, prior: &VmQemu) {
    let (mut unknown, mut slots) = (Vec::new(), Vec::new());
    for (position, disk) in plan.config().nested(VmQemu::DISK).iter().enumerate() {
        let Some(before) = prior.disk.get(position) else { continue };
        // Without a `slot` a block stands for its position, whichever disk the state has there.
        let slot = disk.get(QemuDisk::SLOT).map(|slot| slot.unwrap_or(position as u32));
        slots.extend(
            (!disk.is_set(QemuDisk::SLOT)).then(|| (disk.path(QemuDisk::SLOT), position as u32)),
        );
        let is_same = disk.get(QemuDisk::TYPE).as_ref() == Some(&before.r#type)
            && slot == before.slot
            && disk.get(QemuDisk::STORAGE).as_ref() == Some(&before.storage)
            && !plan.may_change(VmQemu::TARGET_NODE)
            && [
                (QemuDisk::FORMAT, &before.format),
                (QemuDisk::FILE, &before.file),
                (QemuDisk::VOLUME, &before.volume),
            ]
            .iter()
            .all(|(key, old)| !disk.is_set(*key) || disk.get(*key).as_ref() == Some(old));
        if !is_same {
            let derived = [QemuDisk::FORMAT, QemuDisk::FILE, QemuDisk::VOLUME].into_iter();
            unknown.extend(derived.filter(|key| !disk.is_set(*key)).map(|key| disk.path(key)));
            unknown.push(disk.path(QemuDisk::STORAGE_TYPE));
        }
    }
    slots.into_iter().for_each(|(path, slot)| plan.set_nested(&path, &slot));
    unknown.into_iter().for_each(|path| plan.set_unknown(path));
    if plan.may_change(VmQemu::DISK) && !plan.config().is_set(VmQemu::BOOTDISK) {
        plan.set_unknown(VmQemu::BOOTDISK);
    }
    let concerns_address = [
        plan.may_change(VmQemu::NETWORK),
        plan.planned_so_far()
            .is_none_or(|wanted| wanted.ipconfig_texts() != prior.ipconfig_texts()),
        plan.may_change(VmQemu::AGENT),
        plan.may_change(VmQemu::SSH_FORWARD_IP),
        plan.may_change(VmQemu::DEFINE_CONNECTION_INFO),
    ];
    if concerns_address.contains(&true) {
        [VmQemu::DEFAULT_IPV4_ADDRESS, VmQemu::SSH_HOST, VmQemu::SSH_PORT]
            .into_iter()
            .for_each(|key| plan.set_unknown(key));
    }
}
