//! What handlers do to volumes, on the call's node.

use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Volume, VolumeName};
use crate::{BootSource, Storage};

/// A disk to allocate.
pub(crate) struct NewDisk<'a> {
    pub storage: &'a Storage,
    pub owner: u32,
    /// Without the format's suffix. None takes the next `vm-ID-disk-N`.
    pub name: Option<String>,
    pub format: &'a str,
    pub size: u64,
    pub origin: BootSource,
}

impl Call {
    pub fn parse_volume(&self, volid: &str) -> Result<(&Storage, VolumeName)> {
        let Some((storage, _)) = volid.split_once(':') else {
            fail!("unable to parse volume ID '{volid}'");
        };
        let storage = self.server.storage(storage)?;
        Ok((storage, storage.parse(volid)?))
    }

    pub fn activate(&self, storage: &Storage) -> Result<()> {
        self.cluster().activate(storage, &self.node)
    }

    /// A storage that the `storage` parameter may name for disks.
    pub fn image_storage(&self, id: &str) -> Result<&Storage> {
        let storage = self.server.storage(id)?;
        storage.check_node(&self.node)?;
        if !storage.holds("images") {
            let problem = format!("storage '{id}' does not support vm images");
            return Err(ApiError::parameter("storage", problem));
        }
        Ok(storage)
    }

    pub fn find_volume(&self, volid: &str) -> Option<Volume> {
        let (storage, _) = self.parse_volume(volid).ok()?;
        self.cluster().volumes.get(&storage.key(&self.node, volid)).cloned()
    }

    pub fn existing_volume(&self, volid: &str) -> Result<Volume> {
        let (storage, name) = self.parse_volume(volid)?;
        self.activate(storage)?;
        match self.find_volume(volid) {
            Some(volume) => Ok(volume),
            None if storage.has_files() => fail!("volume '{volid}' does not exist"),
            None => fail!("no such logical volume pve/{}", name.file_name),
        }
    }

    /// Whether the volume is named after the call's VM.
    pub fn owns(&self, volid: &str) -> bool {
        self.parse_volume(volid).is_ok_and(|(_, name)| name.owner == Some(self.vmid))
    }

    pub fn check_volume_access(&self, volid: &str) -> Result<()> {
        if volid.starts_with('/') || !volid.contains(':') {
            if self.is_root() {
                return Ok(());
            }
            fail!(
                "Only root can pass arbitrary filesystem paths. at /usr/share/perl5/PVE/Storage.pm line 651."
            );
        }
        let (storage, name) = self.parse_volume(volid)?;
        let path = format!("/storage/{}", storage.id);
        match name.owner {
            _ if self.has(&path, "Datastore.Allocate") => Ok(()),
            Some(owner) if owner == self.vmid => Ok(()),
            Some(owner) => {
                self.require(&path, &["Datastore.Audit"])?;
                self.require(&format!("/vms/{owner}"), &["VM.Config.Disk"])
            }
            None if name.content == "snippets" => fail!("missing privileges to access {volid}"),
            None => self.require(&path, &["Datastore.AllocateSpace", "Datastore.Audit"]),
        }
    }

    /// Returns the new volume's ID.
    pub async fn allocate(&self, disk: NewDisk<'_>) -> Result<String> {
        let NewDisk { storage, owner, name, format, size, origin } = disk;
        self.activate(storage)?;
        let _lock = self.lock_storage(storage).await?;
        let formats: &[_] = if storage.has_files() { &["raw", "qcow2", "vmdk"] } else { &["raw"] };
        if !formats.contains(&format) {
            fail!("unsupported format '{format}'");
        }
        let mut cluster = self.cluster();
        let name = name.unwrap_or_else(|| cluster.free_disk_name(storage, &self.node, owner));
        let volid = storage.disk_id(owner, &name, format);
        let (key, path) = (storage.key(&self.node, &volid), storage.path(&storage.parse(&volid)?));
        match (storage.has_files(), cluster.volumes.contains_key(&key)) {
            (true, true) => fail!("disk image '{path}' already exists"),
            (false, true) => fail!(
                "lvcreate 'pve/{name}' error:   Logical Volume \"{name}\" already exists in volume group \"pve\""
            ),
            (false, false) if size == 0 => {
                fail!("lvcreate 'pve/{name}' error:   --virtualsize may not be zero.")
            }
            (true, false) => self.log(format!("Formatting '{path}', fmt={format} size={size}")),
            (false, false) => self.log(format!("  Logical volume \"{name}\" created.")),
        }
        cluster.volumes.insert(key, Volume::new(storage.rounded(size), origin));
        Ok(volid)
    }

    /// A missing volume is no error, on LVM-thin either (`free_image` in `LvmThinPlugin.pm`).
    pub async fn free(&self, volid: &str) -> Result<()> {
        let (storage, name) = self.parse_volume(volid)?;
        self.activate(storage)?;
        let _lock = self.lock_storage(storage).await?;
        let mut cluster = self.cluster();
        if cluster.has_linked_clones(storage, &self.node, volid) {
            let name = &volid[storage.id.len() + 1..];
            fail!("base volume '{name}' is still in use by linked clones");
        }
        if cluster.volumes.remove(&storage.key(&self.node, volid)).is_none() && storage.has_files()
        {
            self.log(format!("disk image '{}' does not exist", storage.path(&name)));
        }
        Ok(())
    }

    /// Cleans up after a failure. What cannot be freed stays behind.
    pub async fn discard(&self, volids: &[String]) {
        for volid in volids {
            if let Err(error) = self.free(volid).await {
                self.log(error.to_string());
            }
        }
    }

    /// Gives the volume the next free name of VM `owner`, and returns its new ID.
    pub async fn rename_volume(&self, volid: &str, owner: u32) -> Result<String> {
        let (storage, name) = self.parse_volume(volid)?;
        self.activate(storage)?;
        let _lock = self.lock_storage(storage).await?;
        let mut cluster = self.cluster();
        let stem = cluster.free_disk_name(storage, &self.node, owner);
        let renamed = match &name.base {
            Some(base) => format!("{base}/{owner}/{stem}.{}", name.format),
            None => storage.disk_id(owner, &stem, &name.format),
        };
        let Some(volume) = cluster.volumes.remove(&storage.key(&self.node, volid)) else {
            if storage.has_files() {
                let (old, new) = (storage.path(&name), storage.path(&storage.parse(&renamed)?));
                fail!("rename '{old}' to '{new}' failed - No such file or directory");
            }
            fail!(
                "lvrename 'pve/{0}' to '{stem}' error:   Existing logical volume \"{0}\" not found in volume group \"pve\"",
                name.file_name
            );
        };
        cluster.volumes.insert(storage.key(&self.node, &renamed), volume);
        Ok(renamed)
    }

    /// Renames a `vm-` volume to `base-`, and returns its new ID.
    pub fn make_base(&self, volid: &str) -> Result<String> {
        let (storage, name) = self.parse_volume(volid)?;
        let Some(rest) = name.file_name.strip_prefix("vm-") else { return Ok(volid.into()) };
        let renamed = format!("{}base-{rest}", &volid[..volid.len() - name.file_name.len()]);
        let volume = self.existing_volume(volid)?;
        let mut cluster = self.cluster();
        cluster.volumes.remove(&storage.key(&self.node, volid));
        cluster.volumes.insert(storage.key(&self.node, &renamed), volume);
        Ok(renamed)
    }
}
