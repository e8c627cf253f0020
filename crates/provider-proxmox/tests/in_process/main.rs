//! The `proxmox` provider through the in-process driver, against the simulator, on paused time.

mod access;
mod bpg_vm;
mod busy_nodes;
mod by_hand;
mod clones;
mod conflicts;
mod crowds;
mod disks;
mod edits;
mod faults;
mod file_changes;
mod file_claims;
mod files;
mod fronts;
mod guests;
mod hcl;
mod judges;
mod life;
mod lookups;
mod moves;
mod passwords;
mod pending_disks;
mod pools;
mod power;
mod preflight;
mod reboot_groups;
mod refusals;
mod shared_disks;
mod site;
mod snapshots;
mod storages;
mod stored_values;
mod support;
mod sweep;
mod telmate;
mod unlike_templates;
mod unplugs;
mod user_data;
mod web;

use hcl::{block, clone, vm};
use slipway_driver::{Project, until};
use slipway_provider_proxmox::Proxmox;

impl site::Site {
    fn project(&self, hcl: &str) -> Project {
        let mut project = Project::new(&self.world).with::<Proxmox>();
        project.write(hcl);
        project.set_env("PROXMOX_VE_ENDPOINT", self.endpoint());
        project.set_env("PROXMOX_VE_API_TOKEN", self.api_token());
        project.set_env("PROXMOX_VE_INSECURE", "true");
        project
    }
}
