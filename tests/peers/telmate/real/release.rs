//! What HCL a release takes, as its schema tells.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::schemas::only_provider;
use crate::support::upstream::{Side, Switching, TELMATE};
use crate::support::{Cli, World};

pub struct Release {
    pub binary: PathBuf,
    pub schema: Value,
}

impl Release {
    pub fn of(binary: &Path) -> Self {
        let (world, hcl) = (World::start(), "provider \"proxmox\" {}");
        let project = world.empty_project(Cli::Terraform);
        let project = Switching::new(project, TELMATE, binary, Side::Upstream, hcl);
        let printed = project.run(&["providers", "schema", "-json"]).ok().stdout;
        let schema = only_provider(serde_json::from_str(&printed).unwrap());
        Self { binary: binary.into(), schema }
    }

    /// An argument or block of the VM, or of its block `parent`. It is null if there is none.
    pub fn declaration(&self, parent: Option<&str>, name: &str) -> &Value {
        let vm = &self.schema["resource_schemas"]["proxmox_vm_qemu"]["block"];
        let block = parent.map_or(vm, |parent| &vm["block_types"][parent]["block"]);
        block["attributes"].get(name).unwrap_or(&block["block_types"][name])
    }

    /// From 2.9.13 on, `backup` is a boolean, and `boot`, `scsihw` and `qemu_os` have other defaults.
    pub fn is_late(&self) -> bool {
        self.declaration(Some("disk"), "backup")["type"] == "bool"
    }
}
