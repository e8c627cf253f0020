//! Who is in a reboot group, and who of them is down, as Proxmox knows it.

use std::fmt;

use futures_util::future::join_all;
use slipway_api::{Error, Result};
use slipway_proxmox::{Guest, Params};
use slipway_wait::Deadline;

use crate::config::{GroupTag, merge_tags, split_group_tags};
use crate::machine::Machine;
use crate::model::{VmSpec, vm_label};

/// A VM that keeps the rest of a group from restarting.
pub(super) struct DownVm {
    pub id: u32,
    label: String,
    /// `None` for a VM that may be a member, and has no tag yet.
    tag: Option<GroupTag>,
    /// Why it does not answer. `None` if it is stopped.
    silence: Option<Error>,
}

impl DownVm {
    pub fn is_stopped(&self) -> bool {
        self.silence.is_none()
    }

    pub fn refusal(&self, group: &str) -> Error {
        let advice = match &self.tag {
            Some(tag) => format!(
                "Start or repair that VM, and apply again. A member is ignored once it is \
                 destroyed or has `started = false`. If that VM is only a copy of a member, \
                 remove its tag {tag}"
            ),
            None => "That VM may be a member that has no tag yet. This apply tags the members, \
                 so apply again"
                .into(),
        };
        Error::refused(format!(
            "the VM was not restarted, because it is in reboot group {group:?} and {self}. \
             {advice}"
        ))
    }
}

impl fmt::Display for DownVm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.silence {
            Some(cause) => write!(f, "{} does not answer: {cause}", self.label),
            None => write!(f, "{} is stopped", self.label),
        }
    }
}

impl Machine<'_> {
    /// Gives the VM the tag of its group, and takes any other group's away.
    pub async fn write_group_tag(&mut self, spec: &VmSpec, deadline: &Deadline) -> Result<()> {
        let config = self.seen(deadline).await?.config;
        let current = config.get("tags").unwrap_or_default();
        self.is_new_to_group = (spec.restart.group.as_ref())
            .is_some_and(|group| GroupTag::find(group, current).is_none());
        let tags = merge_tags(&config, &split_group_tags(current).0, spec.group_tag().as_ref());
        let change = match tags.as_str() {
            tags if tags == current => return Ok(()),
            "" => Params::new().with("delete", "tags"),
            tags => Params::new().with("tags", tags),
        };
        let written = self.set(change, deadline).await;
        written.map_err(|error| error.context("cannot tag the VM with its reboot group"))
    }

    pub(super) async fn first_down_in(
        &self,
        group: &str,
        deadline: &Deadline,
    ) -> Result<Option<DownVm>> {
        let list = || self.cluster.listing(true);
        let listing =
            self.retry(deadline, "list the members of its reboot group").run(list).await?;
        // A VM that this run made serves nobody yet, and its port may open only after this restart.
        let others = listing.guests.iter().filter(|guest| {
            guest.is_vm()
                && !guest.template
                && guest.vmid != self.qemu.id
                && !self.cluster.activity.has_created(guest.vmid)
        });
        let down = join_all(others.map(|guest| self.look_at(guest, group))).await;
        Ok(down.into_iter().flatten().min_by_key(|down| (down.tag.is_none(), down.id)))
    }

    async fn look_at(&self, guest: &Guest, group: &str) -> Option<DownVm> {
        let tag = GroupTag::find(group, &guest.tags);
        // The apply that tags this VM tags the others too, in an order that we cannot know.
        let may_await_its_tag = self.is_new_to_group && split_group_tags(&guest.tags).1.is_empty();
        if tag.is_none() && (!may_await_its_tag || guest.is_running() == Some(true)) {
            return None;
        }
        let other = Machine::at(self.cluster, self.caller, &guest.node, guest.vmid);
        let is_up = async {
            if !other.qemu.is_running().await? {
                return Ok(false);
            }
            if let Some(tag) = &tag {
                other.answers(tag.ready_port, &other.qemu.snapshot().await?.live).await?;
            }
            Result::Ok(true)
        };
        let silence = match is_up.await {
            Ok(true) => return None,
            Ok(false) => None,
            Err(error) => Some(error),
        };
        let label = vm_label(Some(guest.vmid), guest.name.as_deref());
        Some(DownVm { id: guest.vmid, label, tag, silence })
    }
}
