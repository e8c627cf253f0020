//! The volumes of the system disk that hold a node's data.

use serde_json::json;

use super::{Item, item};
use crate::proto::resources::VolumeStatusSpec;
use crate::proto::resources::volume_status_spec::Phase;
use crate::state::{PROMOTABLE, State};

/// The EFI partition, META and STATE.
const SYSTEM_PARTITIONS: u64 = (2101 + 1 + 100) << 20;
const EPHEMERAL_NUMBER: usize = 4;
/// Whatever the config asks for.
const PROMOTED_SIZE: u64 = 1 << 30;

pub(super) fn statuses(state: &State) -> Vec<Item> {
    let installed = state.disk.installation.as_ref().filter(|_| state.boot.config.is_complete());
    let Some(disk) = installed.and_then(|it| state.hardware.disk(it.device.as_ref()?)) else {
        return Vec::new();
    };
    let directory = VolumeStatusSpec { phase: Phase::Ready.into(), ..Default::default() };
    let partition = |number: usize, size| VolumeStatusSpec {
        location: format!("{}{number}", disk.path()),
        parent_location: disk.path(),
        size,
        ..directory.clone()
    };
    let rest = disk.bytes.saturating_sub(SYSTEM_PARTITIONS);
    let mut volumes = vec![("EPHEMERAL", partition(EPHEMERAL_NUMBER, rest))];
    if state.boot.release.is_from(14) {
        for ((label, _), number) in PROMOTABLE.into_iter().zip(EPHEMERAL_NUMBER + 1..) {
            volumes.push(match state.disk.own_partitions.contains(label) {
                true => (label, partition(number, PROMOTED_SIZE)),
                false => (label, directory.clone()),
            });
        }
    }
    let describe = |(label, spec): (&str, VolumeStatusSpec)| {
        let yaml = json!({
            "phase": "ready",
            "location": spec.location,
            "parentLocation": spec.parent_location,
            "size": spec.size,
        });
        item(label, &spec, yaml)
    };
    volumes.into_iter().map(describe).collect()
}
