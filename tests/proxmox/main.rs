//! The `proxmox` provider through the real CLIs, against the simulator: its main paths, and what
//! the in-process driver lacks. Most of its tests are in `crates/provider-proxmox`.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../../crates/provider-proxmox/tests/in_process/guests.rs"]
mod guests;
#[allow(dead_code)]
#[path = "../../crates/provider-proxmox/tests/in_process/hcl.rs"]
mod hcl;
#[allow(dead_code)]
#[path = "../../crates/provider-proxmox/tests/in_process/judges.rs"]
mod judges;
#[path = "../../crates/provider-proxmox/tests/in_process/life.rs"]
mod life;
#[allow(dead_code)]
#[path = "../../crates/provider-proxmox/tests/in_process/site.rs"]
mod site;
#[allow(dead_code)]
#[path = "../../crates/ssh/tests/ssh/sshd.rs"]
mod sshd;

mod acceptance;
mod arguments;
mod conformance;
mod doctor;
mod ignored_changes;
mod imports;
mod lifecycle;
mod over_ssh;
mod process;
mod proxy;
mod replacement;
mod secrets;
mod sweep;
mod switching;
mod telmate;

use hcl::{block, clone, vm};
use support::{Cli, Project, until};

impl site::Site {
    pub fn project(&self, hcl: &str) -> Project {
        self.project_for(Cli::Tofu, hcl)
    }

    pub fn project_for(&self, cli: Cli, hcl: &str) -> Project {
        let mut project = self.world.project(cli, hcl);
        // These are for the simulator of the lab, not for that of the site.
        project.unset_env("PM_");
        project.unset_env("PROXMOX_VE_SSH_");
        project.set_env("PROXMOX_VE_ENDPOINT", self.endpoint());
        project.set_env("PROXMOX_VE_API_TOKEN", self.api_token());
        project
    }
}
