use std::collections::BTreeMap;

use uuid::Uuid;

/// What tells a VM from a later one with the same ID.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VmIdentity {
    pub id: u32,
    /// The SMBIOS UUID.
    pub uuid: Option<Uuid>,
    /// Without a UUID, a name that is a mark identifies the VM. Any other only labels it.
    pub name: Option<String>,
}

/// What a caller last knew of a VM.
#[derive(Debug, Clone)]
pub struct VmRecord {
    pub identity: VmIdentity,
    /// The node that it was asked to be on. It migrates only when another one is asked for.
    pub node: String,
    /// The node that it was last seen on.
    pub seen_on: Option<String>,
    pub pool: Option<String>,
    pub running: Option<bool>,
    pub is_template: bool,
    pub is_protected: bool,
    /// The volume of each disk's slot.
    pub volumes: BTreeMap<String, String>,
    pub boot_order: Vec<String>,
    /// The file ID of its seed ISO.
    pub seed_iso: Option<String>,
    /// Whether the caller has the data that is on that ISO.
    pub has_seed_data: bool,
}

impl VmRecord {
    pub fn label(&self) -> String {
        vm_label(Some(self.identity.id), self.identity.name.as_deref())
    }
}

/// How messages name a VM.
pub fn vm_label(id: Option<u32>, name: Option<&str>) -> String {
    match (name, id) {
        (Some(name), Some(id)) => format!("VM {id} ({name})"),
        (Some(name), None) => format!("VM {name}"),
        (None, Some(id)) => format!("VM {id}"),
        (None, None) => "the VM".into(),
    }
}
