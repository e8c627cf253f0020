use std::sync::Arc;
use std::time::Duration;

use slipway_proxmox::Config;
use uuid::Uuid;

use super::record::vm_label;
use super::wanted_config::WantedConfig;
use crate::config::{GroupTag, merge_tags, set_system_uuid, take_group_tags};
use crate::edit::ConfigEdit;

/// A VM as it is wanted, and what may be done to get there.
#[derive(Clone)]
pub struct VmSpec {
    pub node: String,
    /// Without it, a new VM takes a free ID.
    pub id: Option<u32>,
    pub name: Naming,
    /// The SMBIOS UUID. Without it, a new VM gets a random one.
    pub uuid: Option<Uuid>,
    pub pool: Option<String>,
    /// What a new VM is cloned from. Without it, the VM starts blank.
    pub source: Option<CloneSpec>,
    /// The notes that a clone has from its first moment. Until it has its `uuid`, its name is then
    /// the [`mark_of`](crate::mark_of) that.
    pub first_notes: Option<String>,
    pub config: Arc<dyn WantedConfig>,
    pub power: PowerState,
    pub restart: RestartPolicy,
    /// Without it, the guest agent is not asked for addresses.
    pub address_wait: Option<AddressWait>,
    /// Whether a disk that is taken out is destroyed, instead of kept as an unused disk.
    pub deletes_removed_disks: bool,
    /// Whether a create that tries again may delete disks that appeared under its ID meanwhile.
    pub deletes_unreferenced_disks: bool,
    pub timeouts: VmTimeouts,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Naming {
    /// A VM keeps its name, and a new clone is named after its source.
    Inherited,
    Nameless,
    Named(String),
}

#[derive(Debug, Clone)]
pub struct CloneSpec {
    /// The source's ID. It wins over `name`.
    pub id: Option<u32>,
    pub name: Option<String>,
    /// The source's node. It is looked up if it is not given.
    pub node: Option<String>,
    /// Where the copied disks go, if not to the storages of the source's.
    pub storage: Option<String>,
    /// Whether the disks are copied, instead of linked to a template's.
    pub full: bool,
    /// How often to try a clone that the server refuses. Waiting for a lock does not count.
    pub tries: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PowerState {
    Running,
    Stopped,
    /// There is no way back.
    Template,
}

#[derive(Debug, Clone)]
pub struct RestartPolicy {
    /// Whether a change may restart the VM. If not, it stays pending or is refused.
    pub is_allowed: bool,
    /// Whether a new VM restarts once.
    pub after_create: bool,
    /// VMs of one group restart one at a time, and none does while another that should run is down.
    pub group: Option<String>,
    /// Whether the group relies on this VM, even if it is off now.
    pub counts_in_group: bool,
    /// A TCP port that opens once the guest is back. Without it, the guest agent is asked.
    pub ready_port: Option<u16>,
}

/// How long to wait for the guest agent to report an address. With neither family, any will do.
#[derive(Debug, Clone)]
pub struct AddressWait {
    pub ipv4: bool,
    pub ipv6: bool,
    pub limit: Duration,
}

/// How long each step may take.
#[derive(Debug, Clone)]
pub struct VmTimeouts {
    /// Creating a blank VM, and each write to a config.
    pub configure: Duration,
    pub clone: Duration,
    pub migrate: Duration,
    pub move_disk: Duration,
    pub start: Duration,
    /// After this the power is cut.
    pub shut_down: Duration,
    /// For the guest to answer after a restart in a group.
    pub come_back: Duration,
}

impl VmSpec {
    /// A blank VM that runs, and that a change may restart. Each step may take `limit`.
    pub fn new(
        node: impl Into<String>,
        config: impl WantedConfig + 'static,
        limit: Duration,
    ) -> Self {
        Self {
            node: node.into(),
            id: None,
            name: Naming::Inherited,
            uuid: None,
            pool: None,
            source: None,
            first_notes: None,
            config: Arc::new(config),
            power: PowerState::Running,
            restart: RestartPolicy {
                is_allowed: true,
                after_create: false,
                group: None,
                counts_in_group: true,
                ready_port: None,
            },
            address_wait: None,
            deletes_removed_disks: false,
            deletes_unreferenced_disks: false,
            timeouts: VmTimeouts {
                configure: limit,
                clone: limit,
                migrate: limit,
                move_disk: limit,
                start: limit,
                shut_down: limit,
                come_back: limit,
            },
        }
    }

    pub fn label(&self) -> String {
        vm_label(self.id, self.name.given())
    }

    pub(crate) fn should_run(&self) -> bool {
        self.power == PowerState::Running
    }

    pub(crate) fn group_tag(&self) -> Option<GroupTag> {
        let RestartPolicy { group, counts_in_group, ready_port, .. } = &self.restart;
        group.as_ref().filter(|_| *counts_in_group).map(|group| GroupTag::new(group, *ready_port))
    }

    /// The first config of a blank VM. It lacks the group's tag, which the server refuses from a
    /// caller whose privileges are on a pool until the VM is in that pool.
    pub(crate) fn blank(&self) -> Result<ConfigEdit, String> {
        self.config.blank().map(|edit| self.with_identity(edit))
    }

    pub(crate) fn edit(&self, current: &Config) -> Result<ConfigEdit, String> {
        let mut without_group = current.clone();
        take_group_tags(&mut without_group);
        let mut edit = self.config.edit(self.id.unwrap_or_default(), &without_group)?;
        let users = edit.after.get("tags").unwrap_or_default();
        edit.after.set("tags", merge_tags(current, users, self.group_tag().as_ref()));
        edit.before.set("tags", current.get("tags").unwrap_or_default());
        Ok(self.with_identity(edit))
    }

    fn with_identity(&self, mut edit: ConfigEdit) -> ConfigEdit {
        match &self.name {
            Naming::Inherited => {}
            Naming::Nameless => edit.after.remove("name"),
            Naming::Named(name) => edit.after.set("name", name),
        }
        if let Some(uuid) = self.uuid {
            set_system_uuid(&mut edit.after, uuid);
        }
        edit
    }
}

impl Naming {
    pub(crate) fn given(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Inherited | Self::Nameless => None,
        }
    }
}
