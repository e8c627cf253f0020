//! The ISO that a new VM boots from, or has its user data on. It is on a host only while a VM there
//! has yet to join.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use slipway_api::{Kind, Result};
use slipway_cluster::{Freshness, Scope};
use slipway_proxmox::{Config, Params, VolumeId};
use slipway_proxmox_vm::config::Drive;
use slipway_wait::Deadline;

use crate::listing::may_be_in;
use crate::{ProxmoxPool, VmSettings};

#[derive(Clone)]
pub struct BootImage {
    /// It may hold a login.
    pub url: String,
    /// For the file's name. It differs whenever the contents do.
    pub label: String,
}

impl std::fmt::Debug for BootImage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.label)
    }
}

/// For each place, a lock on whether the image has been seen there.
#[derive(Default)]
pub(crate) struct Downloads(Mutex<HashMap<String, Arc<tokio::sync::Mutex<bool>>>>);

/// No name of a cluster or a pool has an underscore.
fn prefix(scope: Scope<'_>) -> String {
    format!(
        "slipway_{}_{}",
        scope.cluster,
        scope.pool.map(|it| format!("{it}_")).unwrap_or_default()
    )
}

fn isos_of(config: &Config) -> impl Iterator<Item = (String, VolumeId)> {
    let iso =
        |slot: &str| Some((slot.into(), Drive::at(config, slot).filter(Drive::holds_iso)?.volume));
    config.keys().filter_map(iso)
}

impl VmSettings {
    pub(crate) fn image_file(&self, label: &str) -> VolumeId {
        VolumeId::file(&self.iso_datastore, "iso", &format!("{}{label}.iso", self.own_prefix()))
    }

    /// The drives of a VM that hold an ISO of its pool.
    pub(crate) fn own_images(&self, config: &Config) -> Vec<(String, VolumeId)> {
        let prefix = self.own_prefix();
        isos_of(config).filter(|(_, file)| file.parts().1.starts_with(&prefix)).collect()
    }

    fn own_prefix(&self) -> String {
        prefix(Scope { cluster: &self.name.cluster, pool: Some(&self.name.pool) })
    }
}

impl ProxmoxPool {
    pub(crate) async fn download_image(
        &self,
        image: &BootImage,
        host: &str,
        deadline: &Deadline,
    ) -> Result<()> {
        let (client, file) = (&self.proxmox.client, self.settings.image_file(&image.label));
        let retry = || slipway_proxmox::retry(deadline, format!("{file} on {host}"));
        let is_shared = retry().run(|| self.proxmox.listing(false)).await?.is_shared(&file.storage);
        let place = if is_shared { String::new() } else { host.into() };
        let lock = self
            .downloads
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(place)
            .or_default()
            .clone();
        let mut is_there =
            deadline.race("another download of the boot image to finish", lock.lock()).await?;
        let download = || async {
            if client.find_file(host, &file).await?.is_some() {
                return Ok(());
            }
            let params = Params::new().with("url", &image.url);
            match async { client.download(host, &file, params).await?.finish(deadline).await }.await
            {
                // The download of a killed apply may have got there first.
                Err(_) if matches!(client.find_file(host, &file).await, Ok(Some(_))) => Ok(()),
                downloaded => downloaded,
            }
        };
        if !*is_there {
            let failed = |it: slipway_api::Error| {
                it.context(format!("{host} cannot download the boot image"))
            };
            retry().run(download).await.map_err(failed)?;
            *is_there = true;
        }
        Ok(())
    }

    pub(crate) async fn delete_unused_images(
        &self,
        scope: Scope<'_>,
        deadline: &Deadline,
    ) -> Result<()> {
        self.downloads.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
        let retry = slipway_proxmox::retry(deadline, "the list of boot images");
        for (host, file) in retry.run(|| self.unused_images(scope)).await? {
            self.proxmox.delete_file(&host, &file, deadline).await?;
        }
        Ok(())
    }

    /// On any storage, since the pool's may have changed.
    async fn unused_images(&self, scope: Scope<'_>) -> Result<Vec<(String, VolumeId)>> {
        let (listing, prefix) = (self.proxmox.listing(true).await?, prefix(scope));
        let (mut images, mut shared) = (Vec::new(), BTreeSet::new());
        for storage in &listing.storages {
            let is_online =
                listing.nodes.iter().any(|it| it.node == storage.node && it.status == "online");
            let holds_isos =
                storage.status == "available" && storage.content.split(',').any(|it| it == "iso");
            if !is_online || !holds_isos || storage.shared && !shared.insert(&storage.storage) {
                continue;
            }
            let volumes =
                match self.proxmox.client.iso_images(&storage.node, &storage.storage).await {
                    Err(error)
                        if error.kind != Kind::Cancelled
                            && storage.storage != self.settings.iso_datastore =>
                    {
                        continue;
                    }
                    volumes => volumes?,
                };
            let files = volumes.iter().filter_map(|it| it.volid.parse::<VolumeId>().ok());
            images.extend(
                files
                    .filter(|it| it.parts().1.starts_with(&prefix))
                    .map(|it| (storage.node.clone(), it)),
            );
        }
        if !images.is_empty() {
            let guests = listing
                .guests
                .iter()
                .filter(|it| it.is_vm() && may_be_in(scope, it, Freshness::Current));
            let users = self.configs_of(&listing, guests.collect()).await?;
            let used: BTreeSet<_> = users
                .iter()
                .flat_map(|(_, seen)| isos_of(&seen.config))
                .map(|(_, file)| file.to_string())
                .collect();
            images.retain(|(_, file)| !used.contains(&file.to_string()));
        }
        Ok(images)
    }
}
