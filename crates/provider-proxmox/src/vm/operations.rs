//! Each operation: from the model to the engine, and from its answer to state.

use slipway_api::{Error, Result};
use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox_vm::{ObservedVm, VmCheckpoint, VmLookup, VmSpec};

use super::bpg::{Dialect, password};
use super::defaults::{Origin, forget_shown_drift};
use super::engine::Caller;
use super::link::Direction;
use super::model::Vm;
use crate::explain::Explain;
use crate::provider::Proxmox;

/// Saves a VM's state in case a later step fails. Telmate's type stores it in another shape.
type Save<'a> = &'a (dyn Fn(&Vm) + Sync);

impl Vm {
    pub async fn create_with(
        mut self,
        proxmox: &Proxmox,
        cx: &Context,
        save: Save<'_>,
    ) -> slipway_plugin::Result<Self> {
        if self.clone.is_none() && self.boot_order.is_none() {
            self.boot_order = Some(self.default_boot_order(Dialect::of(cx)));
        }
        self.clone.as_ref().map_or(Origin::Blank, |_| Origin::Clone).remember(cx);
        let created = self.create_as(&self.spec_to_apply(None, cx), proxmox, cx, save).await?;
        if self.is_bpg_clone(cx) {
            Self::warn_of_inherited(&created, cx);
            let whole = Self::describing(&created.config);
            self.boot_order = self.boot_order.or(whole.boot_order);
            if self.network_device.is_empty() {
                self.network_device = whole.network_device;
            }
        }
        password::remember(&self, cx);
        Ok(self.applied(&created, cx))
    }

    pub async fn create_as(
        &self,
        spec: &VmSpec,
        proxmox: &Proxmox,
        cx: &Context,
        save: Save<'_>,
    ) -> slipway_plugin::Result<ObservedVm> {
        let checkpoint = |reached: VmCheckpoint<'_>| self.save(reached, cx, save);
        let created = proxmox.cluster.create_vm(spec, &Caller::saving(cx, &checkpoint)).await;
        created.explain(format!("Cannot create {}", self.label()))
    }

    pub async fn update_with(
        self,
        prior: Self,
        proxmox: &Proxmox,
        cx: &Context,
        save: Save<'_>,
    ) -> slipway_plugin::Result<Self> {
        prior.remember_if_cloned(cx);
        let spec = self.spec_to_apply(Some(&prior), cx);
        let changed = prior.change_to(&spec, proxmox, cx, save).await?;
        if self.is_bpg_clone(cx) {
            Self::warn_of_inherited(&changed, cx);
        }
        password::remember(&self, cx);
        forget_shown_drift(cx);
        let mut applied = self.clone().applied(&changed, cx);
        applied.replace_inherited(&[&self, &prior], &self);
        Ok(applied)
    }

