//! `proxmox_vm`. Every operation takes one path: obtain the VM, compare it with what is wanted,
//! and apply the difference.

mod converge;
mod create;
mod delete;
pub mod devices;
mod effects;
mod group;
mod guest;
mod leftovers;
mod link;
mod machine;
mod migrate;
mod model;
mod plan;
mod power;
mod preflight;
mod read;
mod reshape;
mod review;
mod seed;
mod stale;
mod storages;
mod strays;
pub mod text;
mod translate;

pub use group::Member;
pub use machine::is_mark;
pub use model::{CloneSource, SCSI_CONTROLLERS, Vm};
pub use power::START_OWED;
pub use review::{refuse_if_protected, review, review_replacement};
use slipway_plugin::{
    Context, Diagnostic, Partial, Plan, Resource, Result, Stored, Unset, async_trait,
};
pub use stale::announce_repair;
pub use strays::Strays;

use self::devices::cloud_init::Initialization;
use self::devices::compute::Memory;
use self::devices::disk::Disk;
use self::devices::passthrough::{PciDevice, UsbDevice, validate_source};
use super::Proxmox;
use super::explain::Explain;

/// Saves a VM's state in case a later step fails. Telmate's type stores it in another shape.
pub type Checkpoint<'a> = &'a (dyn Fn(&Vm) + Sync);

impl Vm {
    pub async fn create_with(
        self,
        proxmox: &Proxmox,
        cx: &Context,
        save: Checkpoint<'_>,
    ) -> Result<Self> {
        let doing = format!("Cannot create {}", self.label());
        create::create(self, proxmox, cx, save).await.explain(doing)
    }

    pub async fn update_with(
        self,
        prior: Self,
        proxmox: &Proxmox,
        cx: &Context,
        save: Checkpoint<'_>,
    ) -> Result<Self> {
        let doing = format!("Cannot update {}", prior.label());
        converge::update(self, prior, proxmox, cx, save).await.explain(doing)
    }
}

#[async_trait]
impl Resource for Vm {
    type Provider = Proxmox;
    const SDK: slipway_plugin::Sdk = slipway_plugin::Sdk::Legacy;
    const UNSET: Unset = Unset::LeaveAlone;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let refuse = |path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
        config.nested(Self::DISK).iter().for_each(|disk| Disk::validate(disk, cx));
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
                refuse(memory.path(Memory::FLOATING), "It cannot be more than `dedicated`.");
            }
        }
        for source in config.nested(Self::CLONE).iter().filter(|source| source.known().is_some()) {
            if source.is_set(CloneSource::VM_ID) == source.is_set(CloneSource::NAME) {
                refuse(source.path(CloneSource::VM_ID), "Set either `vm_id` or `name`.");
            }
            let storage = source.get(CloneSource::DATASTORE_ID).unwrap_or_default();
            if source.get(CloneSource::FULL) == Some(false) && !storage.is_empty() {
                let detail = "A linked clone stays on its template's storage.";
                refuse(source.path(CloneSource::DATASTORE_ID), detail);
            }
        }
    }

    fn inherits(config: &Partial<'_, Self>) -> bool {
        config.is_set(Self::CLONE)
    }

    async fn plan(plan: &mut Plan<Self>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
        plan::refine(plan, proxmox, cx).await
    }

    fn plan_destroy(&self, _: &Proxmox, _: &Context) -> Result<()> {
        refuse_if_protected(self, "destroy")
    }

    async fn create(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        self.create_with(proxmox, cx, &|vm| cx.checkpoint(vm)).await
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        let label = self.label();
        proxmox.refresh(self.clone(), &label, cx, read::refresh(self, proxmox, cx)).await
    }

    async fn update(self, prior: Self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        self.update_with(prior, proxmox, cx, &|vm| cx.checkpoint(vm)).await
    }

    async fn delete(self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        delete::delete(&self, proxmox, cx).await.explain(format!("Cannot destroy {}", self.label()))
    }

    async fn import(id: &str, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let Some(vm_id) = id.rsplit('/').next().and_then(|number| number.parse().ok()) else {
            let detail = format!(
                "{id:?} is neither a VM's ID, as in `100`, nor a node and an ID, as in `pve01/100`."
            );
            return Err(Diagnostic::error("Invalid import ID", detail));
        };
        read::import(vm_id, proxmox, cx).await.explain(format!("Cannot import VM {vm_id}"))
    }

    fn move_from(stored: &Stored<'_>) -> Option<Result<Self>> {
        (stored.type_name == "proxmox_vm_qemu").then(|| super::vm_qemu::as_vm(stored))
    }
}
