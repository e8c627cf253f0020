//! The partitions that a boot makes, and those that a reset wipes.

use std::fs;

use anyhow::Result;

use crate::Node;
use crate::state::{PROMOTABLE, SystemDisk, Wipe};

const ASIDE: &str = "/unmounted";

pub(super) fn provision(node: &Node) {
    node.update_resources(|state| {
        for (label, _) in PROMOTABLE {
            if state.boot.config.wants_partition(label) == Some(true) {
                state.disk.own_partitions.insert(label);
            }
        }
    });
}

pub(super) fn wipe(node: &Node, wipe: Wipe) -> Result<()> {
    let Wipe::Partitions { state: wipes_state, ephemeral, promoted } = wipe else {
        node.update(|state| state.disk = SystemDisk::default());
        return node.erase("/var");
    };
    let own = node.read(|state| state.disk.own_partitions.clone());
    let mut kept = Vec::new();
    for ((label, path), is_named) in PROMOTABLE.into_iter().zip(promoted) {
        let is_wiped = if own.contains(label) { is_named } else { ephemeral };
        if !is_wiped {
            kept.extend(node.path(path).exists().then_some((label, node.path(path))));
            continue;
        }
        node.erase(path)?;
        node.update(|state| {
            state.disk.own_partitions.remove(label);
            match label {
                "CRI" => state.disk.images.clear(),
                "KUBELET" => state.disk.kubelet_identities.clear(),
                _ => {}
            }
        });
    }
    if ephemeral {
        let aside = node.path(ASIDE);
        fs::create_dir_all(&aside)?;
        kept.iter().try_for_each(|(label, path)| fs::rename(path, aside.join(label)))?;
        node.erase("/var")?;
        for (label, path) in kept {
            fs::create_dir_all(&path)?;
            fs::rename(aside.join(label), path)?;
        }
    }
    if wipes_state {
        node.update(|state| {
            state.disk.config = Default::default();
            (state.disk.stable_hostname, state.disk.node_id) = (None, None);
        });
    }
    Ok(())
}