    fn spec_to_apply(&self, prior: Option<&Self>, cx: &Context) -> VmSpec {
        let (mut wanted, mut prior) = (self.clone(), prior.cloned());
        // A default that merely stays may stand in for what the VM has inherited.
        if let Some(prior) = &prior {
            wanted.replace_inherited(&[self, prior], &Self::default());
            // It may also stand in for a version that was pinned for Windows, which goes with Windows.
            let system = |vm: &Self| vm.operating_system.as_ref().and_then(|it| it.r#type.clone());
            if Origin::recall(cx) != Some(Origin::Clone)
                && system(prior).is_some_and(|it| it.starts_with('w'))
                && system(self) != system(prior)
            {
                wanted.machine.clone_from(&self.machine);
            }
        }
        password::unmask(&mut wanted, prior.as_mut(), cx);
        wanted.spec(prior.as_ref(), Dialect::of(cx))
    }

    pub async fn change_to(
        &self,
        spec: &VmSpec,
        proxmox: &Proxmox,
        cx: &Context,
        save: Save<'_>,
    ) -> slipway_plugin::Result<ObservedVm> {
        let checkpoint = |reached: VmCheckpoint<'_>| self.save(reached, cx, save);
        let caller = Caller::saving(cx, &checkpoint);
        let changed = proxmox.cluster.change_vm(spec, &self.record(), &caller).await;
        changed.explain(format!("Cannot update {}", self.label()))
    }

    /// It warns if the ID has passed to another VM.
    pub async fn look_up(&mut self, proxmox: &Proxmox, cx: &Context) -> Result<VmLookup> {
        let Some(id) = self.vm_id.or(self.id.as_ref().and_then(|id| id.parse().ok())) else {
            return Err(Error::refused("the resource's state has no VM ID"));
        };
        self.vm_id = Some(id);
        let asks_agent = self.address_wait().is_some();
        let found = proxmox.cluster.read_vm(&self.record(), asks_agent, &Caller::new(cx)).await?;
        if let VmLookup::IdReused = found {
            let detail = format!(
                "The VM that now has ID {id} has another SMBIOS UUID, so the provider treats \
                 it as a different VM and leaves it alone. If it is the same VM, import it as \
                 `{id}` before you apply."
            );
            cx.report(Diagnostic::warning(format!("{} no longer exists", self.label()), detail));
        }
        Ok(found)
    }

    fn save(&self, reached: VmCheckpoint<'_>, cx: &Context, save: Save<'_>) {
        let mut vm = self.clone();
        match reached {
            VmCheckpoint::Claimed(identity) => vm.take_identity(identity),
            VmCheckpoint::PartlyChanged(seen) => {
                vm.absorb(&seen.config, Direction::Read, Dialect::of(cx));
                // Without a refresh, nothing else shows that a restart is still owed.
                vm.pending_changes = Some(seen.pending.iter().cloned().collect());
            }
            VmCheckpoint::NothingCreated => return cx.discard_checkpoint(),
        }
        save(&vm);
    }
}

pub async fn refresh(mut vm: Vm, proxmox: &Proxmox, cx: &Context) -> Result<Option<Vm>> {
    match vm.look_up(proxmox, cx).await? {
        // State that came from another type does no more than name the VM.
        VmLookup::Found(found) if vm.template.is_none() && vm.current_node.is_none() => {
            Ok(Some(vm.refreshed(&found, Direction::Import, cx)))
        }
        VmLookup::Found(found) => Ok(Some(vm.refreshed(&found, Direction::Read, cx))),
        VmLookup::Gone | VmLookup::IdReused => remains_of(vm, proxmox, cx).await,
        VmLookup::Unclear => Ok(Some(vm)),
    }
}

/// A refresh deletes nothing, and the CLI would never ask us to delete what has left the state.
async fn remains_of(vm: Vm, proxmox: &Proxmox, cx: &Context) -> Result<Option<Vm>> {
    let has_iso = proxmox.cluster.has_leftover_seed(&vm.record(), &Caller::new(cx)).await?;
    Ok(has_iso.then(|| Vm { current_node: Some(String::new()), ..vm }))
}

pub async fn import(id: u32, proxmox: &Proxmox, cx: &Context) -> Result<Vm> {
    let found = proxmox.cluster.find_vm(id, &Caller::new(cx)).await?;
    let found = found.ok_or_else(|| Error::refused("there is no VM with that ID"))?;
    let vm = Vm { started: None, template: None, ..Vm::unconfigured(found.node.clone()) };
    Ok(vm.refreshed(&found, Direction::Import, cx))
}

pub async fn delete(vm: &Vm, proxmox: &Proxmox, cx: &Context) -> Result<()> {
    if vm.vm_id.is_none() {
        return Ok(());
    }
    let (record, how, caller) = (vm.record(), vm.deletion(), Caller::new(cx));
    match vm.is_gone() {
        true => proxmox.cluster.delete_leftover_seeds(&record, how.limit, &caller).await,
        false => proxmox.cluster.delete_vm(&record, &how, &caller).await,
    }
}
