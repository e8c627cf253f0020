use slipway_plugin::{
    Context, Diagnostic, Intent, Partial, Plan, Resource, Result, Sdk, Stored, Unset, async_trait,
};

use super::devices::cdrom::Cdrom;
use super::devices::cloud_init::Initialization;
use super::devices::compute::Memory;
use super::devices::disk::Disk;
use super::devices::passthrough::{PciDevice, UsbDevice, validate_source};
use super::model::{CloneSource, Vm};
use super::plan::{Removal, interpret, refine, refuse_if_protected};
use super::{from_telmate, operations};
use crate::explain::Explain;
use crate::provider::Proxmox;

#[async_trait]
impl Resource for Vm {
    type Provider = Proxmox;
    const SDK: Sdk = Sdk::Legacy;
    const UNSET: Unset = Unset::LeaveAlone;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let refuse = |path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
        config.nested(Self::DISK).iter().for_each(|disk| Disk::validate(disk, cx));
        config.nested(Self::CDROM).iter().for_each(|cdrom| Cdrom::validate(cdrom, cx));
        config
            .nested(Self::INITIALIZATION)
            .iter()
            .for_each(|block| Initialization::validate(block, cx));
        for card in config.nested(Self::HOSTPCI) {
            validate_source(&card, [PciDevice::MAPPING, PciDevice::ID], cx);
        }
        for port in config.nested(Self::USB) {
            validate_source(&port, [UsbDevice::MAPPING, UsbDevice::HOST], cx);
        }
        for memory in config.nested(Self::MEMORY) {
            let (floating, dedicated) =
                (memory.value(Memory::FLOATING), memory.value(Memory::DEDICATED));
            if dedicated.is_some() && floating > dedicated {
                refuse(
                    memory.path(Memory::FLOATING),
                    "`floating` cannot be greater than `dedicated`.",
                );
            }
        }
        for source in config.nested(Self::CLONE).iter().filter(|source| source.known().is_some()) {
            if source.is_set(CloneSource::VM_ID) == source.is_set(CloneSource::NAME) {
                refuse(source.path(CloneSource::VM_ID), "Set either `vm_id` or `name`.");
            }
            let storage = source.get(CloneSource::DATASTORE_ID).unwrap_or_default();
            if source.get(CloneSource::FULL) == Some(false) && !storage.is_empty() {
                let detail = "A linked clone stays on its template's storage. Remove \
                     `datastore_id`, or set `full = true`.";
                refuse(source.path(CloneSource::DATASTORE_ID), detail);
            }
        }
    }

    fn opened(&self, proxmox: &Proxmox) {
        self.vm_id.into_iter().for_each(|id| proxmox.cluster.account_for(id));
    }

    fn inherits(config: &Partial<'_, Self>) -> bool {
        config.is_set(Self::CLONE)
    }

    async fn interpret(
        intent: &mut Intent<Self>,
        proxmox: Option<&Proxmox>,
        cx: &Context,
    ) -> Result<()> {
        interpret(intent, proxmox, cx).await;
        Ok(())
    }

    fn managed_upstream(&self, _: &Context) -> Option<Self> {
        self.managed_by_bpg()
    }

    fn held_to_defaults(&self, cx: &Context) -> Option<Self> {
        self.with_held_defaults(cx)
    }

    async fn plan(plan: &mut Plan<Self>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
        refine(plan, proxmox, cx).await
    }

    async fn plan_destroy(&self, _: &Proxmox, _: &Context) -> Result<()> {
        refuse_if_protected(self, Removal::Destroy)
    }

    async fn create(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        self.create_with(proxmox, cx, &|vm| cx.checkpoint(vm)).await
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        let label = self.label();
        proxmox.refresh(self.clone(), &label, cx, operations::refresh(self, proxmox, cx)).await
    }

    async fn update(self, prior: Self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        self.update_with(prior, proxmox, cx, &|vm| cx.checkpoint(vm)).await
    }

    async fn delete(self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        operations::delete(&self, proxmox, cx)
            .await
            .explain(format!("Cannot destroy {}", self.label()))
    }

    async fn import(id: &str, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let Some(vm_id) = id.rsplit('/').next().and_then(|number| number.parse().ok()) else {
            let detail = format!(
                "{id:?} is neither a VM's ID, as in `100`, nor a node and an ID, as in `pve01/100`."
            );
            return Err(Diagnostic::error("Invalid import ID", detail));
        };
        operations::import(vm_id, proxmox, cx).await.explain(format!("Cannot import VM {vm_id}"))
    }

    fn move_from(stored: &Stored<'_>) -> Option<Result<Self>> {
        (stored.type_name == "proxmox_vm_qemu").then(|| from_telmate::as_vm(stored))
    }
}
