//! Calls that describe a machine, and those that restart it.

use tonic::Status;
use uuid::Uuid;

use crate::Node;
use crate::proto::machine::reset_request::WipeMode;
use crate::proto::machine::{
    FeaturesInfo, PlatformInfo, Reboot, Reset, ResetRequest, ServiceList, Version, VersionInfo,
};
use crate::proto::node::{MemInfo, Memory};
use crate::proto::storage::{self, disk::DiskType};
use crate::state::{PROMOTABLE, Sequence, State, Wipe};

pub(super) fn version(node: &Node) -> Version {
    node.read(|state| {
        let platform = state.hardware.platform;
        Version {
            metadata: None,
            version: Some(VersionInfo {
                tag: state.boot.release.to_string(),
                sha: "simulated".into(),
                os: "linux".into(),
                arch: "amd64".into(),
                ..VersionInfo::default()
            }),
            platform: Some(PlatformInfo {
                name: platform.name().into(),
                mode: platform.mode().into(),
            }),
            features: state.boot.config.is_complete().then_some(FeaturesInfo { rbac: true }),
        }
    })
}

pub(super) fn service_list(node: &Node) -> ServiceList {
    let services = node.read(|state| {
        state.boot.services.iter().map(|(id, service)| service.describe(id)).collect()
    });
    ServiceList { metadata: None, services }
}

/// Every machine has 4 GiB.
pub(super) fn memory() -> Memory {
    Memory { metadata: None, meminfo: Some(MemInfo { memtotal: 4 << 20 }) }
}

pub(super) fn disks(node: &Node) -> storage::Disks {
    let disks = node.read(|state| {
        let disks = state.hardware.disks.iter().map(|disk| storage::Disk {
            size: disk.bytes,
            model: disk.model().into(),
            device_name: disk.path(),
            serial: disk.serial.clone(),
            modalias: disk.modalias().into(),
            bus_path: disk.bus_path(),
            r#type: if disk.rotational { DiskType::Hdd } else { DiskType::Ssd }.into(),
            system_disk: is_system_disk(state, &disk.path()),
            ..Default::default()
        });
        disks.collect()
    });
    storage::Disks { metadata: None, disks }
}

pub(super) fn reboot(node: &Node) -> Result<Reboot, Status> {
    require_machine(node)?;
    Ok(Reboot { metadata: None, actor_id: start(node, Sequence::Reboot) })
}

pub(super) fn require_machine(node: &Node) -> Result<(), Status> {
    match node.hardware().is_container() {
        true => Err(Status::failed_precondition("method is not supported in container mode")),
        false => Ok(()),
    }
}

pub(super) fn reset(node: &Node, request: &ResetRequest) -> Result<Reset, Status> {
    let wipe = node.read(|state| what_to_wipe(state, request)).map_err(Status::unknown)?;
    let sequence = if node.hardware().is_container() {
        // A container only stops.
        let wipe = Wipe::of(|_| false);
        Sequence::Reset { graceful: false, reboot: false, wipe }
    } else {
        Sequence::Reset { graceful: request.graceful, reboot: request.reboot, wipe }
    };
    Ok(Reset { metadata: None, actor_id: start(node, sequence) })
}

/// Returns the actor ID. The caller is not told if another sequence keeps this one from running.
pub(super) fn start(node: &Node, sequence: Sequence) -> String {
    let actor_id = Uuid::new_v4().to_string();
    node.update(|state| {
        state.boot.request(sequence);
        state.boot.actor_id = actor_id.clone();
    });
    actor_id
}

fn what_to_wipe(state: &State, request: &ResetRequest) -> Result<Wipe, String> {
    let unsupported = |parameter| {
        let mode = request.mode().as_str_name();
        format!(
            "reset failed: invalid input, wipe mode {mode} doesn't support {parameter} parameter"
        )
    };
    for path in &request.user_disks_to_wipe {
        if request.mode() == WipeMode::SystemDisk {
            return Err(unsupported("UserDisksToWipe"));
        } else if state.hardware.disk(path).is_none() {
            return Err(format!("reset user disk failed: device {path} wasn't found"));
        } else if is_system_disk(state, path) {
            return Err(format!("reset user disk failed: device {path} is the system disk"));
        }
    }
    let partitions = &request.system_partitions_to_wipe;
    let wipes = |label: &str| partitions.iter().any(|it| it.wipe && it.label == label);
    for label in partitions.iter().map(|partition| partition.label.as_str()) {
        let is_promotable =
            state.boot.release.is_from(14) && PROMOTABLE.iter().any(|(own, _)| *own == label);
        if request.mode() == WipeMode::UserDisks {
            return Err(unsupported("SystemPartitionsToWipe"));
        } else if is_promotable && !state.disk.own_partitions.contains(label) && !wipes("EPHEMERAL")
        {
            return Err(format!(
                "failed to reset: volume {label:?} resides on volume \"EPHEMERAL\", \
                 and therefore {label:?} cannot be wiped without wiping \"EPHEMERAL\""
            ));
        } else if !is_promotable && !["STATE", "EPHEMERAL", "META"].contains(&label) {
            return Err(format!(
                "failed to get volume status with label {label:?}: \
                 resource VolumeStatuses.block.talos.dev(runtime/{label}@undefined) doesn't exist"
            ));
        } else if state.hardware.is_container() || state.disk.installation.is_none() {
            return Err(format!("failed to reset: volume {label:?} is not located"));
        }
    }
    if partitions.is_empty() && request.mode() != WipeMode::UserDisks {
        return Ok(Wipe::SystemDisk);
    }
    Ok(Wipe::of(wipes))
}

fn is_system_disk(state: &State, path: &str) -> bool {
    let device = state.hardware.disk(path).map(crate::Disk::path);
    state
        .disk
        .installation
        .as_ref()
        .is_some_and(|installed| device.is_some() && installed.device == device)
}
