//! VMs that an apply made and never got into the state, because it was killed.
//!
//! A namesake may as well be another project's, or the VM that a new one is about to replace. So it
//! is named in a warning, and never adopted.

use std::time::Duration;

use futures_util::future::join_all;
use slipway_proxmox::Guest;

use super::marks::is_mark;
use crate::caller::{VmCaller, VmWarning};
use crate::cluster::{Candidate, CandidateName, ProxmoxCluster};
use crate::model::{Naming, VmSpec};

const LOOK_LIMIT: Duration = Duration::from_secs(5);

impl ProxmoxCluster {
    /// Names the VMs that may be earlier tries at `spec`, which is about to be created.
    pub async fn warn_of_abandoned(&self, spec: &VmSpec, caller: &dyn VmCaller) {
        // With an ID of its own, a second VM is refused by the server.
        if spec.id.is_some() {
            return;
        }
        let look = || async {
            let listing = self.listing(false).await.unwrap_or_default();
            let vms = listing.guests.iter().filter(|guest| guest.is_vm());
            let identified = join_all(vms.map(|guest| self.identify(guest, caller))).await;
            Vec::from_iter(identified.into_iter().flatten())
        };
        for Candidate { id, node, name } in self.known_vms.candidates.get_or_init(look).await {
            let is_near = *node == spec.node;
            let sign = match (name, &spec.name) {
                (CandidateName::Unfinished, _) => "was never finished, or is being made right now",
                (CandidateName::Nameless, Naming::Nameless) if is_near => "has the same name",
                (CandidateName::Named(name), Naming::Named(own)) if is_near && name == own => {
                    "has the same name"
                }
                (CandidateName::Named(name), Naming::Inherited)
                    if spec.source.is_some() && name.starts_with("Copy-of-VM-") =>
                {
                    "is a clone without a name of its own"
                }
                _ => continue,
            };
            if self.known_vms.account_for(*id) {
                let (label, id, node) = (spec.label(), *id, node.clone());
                caller.warn(VmWarning::MayExist { label, id, node, sign });
            }
        }
    }

    /// The listing knows no name for ten seconds, and makes one up for a VM that has none.
    async fn identify(&self, guest: &Guest, caller: &dyn VmCaller) -> Option<Candidate> {
        let (name, is_unfinished) = match guest.name.clone().filter(|name| !name.starts_with("VM "))
        {
            Some(name) => (Some(name), false),
            None => {
                let qemu = self.client.qemu(&guest.node, guest.vmid);
                let seen = caller
                    .deadline(LOOK_LIMIT)
                    .race("a new VM", qemu.snapshot())
                    .await
                    .ok()?
                    .ok()?;
                let is_unfinished = matches!(seen.lock.as_deref(), Some("create" | "clone"));
                (seen.config.get("name").map(String::from), is_unfinished)
            }
        };
        let name = match name {
            Some(name) if is_mark(&name) => CandidateName::Unfinished,
            Some(name) => CandidateName::Named(name),
            None if is_unfinished => CandidateName::Unfinished,
            None => CandidateName::Nameless,
        };
        Some(Candidate { id: guest.vmid, node: guest.node.clone(), name })
    }
}
