//! Turns what the server has into state.

use slipway_api::{Kind, Result};
use slipway_plugin::{Context, Diagnostic, Model};
use slipway_proxmox::Snapshot;

use super::Vm;
use super::guest::Addresses;
use super::link::Direction;
use super::machine::{Machine, Owner, owner, refusal};
use super::power::START_OWED;
use super::stale::note_stale_slots;
use super::text::given;
use crate::Proxmox;

/// In private state: the user sets `mac_addresses`, so it is not the agent's to fill.
pub const MACS_GIVEN: &str = "macs_given";

pub async fn refresh(mut vm: Vm, proxmox: &Proxmox, cx: &Context) -> Result<Option<Vm>> {
    let Some(id) = vm.vm_id.or(vm.id.as_ref().and_then(|id| id.parse().ok())) else {
        return Err(refusal("its state has no ID"));
    };
    vm.vm_id = Some(id);
    let Some((machine, snapshot)) = Machine::find(proxmox, cx, id).await? else { return Ok(None) };
    match owner(&vm, &snapshot) {
        // State that came from another type does no more than name the VM.
        Owner::Us if vm.started.is_none() && vm.current_node.is_none() => {
            machine.observe(vm, &snapshot, Direction::Import).await.map(Some)
        }
        Owner::Us => machine.observe(vm, &snapshot, Direction::Read).await.map(Some),
        Owner::Unclear => Ok(Some(vm)),
        Owner::Another => {
            let detail = format!(
                "The VM that now has ID {id} has another SMBIOS UUID, so it is left alone. If it is \
                 the same machine, import it as `{id}` before you apply."
            );
            cx.report(Diagnostic::warning(format!("{} is gone", vm.label()), detail));
            Ok(None)
        }
    }
}

pub async fn import(id: u32, proxmox: &Proxmox, cx: &Context) -> Result<Vm> {
    let found = Machine::find(proxmox, cx, id).await?;
    let (machine, snapshot) = found.ok_or_else(|| refusal("there is no VM with that ID"))?;
    let mut vm = Vm::unconfigured(machine.qemu.node.clone());
    (vm.vm_id, vm.started, vm.pool_id) = (Some(id), None, None);
    machine.observe(vm, &snapshot, Direction::Import).await
}

impl Vm {
    /// A VM with every argument at its default.
    pub fn unconfigured(node_name: String) -> Self {
        Self::from_fields([Self::NODE_NAME.encode(&node_name)])
            .expect("only the node is required")
            .or_defaults()
    }
}

impl Machine<'_> {
    async fn observe(
        mut self,
        mut vm: Vm,
        snapshot: &Snapshot,
        direction: Direction,
    ) -> Result<Vm> {
        let snapshot = &mut snapshot.clone();
        note_stale_slots(&self.correct_stale_entries(snapshot).await?, self.cx);
        self.take_config(&mut vm, snapshot, direction);
        if !vm.is_template() {
            // The listing is up to ten seconds old, so news from it is checked.
            let listed = self.listed.is_running();
            let was_stopped = self.cx.recall(START_OWED) == Some(true);
            let running = match vm.started.filter(|_| !was_stopped) {
                Some(started) if listed.is_none_or(|listed| listed == started) => started,
                _ => self.qemu.is_running().await?,
            };
            if running && was_stopped {
                self.cx.remember(START_OWED, &None::<bool>);
            }
            (self.running, vm.started) = (Some(running), Some(running));
        }
        vm.pool_id = Some(self.pool(&vm).await?);

        let interfaces = self.glance(&vm, &snapshot.config).await;
        let has_answered = interfaces.is_some();
        let addresses =
            Addresses { config: &snapshot.config, interfaces: interfaces.unwrap_or_default() };
        // An agent that is silent for a moment takes no address away.
        if has_answered {
            (vm.ipv4_address, vm.ipv4_addresses, vm.ipv6_addresses) = (None, None, None);
            vm.network_interface_names = None;
            vm.mac_addresses.take_if(|_| self.cx.recall(MACS_GIVEN) != Some(true));
        }
        addresses.fill(&mut vm);
        Ok(vm)
    }

    /// The listing leaves out a pool that we may not audit, which is not the same as none.
    async fn pool(&self, vm: &Vm) -> Result<String> {
        Ok(match (&self.listed.pool, given(&vm.pool_id)) {
            (Some(pool), _) => pool.clone(),
            (None, None) => String::new(),
            (None, Some(pool)) => match self.proxmox.client.pool(pool).await {
                Err(error) if error.kind == Kind::Denied => pool.to_owned(),
                found => found.map(|_| String::new())?,
            },
        })
    }

    fn take_config(&self, vm: &mut Vm, snapshot: &Snapshot, direction: Direction) {
        vm.absorb(&snapshot.config, direction);
        vm.id = Some(self.qemu.id.to_string());
        vm.current_node = Some(self.qemu.node.clone());
        let unused = snapshot.config.keys().filter(|key| key.starts_with("unused"));
        vm.unused_disks =
            unused.map(|key| Some((key.into(), snapshot.config.get(key)?.into()))).collect();
        vm.pending_changes = Some(snapshot.pending.iter().cloned().collect());
    }

    /// The state after an apply. Outputs that the plan promised stay as they are.
    pub async fn report(&mut self, mut vm: Vm) -> Result<Vm> {
        let snapshot = self.seen(&self.deadline(vm.timeout_create)).await?;
        self.take_config(&mut vm, &snapshot, Direction::Read);
        let is_missing = vm.ipv4_address.is_none() || vm.ipv4_addresses.is_none();
        let interfaces =
            if is_missing { self.addresses(&vm, &snapshot.config).await? } else { Vec::new() };
        Addresses { config: &snapshot.config, interfaces }.fill(&mut vm);
        Ok(vm)
    }
}
