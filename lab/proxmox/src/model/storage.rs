//! Storages and their volumes.

use std::sync::Arc;

use tempfile::TempPath;

use super::{MIB, now};
use crate::error::{Result, fail};
use crate::schema::regex;
use crate::{BootSource, Storage, StorageKind};

/// The bytes of an uploaded or downloaded file. Disks have none.
pub(crate) type File = Arc<TempPath>;

#[derive(Clone)]
pub(crate) struct Volume {
    /// As a guest would see it.
    pub size: u64,
    pub origin: BootSource,
    pub created: u64,
    pub file: Option<File>,
    pub mode: u32,
}

impl Volume {
    pub fn new(size: u64, origin: BootSource) -> Self {
        Self { size, origin, created: now(), file: None, mode: 0o644 }
    }

    /// Disks hold no data here, so only files take room.
    pub fn bytes_on_disk(&self) -> Option<u64> {
        Some(self.file.as_ref()?.metadata().ok()?.len())
    }
}

/// What a volume's ID says about it.
pub(crate) struct VolumeName {
    pub content: &'static str,
    pub format: String,
    pub owner: Option<u32>,
    /// The last part of the ID.
    pub file_name: String,
    /// The volume that this is a linked clone of.
    pub base: Option<String>,
}

impl VolumeName {
    pub fn is_base(&self) -> bool {
        self.owner.is_some() && self.file_name.starts_with("base-")
    }
}

impl Storage {
    pub(crate) fn is_shared(&self) -> bool {
        self.shared
    }

    pub(crate) fn is_on(&self, node: &str) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.iter().any(|own| own == node))
    }

    /// pve-storage's `storage_check_node`.
    pub(crate) fn check_node(&self, node: &str) -> Result<()> {
        if !self.is_on(node) {
            fail!("storage '{}' is not available on node '{node}'", self.id);
        }
        Ok(())
    }

    pub(crate) fn has_files(&self) -> bool {
        self.kind != StorageKind::LvmThin
    }

    pub(crate) fn can_snapshot(&self, volume: &VolumeName) -> bool {
        !volume.is_base() && (!self.has_files() || volume.format == "qcow2")
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self.kind {
            StorageKind::Directory => "dir",
            StorageKind::LvmThin => "lvmthin",
            StorageKind::Nfs => "nfs",
        }
    }

    pub(crate) fn holds(&self, content: &str) -> bool {
        self.content.iter().any(|held| held == content)
    }

    /// Whose volumes `node` sees here: its own, or those of the whole cluster, which is the empty name.
    pub(crate) fn place<'a>(&self, node: &'a str) -> &'a str {
        if self.is_shared() { "" } else { node }
    }

    pub(crate) fn key(&self, node: &str, volid: &str) -> (String, String) {
        (self.place(node).into(), volid.into())
    }

    /// LVM allocates whole extents.
    pub(crate) fn rounded(&self, size: u64) -> u64 {
        if self.has_files() { size } else { size.div_ceil(4 * MIB).saturating_mul(4 * MIB) }
    }

    /// The ID of a disk, from its name without the format's suffix.
    pub(crate) fn disk_id(&self, vmid: u32, name: &str, format: &str) -> String {
        let id = &self.id;
        if self.has_files() {
            format!("{id}:{vmid}/{name}.{format}")
        } else {
            format!("{id}:{name}")
        }
    }

    pub(crate) fn parse(&self, volid: &str) -> Result<VolumeName> {
        let name = volid.split_once(':').map_or(volid, |(_, name)| name);
        let file_name = name.rsplit('/').next().unwrap_or(name).to_owned();
        let volume = |content, format: &str, owner: &str, base| {
            Ok(VolumeName {
                content,
                format: format.into(),
                owner: owner.parse().ok(),
                file_name,
                base,
            })
        };
        if !self.has_files() {
            return match regex!(r"^(?:vm|base)-([0-9]+)-[^/\s]+$").captures(name) {
                Some(parts) => volume("images", "raw", &parts[1], None),
                None => fail!("unable to parse lvm volume name '{name}'"),
            };
        }
        let disk = regex!(r"^(?:([0-9]+/[^/\s]+)/)?([0-9]+)/[^/\s]+\.(raw|qcow2|vmdk)$");
        if let Some(parts) = disk.captures(name) {
            let base = parts.get(1).map(|base| format!("{}:{}", self.id, base.as_str()));
            volume("images", &parts[3], &parts[2], base)
        } else if regex!(r"^iso/[^/]+\.(?i:iso|img)$").is_match(name) {
            volume("iso", "iso", "", None)
        } else if let Some(parts) = regex!(r"^import/[^/]+\.(ova|qcow2|raw|vmdk)$").captures(name) {
            volume("import", &parts[1], "", None)
        } else if let Some(parts) =
            regex!(r"^vztmpl/[^/]+\.tar(?:\.(gz|xz|zst|bz2))?$").captures(name)
        {
            volume("vztmpl", &format!("t{}", parts.get(1).map_or("ar", |m| m.as_str())), "", None)
        } else if let Some(parts) =
            regex!(r"^backup/[^/]+\.(tgz|(?:tar|vma)(?:\.(?:gz|lzo|zst|bz2))?)$").captures(name)
        {
            volume("backup", &parts[1], "", None)
        } else if regex!("^snippets/[^/]+$").is_match(name) {
            volume("snippets", "snippet", "", None)
        } else {
            fail!("unable to parse directory volume name '{name}'")
        }
    }

    /// Where a storage of files would be on a real node.
    pub(crate) fn root(&self) -> String {
        if self.id == "local" { "/var/lib/vz".into() } else { format!("/mnt/pve/{}", self.id) }
    }

    /// Where the volume would be on a real node.
    pub(crate) fn path(&self, name: &VolumeName) -> String {
        let VolumeName { content, file_name, .. } = name;
        if !self.has_files() {
            return format!("/dev/pve/{file_name}");
        }
        match name.owner {
            Some(owner) => format!("{}/{owner}/{file_name}", self.folder(content)),
            None => format!("{}/{file_name}", self.folder(content)),
        }
    }

    pub(crate) fn folder(&self, content: &str) -> String {
        let below = match content {
            "iso" => "template/iso",
            "vztmpl" => "template/cache",
            "backup" => "dump",
            same => same,
        };
        format!("{}/{below}", self.root())
    }
}
