//! What a new server is to be. Everything is named by its ID; [`crate::lookup`] finds those.

use secrecy::SecretString;

use super::status::ServerPower;
use crate::entries::Entries;

/// It holds secrets, so there is no `Debug`.
#[derive(Clone, Default)]
pub struct ServerSpec {
    pub name: String,
    /// None if one of `disks` is a boot volume.
    pub image_id: Option<String>,
    pub flavor_id: String,
    pub networks: ServerNetworks,
    /// By name or ID. Without them, its ports keep the groups that they have or get.
    pub security_groups: Option<Vec<String>>,
    pub disks: Vec<ServerDisk>,
    /// As text, or in base64.
    pub user_data: Option<SecretString>,
    pub config_drive: bool,
    pub key_pair: Option<String>,
    pub admin_password: Option<SecretString>,
    pub availability_zone: Option<String>,
    pub hypervisor: Option<String>,
    pub scheduler_hints: Option<SchedulerHints>,
    pub files: Vec<InjectedFile>,
    pub metadata: Entries,
    pub tags: Vec<String>,
    pub power: ServerPower,
}

#[derive(Debug, Clone, Default)]
pub enum ServerNetworks {
    /// Nova chooses a network.
    #[default]
    Auto,
    None,
    /// In the guest's order.
    Interfaces(Vec<ServerInterface>),
}

/// A port, or else a network on which Nova makes one. Nova is asked for one address only: the
/// IPv4 one, if both are set.
#[derive(Debug, Clone, Default)]
pub struct ServerInterface {
    pub port_id: Option<String>,
    pub network_id: Option<String>,
    pub ipv4: Option<String>,
    pub ipv6: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct ServerDisk {
    pub source: DiskSource,
    /// The image, snapshot or volume.
    pub source_id: Option<String>,
    pub destination: DiskDestination,
    pub size_gib: Option<u32>,
    /// 0 for the disk to boot from, and -1 for one that is not booted.
    pub boot_index: i64,
    pub delete_on_termination: bool,
    pub guest_format: Option<String>,
    pub volume_type: Option<String>,
    pub device_type: Option<String>,
    pub bus: Option<String>,
    pub multiattach: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DiskSource {
    #[default]
    Blank,
    Image,
    Snapshot,
    /// A volume that something else has made, and owns.
    Volume,
}

impl DiskSource {
    pub const ALL: [Self; 4] = [Self::Blank, Self::Image, Self::Snapshot, Self::Volume];

    /// As Nova writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Blank => "blank",
            Self::Image => "image",
            Self::Snapshot => "snapshot",
            Self::Volume => "volume",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DiskDestination {
    /// On the host.
    Local,
    #[default]
    Volume,
}

impl DiskDestination {
    pub const ALL: [Self; 2] = [Self::Local, Self::Volume];

    /// As Nova writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Volume => "volume",
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct SchedulerHints {
    /// The ID of a server group.
    pub group: Option<String>,
    /// Servers whose hosts to avoid.
    pub different_host: Vec<String>,
    /// Servers whose host to share.
    pub same_host: Vec<String>,
    /// A condition for the JSON filter.
    pub query: Vec<String>,
    pub target_cell: Option<String>,
    pub different_cell: Vec<String>,
    /// An address or a range, near which the host's lies.
    pub near_host: Option<String>,
    pub more: Entries,
}

/// A file to put on the disk, where the cloud still does that.
#[derive(Clone)]
pub struct InjectedFile {
    pub path: String,
    pub content: String,
}
