//! Where a VM has its mark: in one line of its notes. A tag lets the listing find it, and can be
//! read while its host is down.

use serde_json::{Value, json};
use slipway_api::{Error, Result};
use slipway_cluster::{MARK_FORMAT, Machine, Mark, Scope};
use slipway_proxmox::{Config, Params, Qemu, Snapshot};
use slipway_proxmox_vm::config::{split_list, system_uuid};
use slipway_proxmox_vm::mark_of;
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
        let why = format!(
            "VM {id} has an ownership mark from a newer release of Slipway. Upgrade the provider"
        );
        return Err(Error::refused(why));
    }
    let is_own = |mark: &Mark| {
        has_uuid(config, mark) && mark.id.as_ref().is_none_or(|it| *it == id.to_string())
    };
    Ok(serde_json::from_value(fields).ok().filter(is_own))
}

/// A clone has its UUID only in its name at first.
pub(crate) fn has_uuid(config: &Config, mark: &Mark) -> bool {
    let is_named = |uuid| mark.id.is_none() && config.get("name") == Some(&mark_of(uuid));
    system_uuid(config).is_some_and(|uuid| uuid.to_string() == mark.uuid)
        || mark.uuid.parse().is_ok_and(is_named)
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
        slipway_proxmox::retry(
            deadline,
            format!("Proxmox to save the ownership mark in the notes of VM {}", machine.mark.name),
        )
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
        "VM {} ({}) was deleted while this apply was running. Apply again",
        machine.id, machine.mark.name
    ))
}

#[cfg(test)]
mod tests {
    use slipway_cluster::Stage;

    use super::*;

    /// As the first release with clusters wrote it.
    const NOTES: &str = r#"Ask before you touch it.

slipway-mark: {"address":"192.0.2.12","cluster":"lab","cluster_id":"100c317f-ebd2-4fb7-83d2-943011d0dfaf","creator":{"process":"7f3a","renewals":2},"digests":{"machine":"88d8cf925e202c19","node":"a58866d698d07937","shape":"84cc2218db551552"},"format":1,"generation":"2","hardware":{"cores":2,"disk":40,"extra_disks":{"data":10},"memory":4096},"id":"101","name":"lab-general-3","own_settings":["tag prod"],"pool":"general","replaces":"lab-general-1","stage":"joined","uses_dhcp":false,"uuid":"7d3ea193-1eb7-4f5c-9055-1388f0a8eda2"}"#;

    fn config(notes: &str) -> Config {
        let mut config = Config::default();
        config.set("description", notes);
        config.set("smbios1", "uuid=7d3ea193-1eb7-4f5c-9055-1388f0a8eda2");
        config
    }

    #[test]
    fn a_stored_mark_opens_whole() {
        let mark = mark_in(&config(NOTES), 101).unwrap().unwrap();
        assert_eq!((mark.name.as_str(), mark.stage), ("lab-general-3", Stage::Joined));
        let stored: Value = serde_json::from_str(NOTES.split_once(LINE_PREFIX).unwrap().1).unwrap();
        for (name, value) in stored.as_object().unwrap() {
            assert_eq!(json!(mark)[name], *value, "{name}");
        }
        assert_eq!(tag_of(&mark), "slipway.lab.general");
    }

    #[test]
    fn a_copy_is_not_ours_and_a_newer_mark_is_refused() {
        assert_eq!(mark_in(&config(NOTES), 102).unwrap(), None);
        let newer = config(&NOTES.replace(r#""format":1"#, r#""format":2"#));
        assert!(mark_in(&newer, 101).unwrap_err().message.contains("Upgrade the provider"));
    }
}
