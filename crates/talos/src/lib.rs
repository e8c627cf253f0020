//! A client for the Talos API, and the life of a Talos node. It knows nothing of Terraform.
//!
//! A [`TalosNode`] plans, applies, refreshes and removes a node of a declared cluster, through the
//! membership engine. A [`StandaloneNode`] does so for a node whose cluster is not declared.

mod address;
mod boot_image;
mod boot_time;
mod bootstrap;
mod connection;
mod control_planes;
mod diagnosis;
mod disks;
mod distribution;
mod expected_machine;
pub mod factory;
mod health;
mod inspection;
mod logs;
mod machine;
mod machine_uuid;
mod mark_preview;
mod marks;
mod node;
mod notice;
mod patches;
mod preview;
mod probe;
mod reconfigure;
mod registration;
mod rejection;
mod reset;
mod resources;
mod rollback;
mod route;
mod running_image;
mod services;
mod serving;
mod session;
mod skew;
mod snapshot;
mod standalone;
mod static_pods;
mod status;
mod tls;
mod upgrade;

#[allow(dead_code, clippy::all, reason = "generated, and shared with the lab")]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/talos.rs"));
}

pub use address::TalosAddress;
pub use connection::TalosConnection;
pub use health::{ExpectedNodes, check_health};
pub use inspection::FoundTalosNode;
pub use machine::{ApplyMode, role_of};
pub use machine_uuid::CONFIG_WITHHELD;
pub use node::{
    PriorTalosNode, TalosApplied, TalosNode, TalosNodeOrigin, TalosNodePlan, TalosNodeSpec,
    TalosNodeState, TalosNodeStatus, TalosRemoval, USUAL_CONTRACT, USUAL_KUBERNETES,
};
pub use notice::{Harm, SpecField, TalosNotice, node_label};
pub use patches::{apply_patches, check_patches, config_warning, patch_file};
pub use preview::{ConfigPreview, check_identity};
pub use proto::resources::DiskSpec as Disk;
pub use rollback::Rollback;
pub use route::{Reached, TalosRoute};
pub use session::{TalosAccess, TalosSession};
pub use standalone::{StandaloneNode, StandaloneReset};
