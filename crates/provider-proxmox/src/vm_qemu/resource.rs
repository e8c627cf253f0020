use slipway_plugin::{
    Context, Diagnostic, Intent, Model, Partial, Plan, Resource, Result, Sdk, Stored, async_trait,
};
use slipway_proxmox_vm::{VmLookup, is_mark};

use super::from_vm::Optional;
use super::model::VmQemu;
use super::operations::PROTECTED;
use super::plan::refine;
use super::{checks, interpret, stored};
use crate::explain::Explain;
use crate::provider::Proxmox;
use crate::vm::{self, Dialect, Direction, Removal, Vm};

#[async_trait]
impl Resource for VmQemu {
    type Provider = Proxmox;
    const SDK: Sdk = Sdk::Legacy;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        checks::together(config, cx);
    }

    fn opened(&self, proxmox: &Proxmox) {
        self.real_id().into_iter().for_each(|id| proxmox.cluster.account_for(id));
    }

    fn managed_upstream(&self, _: &Context) -> Option<Self> {
        self.is_from_telmate().then(|| self.clone())
    }

    async fn interpret(intent: &mut Intent<Self>, _: Option<&Proxmox>, cx: &Context) -> Result<()> {
        interpret::as_telmate_does(intent, cx);
        Ok(())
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
        let vm = self.as_vm(proxmox);
        let found = vm
            .create_as(&self.reword(vm.spec(None, Dialect::Slipway), None), proxmox, cx, &save)
            .await?;
        self.finish(vm, &found, None, proxmox, cx).await
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        let mut vm = self.as_vm(proxmox);
        let label = vm.label();
        let look = async { vm.look_up(proxmox, cx).await.map(Some) };
        let found = match proxmox.refresh(VmLookup::Unclear, &label, cx, look).await? {
            Some(VmLookup::Found(found)) => found,
            Some(VmLookup::Unclear) => return Ok(Some(self)),
            Some(VmLookup::Gone | VmLookup::IdReused) | None => return Ok(None),
        };
        let vm = vm.refreshed(&found, Direction::Read, cx);
        if vm.protection == Some(true) || cx.recall::<bool>(PROTECTED).is_some() {
            cx.remember(PROTECTED, &vm.protection);
        }
        self.observe(vm, &found.config, &Optional::UNLESS_UNSET, proxmox).await.map(Some)
    }

    async fn update(self, prior: Self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let _slot = proxmox.qemu_slots.acquire().await;
        let save = |vm: &Vm| {
            let mut reached = prior.clone();
            reached.absorb(vm, &Optional::UNLESS_UNSET);
            cx.checkpoint(&reached);
        };
        let (vm, before) = (self.to_vm(Some(&prior), proxmox.qemu_timeout), prior.as_vm(proxmox));
        let spec = self.reword(vm.spec(Some(&before), Dialect::Slipway), Some(&prior));
        let found = before.change_to(&spec, proxmox, cx, &save).await?;
        self.finish(vm, &found, Some(&prior), proxmox, cx).await
    }

    async fn delete(self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        let _slot = proxmox.qemu_slots.acquire().await;
        self.as_vm(proxmox).delete(proxmox, cx).await
    }

    async fn import(id: &str, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let mut vm = Vm::import(id, proxmox, cx).await?;
        let found = vm.look_up(proxmox, cx).await.explain(format!("Cannot import {}", vm.label()));
        let VmLookup::Found(found) = found? else {
            return Err(Diagnostic::error(
                format!("Cannot import {}", vm.label()),
                "The VM no longer exists.",
            ));
        };
        let qemu = Self::from_fields([Self::TARGET_NODE.encode(&vm.node_name)])?;
        qemu.observe(vm, &found.config, &Optional::ALL, proxmox).await
    }

    fn upgrade(stored: &Stored<'_>) -> Result<Self> {
        stored::open(stored)
    }
}
