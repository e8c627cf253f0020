//! A planned or stored VM, in the engine's terms.

use std::sync::Arc;
use std::time::Duration;

use slipway_proxmox_vm::{
    AddressWait, CloneSpec, Naming, PowerState, RestartPolicy, VmDeletion, VmIdentity, VmRecord,
    VmSpec, VmTimeouts,
};

use super::wanted_config::Planned;
use crate::vm::bpg::Dialect;
use crate::vm::devices::agent::Agent;
use crate::vm::devices::cloud_init::Initialization;
use crate::vm::devices::disk::Disk;
use crate::vm::model::{CloneSource, Vm};
use crate::vm::values::{Word, given, owned};

/// Its disks are about to go, so a guest that ignores the request is not worth a long wait.
const DESTROY_GRACE: u64 = 30;

impl Vm {
    pub fn spec(&self, prior: Option<&Self>, dialect: Dialect) -> VmSpec {
        let wanted = match dialect {
            Dialect::Slipway => self.clone(),
            Dialect::Bpg => self.as_bpg_plans(prior),
        };
        let pool_owner = prior.filter(|_| self.pool_id.is_none()).unwrap_or(self);
        // Addresses that the plan promised stay as they are.
        let lacks_addresses = self.ipv4_address.is_none() || self.ipv4_addresses.is_none();
        VmSpec {
            first_notes: None,
            node: self.node_name.clone(),
            id: self.vm_id,
            name: match wanted.name.as_deref() {
                None => Naming::Inherited,
                Some("") => Naming::Nameless,
                Some(name) => Naming::Named(name.into()),
            },
            uuid: self.smbios.as_ref().and_then(|smbios| smbios.uuid).map(|uuid| *uuid),
            pool: owned(&pool_owner.pool_id),
            source: self.clone.as_ref().map(CloneSource::spec),
            config: Arc::new(Planned { wanted, prior: prior.cloned(), dialect }),
            power: match (self.is_template(), self.should_run()) {
                (true, _) => PowerState::Template,
                (false, true) => PowerState::Running,
                (false, false) => PowerState::Stopped,
            },
            restart: self.restart_policy(),
            address_wait: self.address_wait().filter(|_| lacks_addresses),
            deletes_removed_disks: self.delete_removed_disks,
            deletes_unreferenced_disks: self.delete_unreferenced_disks_on_destroy,
            timeouts: VmTimeouts {
                configure: Duration::from_secs(self.timeout_create),
                clone: Duration::from_secs(self.timeout_clone),
                migrate: Duration::from_secs(self.timeout_migrate),
                move_disk: Duration::from_secs(self.timeout_move_disk),
                start: Duration::from_secs(self.timeout_start_vm),
                shut_down: Duration::from_secs(self.timeout_shutdown_vm),
                come_back: Duration::from_secs(self.timeout_reboot),
            },
        }
    }

    pub fn restart_policy(&self) -> RestartPolicy {
        RestartPolicy {
            is_allowed: self.reboot_after_update,
            after_create: self.reboot,
            group: owned(&self.reboot_group),
            counts_in_group: self.reboot_group_tag.is_some(),
            ready_port: self.reboot_ready_port.map(|port| port as u16),
        }
    }

    /// `None` if the agent must never be asked.
    pub fn address_wait(&self) -> Option<AddressWait> {
        let agent = self.agent.as_ref();
        let wanted = agent.and_then(|agent| agent.wait_for_ip.clone()).unwrap_or_default();
        let limit = agent.and_then(|agent| agent.timeout).or(Agent::TIMEOUT.default());
        let wait =
            AddressWait { ipv4: wanted.ipv4, ipv6: wanted.ipv6, limit: limit.unwrap_or_default() };
        (!wanted.disabled).then_some(wait)
    }

    pub fn record(&self) -> VmRecord {
        let initialization = self.initialization.as_ref();
        let own_volume = |disk: &Disk| {
            let (storage, name) = given(&disk.datastore_id).zip(given(&disk.path_in_datastore))?;
            (!self.borrows(disk)).then(|| (disk.interface.clone(), format!("{storage}:{name}")))
        };
        VmRecord {
            identity: VmIdentity {
                id: self.vm_id.unwrap_or_default(),
                uuid: self.uuid.map(|uuid| *uuid),
                name: owned(&self.name),
            },
            node: self.node_name.clone(),
            seen_on: owned(&self.current_node),
            pool: owned(&self.pool_id),
            running: self.started,
            is_template: self.is_template(),
            is_protected: self.protection == Some(true),
            volumes: self.disk.iter().filter_map(own_volume).collect(),
            boot_order: self.boot_order.iter().flatten().map(Word::to_string).collect(),
            seed_iso: initialization.and_then(|block| owned(&block.iso_file_id)),
            has_seed_data: initialization.is_some_and(Initialization::is_inline),
        }
    }

    pub fn deletion(&self) -> VmDeletion {
        let is_default = self.timeout_shutdown_vm == Self::TIMEOUT_SHUTDOWN_VM.default();
        let grace = if is_default { DESTROY_GRACE } else { self.timeout_shutdown_vm };
        VmDeletion {
            grace: (!self.stop_on_destroy).then_some(Duration::from_secs(grace)),
            purges: self.purge_on_destroy,
            deletes_unreferenced_disks: self.delete_unreferenced_disks_on_destroy,
            limit: Duration::from_secs(self.timeout_stop_vm),
        }
    }
}

impl CloneSource {
    fn spec(&self) -> CloneSpec {
        let unless_empty = |text: &String| (!text.is_empty()).then(|| text.clone());
        CloneSpec {
            id: self.vm_id,
            name: self.name.clone(),
            node: unless_empty(&self.node_name),
            storage: unless_empty(&self.datastore_id),
            full: self.full,
            tries: self.retries,
        }
    }
}
