//! Whether a node's storages can take what a change is going to put on them.

use slipway_api::Result;
use slipway_proxmox::{Config, ProxmoxClient, Resources, Storage};

use crate::cluster::ProxmoxCluster;
use crate::config::Drive;
use crate::edit::{ConfigEdit, DiskMove, SeedStep};

/// Whether storages of this type take no other format.
pub fn holds_only_raw(kind: &str) -> bool {
    ["btrfs", "lvmthin", "rbd", "zfs", "zfspool"].contains(&kind)
}

impl ProxmoxCluster {
    /// Whether a storage is known not to hold disks in a format other than `raw`.
    pub async fn lacks_format(&self, storage: &str, format: &str) -> bool {
        let listing = self.cached_listing().await.unwrap_or_default();
        let Some(listed) = listing.storages.iter().find(|it| it.storage == storage) else {
            return false;
        };
        if !listed.plugintype.starts_with("lvm") {
            return holds_only_raw(&listed.plugintype);
        }
        let storages = self.client.storages(&listed.node, None).await.unwrap_or_default();
        let holds =
            storages.iter().find(|it| it.storage == storage).and_then(|it| it.holds_format(format));
        !holds.unwrap_or(!holds_only_raw(&listed.plugintype))
    }
}

/// What one slot asks of a storage.
pub(super) struct Need {
    slot: String,
    storage: String,
    content: &'static str,
    format: Option<String>,
}

impl Need {
    pub fn disk(slot: &str, storage: &str) -> Self {
        Self { slot: slot.into(), storage: storage.into(), content: "images", format: None }
    }

    pub fn in_any_format(self) -> Self {
        Self { format: None, ..self }
    }

    pub fn is_listed_in(&self, listing: &Resources) -> bool {
        listing.kind_of(&self.storage).is_some()
    }

    /// The listing costs no request, and is good enough to rule a fault out.
    pub fn is_met_in(&self, listing: &Resources, node: &str) -> bool {
        let mut listed = listing.storages.iter().filter(|it| it.status == "available");
        listed.find(|it| it.node == node && it.storage == self.storage).is_some_and(|it| {
            let (kind, content) = (it.plugintype.clone(), it.content.clone());
            let storage =
                Storage { kind, content, active: true, enabled: true, ..Storage::default() };
            self.unmet_by(&storage).is_none()
        })
    }

    fn unmet_by(&self, storage: &Storage) -> Option<String> {
        let format = self.format.as_ref().filter(|format| *format != "raw");
        match format {
            _ if !storage.enabled => Some("is disabled or not available".into()),
            _ if storage.is_offline() => Some("is offline".into()),
            _ if !storage.allows(self.content) => {
                Some(format!("does not allow the content type `{}`", self.content))
            }
            Some(format)
                if !storage.holds_format(format).unwrap_or(!holds_only_raw(&storage.kind)) =>
            {
                Some(format!("takes only `raw` disks, not `{format}`,"))
            }
            _ => None,
        }
    }
}

/// The volumes that the edit allocates or moves.
pub(super) fn needs_of(edit: &ConfigEdit) -> Vec<Need> {
    let of_move =
        |it: &DiskMove| Need { format: it.format.clone(), ..Need::disk(&it.slot, &it.storage) };
    let mut needs: Vec<_> = edit.steps.moves.iter().map(of_move).collect();
    for import in &edit.steps.ssh_imports {
        let mut config = Config::default();
        config.set(&import.slot, &import.drive);
        let drive = Drive::at(&config, &import.slot);
        needs.extend(drive.map(|drive| Need::disk(&import.slot, &drive.volume.storage)));
    }
    for slot in edit.before.differences(&edit.after) {
        let is_new = |drive: &Drive| drive.is_unallocated() && !edit.before.has(&slot);
        if let Some(drive) = Drive::at(&edit.after, &slot).filter(is_new) {
            let format = Some(drive.format);
            needs.push(Need { format, ..Need::disk(&slot, &drive.volume.storage) });
        }
    }
    needs
}

/// The seed ISO, if the edit writes one.
pub(super) fn need_of_seed(edit: &ConfigEdit) -> Option<Need> {
    let SeedStep::Write { slot, data } = &edit.steps.seed else { return None };
    Some(Need { content: "iso", ..Need::disk(slot, &data.storage) })
}

/// Why the node cannot meet one of the needs. A storage that we may not see is left to the server.
pub(super) async fn first_unmet(
    client: &ProxmoxClient,
    node: &str,
    needs: &[Need],
) -> Result<Option<String>> {
    if needs.is_empty() {
        return Ok(None);
    }
    let storages = client.storages(node, None).await?;
    for need in needs.iter().filter(|need| !need.storage.is_empty()) {
        let fault = match storages.iter().find(|listed| listed.storage == need.storage) {
            Some(storage) => need.unmet_by(storage),
            None if client.may_see_storage(node, &need.storage).await? => {
                Some("does not exist".into())
            }
            None => None,
        };
        if let Some(fault) = fault {
            let Need { slot, storage, content, .. } = need;
            let usable = storages.iter().filter(|it| it.enabled && it.active && it.allows(content));
            let usable = crate::list_names(usable.map(|it| it.storage.as_str()));
            return Ok(Some(format!(
                "{slot} needs the storage {storage:?}, which {fault} on {node}. Usable storages \
                 for `{content}`: {usable}"
            )));
        }
    }
    Ok(None)
}
