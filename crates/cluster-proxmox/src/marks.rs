//! Where a VM has its mark: in one line of its notes. A tag lets the listing find it, and can be
//! read while its host is down.

use serde_json::{Value, json};
use slipway_api::{Error, Result};
use slipway_cluster::{MARK_FORMAT, Machine, Mark, Scope};
use slipway_proxmox::{Config, Params, Qemu, Snapshot};
use slipway_proxmox_vm::config::{split_list, system_uuid};
use slipway_wait::Deadline;

use crate::ProxmoxPool;

const LINE_PREFIX: &str = "slipway-mark: ";
const TAG_PREFIX: &str = "slipway.";

pub(crate) fn tag_of(mark: &Mark) -> String {
    format!("{TAG_PREFIX}{}.{}", mark.cluster, mark.pool)
}

/// The cluster and the pool that a VM's tags name.
pub(crate) fn tagged_pool(tags: &str) -> Option<(&str, &str)> {
    split_list(tags).find_map(|tag| tag.strip_prefix(TAG_PREFIX)?.split_once('.'))
}

pub(crate) fn covers(scope: Scope<'_>, (cluster, pool): (&str, &str)) -> bool {
    scope.cluster == cluster && scope.pool.is_none_or(|it| it == pool)
}

/// Keeps what else the notes say.
pub(crate) fn description_with(mark: &Mark, notes: &str) -> String {
    let others = notes.lines().filter(|line| !line.trim_start().starts_with(LINE_PREFIX));
    let others = Vec::from_iter(others).join("\n");
    format!("{}\n\n{LINE_PREFIX}{}", others.trim_end(), json!(mark)).trim_start().into()
}

/// `None` for a VM that has none, or is a copy of the VM that its mark was written for.
pub(crate) fn mark_in(config: &Config, id: u32) -> Result<Option<Mark>> {
    let mut lines = config.get("description").unwrap_or_default().lines();
    let text = lines.find_map(|line| line.trim().strip_prefix(LINE_PREFIX));
    let Some(fields) = text.and_then(|it| serde_json::from_str::<Value>(it).ok()) else {
        return Ok(None);
    };
    if fields["format"].as_u64().is_some_and(|format| format > MARK_FORMAT.into()) {
        let why = format!("VM {id} was marked by a newer release of Slipway. Upgrade the provider");
        return Err(Error::refused(why));
    }
    let is_own = |mark: &Mark| {
        has_uuid(config, mark) && mark.id.as_ref().is_none_or(|it| *it == id.to_string())
    };
    Ok(serde_json::from_value(fields).ok().filter(is_own))
}

pub(crate) fn has_uuid(config: &Config, mark: &Mark) -> bool {
    system_uuid(config).is_some_and(|uuid| uuid.to_string() == mark.uuid)
}

impl ProxmoxPool {
    pub(crate) async fn rewrite_mark(
        &self,
        machine: &Machine,
        edit: &(dyn Fn(&mut Mark) + Send + Sync),
        deadline: &Deadline,
    ) -> Result<Mark> {
        let write = || async {
            let (qemu, seen) = self.locate(machine).await?;
            let mut mark = mark_in(&seen.config, qemu.id)?.unwrap_or_else(|| machine.mark.clone());
            edit(&mut mark);
            let notes = seen.config.get("description").unwrap_or_default();
            let (tags, own) = (seen.config.get("tags").unwrap_or_default(), tag_of(&mark));
            // A create into a resource pool cannot write tags, and may have been killed since.
            let tags = split_list(tags)
                .all(|it| it != own)
                .then(|| Vec::from_iter(split_list(tags).chain([own.as_str()])).join(";"));
            let params = Params::new().with("description", description_with(&mark, notes));
            qemu.configure(&seen, params.maybe("tags", tags)).await?.finish(deadline).await?;
            Ok(mark)
        };
        slipway_proxmox::retry(deadline, format!("{} to take its mark", machine.mark.name))
            .run(write)
            .await
    }

    /// The VM, wherever it is now. It fails if another has taken its ID.
    pub(crate) async fn locate(&self, machine: &Machine) -> Result<(Qemu<'_>, Snapshot)> {
        let id = vm_id(machine)?;
        let mut qemu = self.proxmox.client.qemu(&machine.host, id);
        let seen = match qemu.snapshot().await {
            Ok(seen) => seen,
            Err(error) => {
                let listing = self.proxmox.listing(true).await?;
                let moved =
                    listing.guests.iter().find(|it| it.vmid == id && it.node != machine.host);
                qemu.node.clone_from(&moved.ok_or(error)?.node);
                qemu.snapshot().await?
            }
        };
        match has_uuid(&seen.config, &machine.mark) {
            true => Ok((qemu, seen)),
            false => Err(deleted(machine)),
        }
    }
}

pub(crate) fn vm_id(machine: &Machine) -> Result<u32> {
    machine.id.parse().map_err(|_| Error::invalid(format!("{:?} is not a VM ID", machine.id)))
}

pub(crate) fn deleted(machine: &Machine) -> Error {
    Error::refused(format!(
        "VM {} of {} has just been deleted. Apply again",
        machine.id, machine.mark.name
    ))
}
