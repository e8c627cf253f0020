//! Uploads, inserts and deletes the ISO.

use std::time::Duration;

use slipway_api::{Error, Result};
use slipway_proxmox::{Params, Upload, VolumeId};
use slipway_wait::{CancellationToken, Deadline};

use super::files::{files, iso_id};
use crate::caller::{Note, VmCaller, VmWarning};
use crate::cluster::ProxmoxCluster;
use crate::config::{Drive, SEED_PREFIX};
use crate::edit::SeedStep;
use crate::machine::Machine;
use crate::model::VmRecord;
use crate::ownership::{Owner, owner};

/// The node and file ID of every ISO that we may have uploaded.
pub(super) const SEEDS: Note<Vec<(String, String)>> = Note::named("seeds");
const TAKE_BACK_LIMIT: Duration = Duration::from_secs(10);

/// A deadline that Ctrl-C does not end.
fn uninterrupted(limit: Duration) -> Deadline {
    Deadline::new(limit, CancellationToken::new())
}

impl Machine<'_> {
    /// Puts the right ISO in its slot, and deletes the ones before it.
    pub async fn apply_seed(&mut self, step: &SeedStep, deadline: &Deadline) -> Result<()> {
        let (slot, data) = match step {
            SeedStep::None => return self.delete_seeds_but(None, deadline).await,
            SeedStep::Keep(file) => return self.delete_seeds_but(Some(file), deadline).await,
            SeedStep::Write { slot, data } => (slot.as_str(), data),
        };
        let config = self.seen(deadline).await?.config;
        let files = files(data, &config);
        let iso = iso_id(self.qemu.id, &data.storage, &files, &config);
        let seeds = SEEDS.get(self.caller);
        // A destroy that failed halfway has deleted it, and may have left it in the drive.
        let is_deleted = seeds.as_ref().is_some_and(Vec::is_empty);
        if is_deleted || Drive::at(&config, slot).is_none_or(|drive| drive.volume != iso) {
            let bytes = files.each_ref().map(|(name, text)| (*name, text.as_bytes()));
            let image = slipway_images::nocloud_iso(&bytes).map_err(|cause| {
                Error::refused(format!("cannot build the cloud-init ISO: {cause}"))
                    .with_cause(cause)
            })?;
            let mut seeds = seeds.unwrap_or_default();
            let seed = (self.qemu.node.clone(), iso.to_string());
            seeds.retain(|known| *known != seed);
            seeds.push(seed);
            SEEDS.set(self.caller, &seeds);

            if let Err(error) = self.insert(slot, &iso, &image, deadline).await {
                self.take_back(slot, &iso).await;
                return Err(error);
            }
            self.restore_boot_order(&config, [slot].into_iter(), deadline).await?;
        }
        self.delete_seeds_but(Some(&iso.to_string()), deadline).await
    }

    /// One that a snapshot names stays too, until a change finds that snapshot gone.
    pub async fn delete_seeds_but(&self, kept: Option<&str>, deadline: &Deadline) -> Result<()> {
        let seeds = SEEDS.get(self.caller).unwrap_or_default();
        if seeds.iter().all(|(_, file)| Some(file.as_str()) == kept) {
            return Ok(());
        }
        let mut needed = self.seeds_in_snapshots(deadline).await?;
        needed.extend(kept.map(str::to_owned));
        delete_seeds(seeds, &needed, self.cluster, self.caller, deadline).await
    }

    /// Ctrl-C takes a moment to end this. While one of its tasks still runs, there is no telling
    /// whether the ISO is going to be there, or in the drive.
    async fn insert(
        &mut self,
        slot: &str,
        iso: &VolumeId,
        image: &[u8],
        deadline: &Deadline,
    ) -> Result<()> {
        let patient = uninterrupted(deadline.remaining());
        let work = async {
            self.cluster.upload_file(&self.qemu.node, iso, Upload::Bytes(image), &patient).await?;
            self.set(Params::new().with(slot, format!("{iso},media=cdrom")), &patient).await
        };
        let mut work = std::pin::pin!(work);
        match deadline.race("the upload of the VM's cloud-init ISO", &mut work).await {
            Ok(done) => done,
            Err(gave_up) => {
                tokio::time::timeout(TAKE_BACK_LIMIT, work).await.unwrap_or(Err(gave_up.into()))
            }
        }
    }

    /// For a VM that outlives its destroy: it could not start with an ISO that is gone, and an empty
    /// drive shows in the next plan.
    pub async fn eject_deleted_seed(&mut self, record: &VmRecord) {
        if !record.has_seed_data {
            return;
        }
        let deadline = uninterrupted(TAKE_BACK_LIMIT);
        let eject = async {
            let snapshot = self.qemu.snapshot().await?;
            let is_idle =
                snapshot.lock.is_none() && matches!(owner(&record.identity, &snapshot), Owner::Us);
            let config = &snapshot.config;
            let holds_seed = |slot: &&str| Drive::at(config, slot).is_some_and(|it| it.is_seed());
            match config.keys().find(holds_seed).filter(|_| is_idle) {
                Some(slot) => {
                    self.set(Params::new().with(slot, "none,media=cdrom"), &deadline).await
                }
                None => Ok(()),
            }
        };
        if let Ok(Err(error)) = deadline.race("its ISO to be ejected", eject).await {
            tracing::info!("cannot eject the ISO of {}: {error}", record.label());
        }
    }

    /// Deletes an ISO that never reached its drive. The note of it would not outlive a failed
    /// create, since the CLI withholds private state when it replaces a tainted resource.
    async fn take_back(&self, slot: &str, iso: &VolumeId) {
        let deadline = uninterrupted(TAKE_BACK_LIMIT);
        let delete = async {
            let config = self.qemu.snapshot().await?.config;
            if Drive::at(&config, slot).is_some_and(|drive| drive.volume == *iso)
                || self.seeds_in_snapshots(&deadline).await?.contains(&iso.to_string())
            {
                return Ok(());
            }
            self.cluster.delete_file(&self.qemu.node, iso, &deadline).await
        };
        if let Err(cause) = delete.await {
            self.caller.warn(VmWarning::SeedLeftOver { iso: iso.clone(), cause });
        }
    }
}

