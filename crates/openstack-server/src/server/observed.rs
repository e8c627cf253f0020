//! A server as Nova shows it.

use slipway_openstack::Object;

use super::status::ServerStatus;
use crate::entries::{self, Entries};
use crate::mark::MarkPlace;

/// Unlike metadata, a description reaches no guest, and can be cleared in any status.
pub(super) const MARK_PLACE: MarkPlace = MarkPlace::Description;

#[derive(Debug, Clone)]
pub struct Server {
    pub id: String,
    pub name: String,
    pub status: ServerStatus,
    /// What Nova is doing to it, in Nova's words.
    pub task: Option<String>,
    /// What last went wrong, in Nova's words.
    pub fault: Option<String>,
    /// Whether the run that created it has yet to clear its mark.
    pub is_marked: bool,
    pub flavor_id: String,
    /// None if it boots from a volume.
    pub image_id: Option<String>,
    pub key_pair: Option<String>,
    pub availability_zone: Option<String>,
    /// Only an administrator sees it.
    pub hypervisor: Option<String>,
    pub metadata: Entries,
    pub tags: Vec<String>,
    /// By name, once for each port. Nova does not know them while it has not bound the ports.
    pub security_groups: Option<Vec<String>>,
    pub addresses: Vec<ServerAddress>,
    /// What its owner has recorded as the way to reach it.
    pub access_ipv4: Option<String>,
    pub access_ipv6: Option<String>,
    pub volumes: Vec<AttachedVolume>,
    /// In RFC 3339.
    pub created: String,
    pub updated: String,
}

#[derive(Debug, Clone)]
pub struct ServerAddress {
    pub network_name: String,
    pub mac: Option<String>,
    pub address: String,
    pub is_floating: bool,
}

#[derive(Debug, Clone)]
pub struct AttachedVolume {
    pub id: String,
    pub delete_on_termination: bool,
}

fn filled(object: &Object, name: &str) -> Option<String> {
    Some(object.field::<String>(name)).filter(|text| !text.is_empty())
}

fn addresses(networks: &Object) -> Vec<ServerAddress> {
    let of_network = |name: &String| {
        let address = |entry: &Object| ServerAddress {
            network_name: name.clone(),
            mac: filled(entry, "OS-EXT-IPS-MAC:mac_addr"),
            address: entry.field("addr"),
            is_floating: entry["OS-EXT-IPS:type"] == "floating",
        };
        networks.children(name).iter().map(address).collect::<Vec<_>>()
    };
    networks.as_object().into_iter().flat_map(|it| it.keys()).flat_map(of_network).collect()
}

impl Server {
    pub(super) fn read(shown: &Object) -> Self {
        let status = ServerStatus::named(shown.text("status"));
        let knows_groups = shown["security_groups"].is_array() || status == ServerStatus::Active;
        let volumes = shown.children("os-extended-volumes:volumes_attached");
        let volume = |it: &Object| AttachedVolume {
            id: it.field("id"),
            delete_on_termination: it.field("delete_on_termination"),
        };
        Self {
            id: shown.field("id"),
            name: shown.field("name"),
            status,
            task: filled(shown, "OS-EXT-STS:task_state"),
            fault: shown.child("fault").field("message"),
            is_marked: MARK_PLACE.read(shown).is_some(),
            flavor_id: shown.child("flavor").field("id"),
            image_id: filled(&shown.child("image"), "id"),
            key_pair: filled(shown, "key_name"),
            availability_zone: filled(shown, "OS-EXT-AZ:availability_zone"),
            hypervisor: filled(shown, "OS-EXT-SRV-ATTR:hypervisor_hostname"),
            metadata: entries::read(&shown["metadata"]),
            tags: shown.field("tags"),
            security_groups: knows_groups.then(|| shown.each("security_groups", "name")),
            addresses: addresses(&shown.child("addresses")),
            access_ipv4: filled(shown, "accessIPv4"),
            access_ipv6: filled(shown, "accessIPv6"),
            volumes: volumes.iter().map(volume).collect(),
            created: shown.field("created"),
            updated: shown.field("updated"),
        }
    }

    /// The addresses of one interface, less the floating ones.
    pub fn fixed_addresses(&self, mac: &str) -> impl Iterator<Item = &ServerAddress> {
        self.addresses.iter().filter(move |it| it.mac.as_deref() == Some(mac) && !it.is_floating)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.task.is_some() || self.status == ServerStatus::Build
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.task.as_ref().is_some_and(|task| task.ends_with("deleting"))
    }

    /// Such as `ACTIVE powering-off`.
    pub(super) fn activity(&self) -> String {
        match &self.task {
            Some(task) => format!("{} {task}", self.status),
            None => self.status.to_string(),
        }
    }
}
