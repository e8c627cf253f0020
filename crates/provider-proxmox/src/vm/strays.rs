//! VMs that an apply made and never got into the state, because it was killed.
//!
//! A namesake may as well be another project's, or the VM that a new one is about to replace. So it
//! is named in a warning, and never adopted.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox::Guest;
use tokio::sync::OnceCell;

use super::Vm;
use super::machine::is_mark;
use crate::Proxmox;

const LOOK_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Strays {
    /// Every VM of the cluster, as of the first plan of a new one.
    candidates: OnceCell<Vec<Candidate>>,
    /// Those that are in the state, or that a warning has named.
    ruled_out: Mutex<BTreeSet<u32>>,
}

struct Candidate {
    id: u32,
    node: String,
    /// `None` for a VM that is still being made, and does not bear its own name yet.
    name: Option<String>,
}

impl Strays {
    /// Returns whether that is news.
    pub fn rule_out(&self, id: u32) -> bool {
        self.ruled_out.lock().expect("no holder panics").insert(id)
    }
}

/// The listing knows no name for ten seconds, and makes one up for a VM that has none.
async fn identify(guest: &Guest, proxmox: &Proxmox, cx: &Context) -> Option<Candidate> {
    let name = match guest.name.clone().filter(|name| !name.starts_with("VM ")) {
        Some(name) => Some(name),
        None => {
            let qemu = proxmox.client.qemu(&guest.node, guest.vmid);
            let seen =
                cx.deadline(LOOK_LIMIT).race("a new VM", qemu.snapshot()).await.ok()?.ok()?;
            let is_unfinished = matches!(seen.lock.as_deref(), Some("create" | "clone"));
            seen.config.get("name").or((!is_unfinished).then_some("")).map(String::from)
        }
    };
    Some(Candidate {
        id: guest.vmid,
        node: guest.node.clone(),
        name: name.filter(|name| !is_mark(name)),
    })
}

/// Names the VMs that may be earlier tries at `wanted`, which is about to be created.
pub async fn warn(wanted: &Vm, proxmox: &Proxmox, cx: &Context) {
    // With an ID of its own, a second VM is refused by the server.
    if wanted.vm_id.is_some() {
        return;
    }
    let look = || async {
        let listing = proxmox.listing.get(&proxmox.client, false).await.unwrap_or_default();
        let vms = listing.guests.iter().filter(|guest| guest.is_vm());
        Vec::from_iter(
            join_all(vms.map(|guest| identify(guest, proxmox, cx))).await.into_iter().flatten(),
        )
    };
    for Candidate { id, node, name } in proxmox.strays.candidates.get_or_init(look).await {
        let sign = match (name, &wanted.name) {
            (None, _) => "was never finished, or is being made right now",
            (Some(name), Some(own)) if name == own && *node == wanted.node_name => {
                "has the same name"
            }
            (Some(name), None) if wanted.clone.is_some() && name.starts_with("Copy-of-VM-") => {
                "is a clone without a name of its own"
            }
            _ => continue,
        };
        if proxmox.strays.rule_out(*id) {
            let detail = format!(
                "VM {id} on {node} {sign}. If an apply that was killed made it, import it as \
                 `{node}/{id}` or delete it: otherwise this apply makes a second one."
            );
            cx.report(Diagnostic::warning(format!("{} may exist already", wanted.label()), detail));
        }
    }
}