/// For a VM that goes, or is gone.
pub(crate) async fn delete_all_seeds(
    record: &VmRecord,
    cluster: &ProxmoxCluster,
    caller: &dyn VmCaller,
    deadline: &Deadline,
) -> Result<()> {
    delete_seeds(seeds_of(record, caller), &[], cluster, caller, deadline).await
}

pub(super) fn is_seed_of(id: u32, file: &str) -> bool {
    file.contains(&format!("{SEED_PREFIX}{id}-"))
}

pub(super) fn seeds_of(record: &VmRecord, caller: &dyn VmCaller) -> Vec<(String, String)> {
    let mut seeds = SEEDS.get(caller).unwrap_or_default();
    // An imported VM has no note, and may hold the ISO of the VM that it was cloned from.
    if let Some(file) = &record.seed_iso
        && seeds.is_empty()
        && is_seed_of(record.identity.id, file)
    {
        seeds.push((record.seen_on.as_ref().unwrap_or(&record.node).clone(), file.clone()));
    }
    seeds
}

pub(super) async fn delete_seeds(
    mut seeds: Vec<(String, String)>,
    kept: &[String],
    cluster: &ProxmoxCluster,
    caller: &dyn VmCaller,
    deadline: &Deadline,
) -> Result<()> {
    while let Some(position) = seeds.iter().position(|(_, file)| !kept.contains(file)) {
        let (node, file) = seeds.remove(position);
        let file: VolumeId = file.parse().map_err(Error::refused)?;
        cluster.delete_file(&node, &file, deadline).await?;
        SEEDS.set(caller, &seeds);
    }
    Ok(())
}
