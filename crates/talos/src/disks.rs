//! A node's disks.

use slipway_api::{Error, Kind, Result};
use slipway_talos_config::MachineConfig;

use crate::connection::READ_LIMIT;
use crate::proto::storage::disk::DiskType;
use crate::proto::storage::{self, DisksResponse};
use crate::{Disk, TalosConnection};

impl TalosConnection {
    /// Before Talos 1.8 only the storage service lists them, and with fewer details.
    pub async fn disks(&self) -> Result<Vec<Disk>> {
        Ok(match self.list_if_known("runtime", "Disks.block").await? {
            Some(disks) => disks.into_iter().map(|(_, disk)| disk).collect(),
            None => self.storage_disks().await?.into_iter().map(from_storage).collect(),
        })
    }

    async fn storage_disks(&self) -> Result<Vec<storage::Disk>> {
        let replies: Vec<DisksResponse> =
            self.collect("/storage.StorageService/Disks", (), READ_LIMIT).await?;
        Ok(replies.into_iter().flat_map(|it| it.messages).flat_map(|it| it.disks).collect())
    }

    /// Whether a disk holds Talos, as one that was made from a disk image does.
    pub(crate) async fn is_installed(&self) -> Result<bool> {
        Ok(self.storage_disks().await?.iter().any(|disk| disk.system_disk))
    }

    /// A node takes a config whose disk it lacks, and comes back later without a word.
    pub(crate) async fn check_install_disk(&self, config: &MachineConfig) -> Result<()> {
        let Some(wanted) = config.install_disk() else { return Ok(()) };
        if self.is_container().await? {
            return Ok(());
        }
        let disks = self.disks().await?;
        let is_wanted = |path: &String| path == wanted;
        if disks.iter().any(|disk| is_wanted(&disk.dev_path) || disk.symlinks.iter().any(is_wanted))
        {
            return Ok(());
        }
        // One that is installed installs nothing, and older ones list no links.
        if self.is_installed().await? || wanted.starts_with("/dev/disk/") {
            return Ok(());
        }
        let usable = disks.iter().filter(|disk| !disk.readonly && !disk.cdrom);
        let paths: Vec<_> = usable.map(|disk| disk.dev_path.as_str()).collect();
        // Its disks show a moment after its API.
        let kind = if paths.is_empty() { Kind::Unavailable } else { Kind::Refused };
        Err(Error::new(
            kind,
            format!(
                "the machine has no disk {wanted} to install on. Set the install disk to one of \
                 its disks: [{}]",
                paths.join(", ")
            ),
        ))
    }
}

fn from_storage(disk: storage::Disk) -> Disk {
    Disk {
        rotational: disk.r#type() == DiskType::Hdd,
        cdrom: disk.r#type() == DiskType::Cd,
        transport: if disk.r#type() == DiskType::Nvme { "nvme".into() } else { String::new() },
        dev_path: disk.device_name,
        size: disk.size,
        readonly: disk.readonly,
        model: disk.model,
        serial: disk.serial,
        modalias: disk.modalias,
        wwid: disk.wwid,
        bus_path: disk.bus_path,
        ..Disk::default()
    }
}
