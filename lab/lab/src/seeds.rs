//! The NoCloud files that a VM's guest finds.

use std::path::Path;

use anyhow::Result;

use crate::hosts::Seed;
use crate::proxmox::GuestSpec;

/// Those of its cloud-init drive, or of an attached ISO labelled `cidata`.
pub(crate) async fn read(vm: &GuestSpec, tools: &Path) -> Result<Seed> {
    let mut seeds = Vec::from_iter(vm.cloud_init.as_ref().map(|files| {
        Seed::default()
            .with("user-data", &files.user_data)
            .with("meta-data", &files.meta_data)
            .with("network-config", &files.network_config)
    }));
    for iso in vm.cdroms.iter().filter_map(|cdrom| cdrom.path.as_ref()) {
        seeds.extend(Seed::from_iso(tools, iso).await?);
    }
    if seeds.len() > 1 {
        tracing::warn!("VM {} has several cidata drives, and a guest reads only one", vm.vmid);
    }
    Ok(seeds.pop().unwrap_or_default())
}
