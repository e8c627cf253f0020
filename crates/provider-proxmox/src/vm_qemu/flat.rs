//! The deprecated arguments such as `storage` and `nic`, which stand for a first block.

use slipway_plugin::{Field, Intent, Key, Partial};
use slipway_proxmox_vm::config::GIBIBYTE;

use super::blocks::{Network, QemuDisk};
use super::model::VmQemu;
use super::values::DiskSize;
use crate::vm::values::{Word, given};

/// Whether an argument has a text, or may get one.
pub fn is_given(config: &Partial<'_, VmQemu>, key: Key<VmQemu, Option<Word>>) -> bool {
    config.get(key).is_none_or(|text| given(&text).is_some())
}

pub fn expand(intent: &mut Intent<VmQemu>) {
    let (config, prior) = (intent.config(), intent.prior());
    let disks = is_given(&config, VmQemu::STORAGE)
        .then(|| disks(&config, prior.map(|prior| prior.disk.clone()).unwrap_or_default()));
    let cards = is_given(&config, VmQemu::NIC)
        .then(|| cards(&config, prior.map(|prior| prior.network.clone()).unwrap_or_default()));
    if let Some(disks) = disks {
        put_if_known(intent, VmQemu::DISK, disks);
    }
    if let Some(cards) = cards {
        put_if_known(intent, VmQemu::NETWORK, cards);
    }
    keep_unstored(intent);
}

fn put_if_known<T: Field>(intent: &mut Intent<VmQemu>, key: Key<VmQemu, T>, blocks: Option<T>) {
    match blocks {
        Some(blocks) => intent.put(key, &blocks),
        None => intent.put_unknown(key),
    }
}

/// Telmate's provider blanks them at each refresh. The blocks already show any change.
fn keep_unstored(intent: &mut Intent<VmQemu>) {
    let Some(prior) = intent.prior() else { return };
    let (lacks_disk, lacks_card) = (prior.storage.is_none(), prior.nic.is_none());
    if lacks_disk {
        intent.keep(VmQemu::STORAGE);
        intent.keep(VmQemu::STORAGE_TYPE);
        intent.keep(VmQemu::DISK_GB);
    }
    if lacks_card {
        intent.keep(VmQemu::NIC);
        intent.keep(VmQemu::BRIDGE);
        intent.keep(VmQemu::VLAN);
        intent.keep(VmQemu::MAC);
    }
}

/// A disk that exists stays on its bus, and may be larger than is asked for.
fn disks(config: &Partial<'_, VmQemu>, mut disks: Vec<QemuDisk>) -> Option<Vec<QemuDisk>> {
    if disks.is_empty() {
        let usual = if has_cloud_init(config) { "scsi" } else { "virtio" };
        let bus = given(&config.get(VmQemu::STORAGE_TYPE)?).unwrap_or(usual).into();
        disks.push(QemuDisk { r#type: bus, cache: "none".into(), ..QemuDisk::default() });
    }
    let first = &mut disks[0];
    let least = (config.value(VmQemu::DISK_GB)? * GIBIBYTE as f64) as u64;
    first.size = DiskSize(least.max(first.size.meaning.0)).into();
    first.storage = config.value(VmQemu::STORAGE)?;
    (first.file, first.volume, first.format) = (None, None, None);
    Some(disks)
}

fn has_cloud_init(config: &Partial<'_, VmQemu>) -> bool {
    let texts = [VmQemu::CIUSER, VmQemu::SEARCHDOMAIN, VmQemu::NAMESERVER];
    let mut pairs = VmQemu::IPCONFIGS.into_iter().chain([VmQemu::CICUSTOM]);
    texts.into_iter().any(|key| config.is_set(key))
        || pairs.any(|key| config.is_set(key))
        || config.is_set(VmQemu::CIPASSWORD)
        || config.is_set(VmQemu::SSHKEYS)
}

fn cards(config: &Partial<'_, VmQemu>, mut cards: Vec<Network>) -> Option<Vec<Network>> {
    if cards.is_empty() {
        cards.push(Network::default());
    }
    let first = &mut cards[0];
    first.model = config.value(VmQemu::NIC)?;
    first.bridge = given(&config.get(VmQemu::BRIDGE)?).unwrap_or("nat").into();
    first.tag = config.get(VmQemu::VLAN)?;
    first.macaddr = config.get(VmQemu::MAC)?.filter(|address| address.meaning.0.is_some());
    Some(cards)
}
