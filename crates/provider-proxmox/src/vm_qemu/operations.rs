//! What this type does before and after an operation of `proxmox_vm`.

use std::time::Duration;

use slipway_plugin::{Context, Diagnostic, Result};
use slipway_proxmox::Config;
use slipway_proxmox_vm::{HaSettings, ObservedVm};

use super::from_vm::Optional;
use super::model::VmQemu;
use crate::explain::Explain;
use crate::provider::Proxmox;
use crate::vm::Vm;
use crate::vm::values::{given, owned};

/// In private state: the VM was protected at the last refresh. Telmate has no argument for that.
pub(super) const PROTECTED: &str = "protected";
/// In private state: the state has the spellings that were sent. After an import it has normal forms.
pub(super) const SPELLED_AS_SENT: &str = "spelled_as_sent";

impl VmQemu {
    pub(super) fn with_protection(&self, cx: &Context) -> Vm {
        Vm { protection: cx.recall(PROTECTED), ..self.to_vm(None, None) }
    }

    pub(super) fn as_vm(&self, proxmox: &Proxmox) -> Vm {
        self.to_vm(None, proxmox.qemu_timeout)
    }

    pub(super) async fn refuse_namesake(&self, proxmox: &Proxmox) -> Result<()> {
        for fresh in [false, true] {
            let listing = proxmox.cluster.listing(fresh).await.explain("Cannot list the VMs")?;
            let mut namesakes =
                listing.guests.iter().filter(|guest| guest.name.as_ref() == Some(&self.name));
            match namesakes.find(|guest| self.force_create || guest.node == self.target_node) {
                Some(other) if fresh => {
                    let detail = format!(
                        "Choose another name, or import the existing VM as `{}/qemu/{}`.",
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

    /// Does what `proxmox_vm` has no argument for, and takes over its result.
    pub(super) async fn finish(
        mut self,
        vm: Vm,
        found: &ObservedVm,
        prior: Option<&Self>,
        proxmox: &Proxmox,
        cx: &Context,
    ) -> Result<Self> {
        cx.remember(SPELLED_AS_SENT, &true);
        let vm = vm.applied(found, cx);
        self.absorb_all(&vm, &found.config, &Optional::UNLESS_UNSET);
        cx.checkpoint(&Self {
            hastate: prior.and_then(|prior| prior.hastate.clone()),
            ..self.clone()
        });
        let deadline = cx.deadline(Duration::from_secs(vm.timeout_create));
        let (id, before) = (vm.vm_id.unwrap_or_default(), prior.map(Self::ha).unwrap_or_default());
        let changed = proxmox.cluster.change_ha(id, &self.ha(), &before, &deadline).await;
        changed.explain(format!("Cannot change HA for {}", vm.label()))?;
        self.name_storage_types(proxmox).await;
        Ok(self)
    }

    fn ha(&self) -> HaSettings {
        HaSettings { state: owned(&self.hastate), group: owned(&self.hagroup) }
    }

    /// A mere description, so a failure leaves it empty.
    async fn name_storage_types(&mut self, proxmox: &Proxmox) {
        let listing = proxmox.cluster.listing(false).await.unwrap_or_default();
        for disk in &mut self.disk {
            let found = listing.storages.iter().find(|storage| storage.storage == *disk.storage);
            disk.storage_type
                .get_or_insert(found.map(|storage| storage.plugintype.clone()).unwrap_or_default());
        }
    }

    fn absorb_all(&mut self, vm: &Vm, config: &Config, optional: &Optional) {
        self.absorb(vm, optional);
        self.absorb_config(config, optional);
        self.absorb_outputs(vm);
    }

    pub(super) async fn observe(
        mut self,
        vm: Vm,
        config: &Config,
        optional: &Optional,
        proxmox: &Proxmox,
    ) -> Result<Self> {
        self.absorb_all(&vm, config, optional);
        self.name_storage_types(proxmox).await;
        let id = vm.vm_id.unwrap_or_default();
        let Ok(is_under_ha) = proxmox.cluster.is_under_ha(id, false).await else { return Ok(self) };
        if !is_under_ha {
            self.hastate = self.hastate.map(|_| String::new());
        } else if optional.is_import || given(&self.hastate).is_some() {
            let found = proxmox.cluster.read_ha(id).await;
            let HaSettings { state, group } =
                found.explain(format!("Cannot read HA for {}", vm.label()))?;
            let is_alias =
                state.as_deref() == Some("started") && self.hastate.as_deref() == Some("enabled");
            self.hastate = if is_alias { self.hastate } else { state };
            self.hagroup = group.or(self.hagroup.map(|_| String::new()));
        }
        Ok(self)
    }
}
