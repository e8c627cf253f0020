use serde_json::{Value as Json, json};
use slipway_api::{Error, Result};
use slipway_openstack::Object;

use super::create::flavor_named;
use super::read::group_names;
use super::server::{self, status};
use super::{Instance, OF, POWER_STATES};
use crate::fields::{Wire, retagged, text};
use crate::managed::{Placed, is_imported};
use crate::operation::Op;
use crate::shared_map;

fn flavor(server: &Object) -> &str {
    server["flavor"]["id"].as_str().unwrap_or_default()
}

/// The next action on the way from one status to another.
fn power_step(from: &str, to: &str) -> Option<&'static str> {
    Some(match (from, to) {
        _ if from == to => return None,
        // Whether it goes on to leave its host is the cloud's choice.
        ("shelved", "shelved_offloaded") => return None,
        ("active" | "shutoff" | "paused" | "suspended", "shelved_offloaded") => "shelve",
        ("active", "shutoff") => "os-stop",
        ("active", "paused") => "pause",
        ("shutoff", _) => "os-start",
        ("paused", _) => "unpause",
        ("suspended", _) => "resume",
        ("shelved" | "shelved_offloaded", _) => "unshelve",
        _ => return None,
    })
}

impl Instance {
    pub(super) async fn converge(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        let id = prior.id();
        let mut actual = op.get(OF, id).await?;
        if self.flavor_id.is_none() {
            self.flavor_id = Some(flavor_named(text(&self.flavor_name), op).await?);
        }
        if self.flavor_id != prior.flavor_id || self.power_state != prior.power_state {
            actual = self.end_resize(server::at_rest(id, op).await?, op).await?;
            // Nova resizes, and edits metadata, only for a server that is on a host.
            if !["active", "shutoff"].contains(&&*status(&actual)) {
                actual = self.set_power(actual, op).await?;
            }
            actual = self.resize(actual, op).await?;
        }

        if self.name != prior.name {
            op.call(OF.update(id, json!({"name": self.name}))).await?;
        }
        let (set, removed) = shared_map::difference(&self.metadata, &prior.metadata);
        if !set.is_empty() {
            op.call(OF.one(id).join("metadata").post(json!({"metadata": set}))).await?;
        }
        for key in removed {
            op.try_call(OF.one(id).join("metadata").join(key).delete()).await?;
        }
        self.set_tags(prior, &actual, op).await?;
        if self.security_groups.to_json() != prior.security_groups.to_json() {
            self.set_groups(&actual, op).await?;
        }
        if self.admin_pass != prior.admin_pass && !self.admin_pass.is_empty() && !is_imported(op.cx)
        {
            let action = json!({"changePassword": {"adminPass": self.admin_pass}});
            op.call(OF.one(id).join("action").post(action)).await?;
        }
        if self.power_state != prior.power_state {
            self.set_power(actual, op).await?;
        }
        let actual = op.get(OF, id).await?;
        self.absorb(&actual);
        self.absorb_names(&actual, op).await
    }

    /// Confirms a resize to our flavor, maybe an interrupted run's, and takes back any other.
    async fn end_resize(&self, mut actual: Object, op: &Op<'_>) -> Result<Object> {
        if status(&actual) != "verify_resize" {
            return Ok(actual);
        }
        if flavor(&actual) != text(&self.flavor_id) {
            actual = server::run(&actual, json!({"revertResize": null}), op).await?;
        } else if !self.vendor_options.clone().unwrap_or_default().ignore_resize_confirmation {
            // No task shows that a confirmation is under way.
            let is_over = || async { Ok(status(&op.get(OF, self.id()).await?) != "verify_resize") };
            op.act(OF.one(self.id()).join("action").post(json!({"confirmResize": null})), is_over)
                .await?;
        }
        let mut poll = op.poll(format!("the resize of server {} to be confirmed", self.name));
        while status(&actual) == "verify_resize" {
            poll.pause(server::describe(&actual)).await?;
            actual = server::at_rest(self.id(), op).await?;
        }
        Ok(actual)
    }

    async fn resize(&self, actual: Object, op: &Op<'_>) -> Result<Object> {
        let wanted = text(&self.flavor_id);
        if flavor(&actual) == wanted {
            return Ok(actual);
        }
        let actual = server::run(&actual, json!({"resize": {"flavorRef": wanted}}), op).await?;
        if flavor(&actual) != wanted || status(&actual) == "error" {
            let what = "Nova took the resize but did not carry it out, most often for want of a host with room";
            return Err(server::failure(what, &actual, op).await);
        }
        self.end_resize(actual, op).await
    }

    pub(super) async fn set_power(&self, mut actual: Object, op: &Op<'_>) -> Result<Object> {
        if !POWER_STATES.contains(&&*self.power_state) {
            return Ok(actual);
        }
        while let Some(action) = power_step(&status(&actual), &self.power_state) {
            let before = status(&actual);
            actual = server::run(&actual, json!({action: null}), op).await?;
            if status(&actual) == before {
                return Err(
                    server::failure(&format!("`{action}` had no effect"), &actual, op).await
                );
            }
        }
        if !self.power_state.starts_with(&status(&actual)) {
            return Err(server::failure(
                &format!("it cannot be made {}", self.power_state),
                &actual,
                op,
            )
            .await);
        }
        Ok(actual)
    }

    /// Returns whether it changed anything.
    pub(super) async fn set_tags(
        &self,
        prior: &Self,
        actual: &Object,
        op: &Op<'_>,
    ) -> Result<bool> {
        let differs = self.tags.to_json() != prior.tags.to_json();
        if differs {
            let tags = retagged(actual.field("tags"), &prior.tags, &self.tags);
            op.call(OF.one(self.id()).join("tags").put(json!({"tags": tags})).needs(26, "`tags`"))
                .await?;
        }
        Ok(differs)
    }

    /// Returns whether it changed anything. New groups come first, so that no traffic is cut off.
    pub(super) async fn set_groups(&self, actual: &Object, op: &Op<'_>) -> Result<bool> {
        let Some(wanted) = &self.security_groups else { return Ok(false) };
        let (names, held) =
            (group_names(&wanted.0, op).await?, actual.each("security_groups", "name"));
        let added = wanted.0.iter().zip(&names).filter(|(_, name)| !held.contains(name));
        let added = added.map(|(group, name)| ("addSecurityGroup", group, name));
        let removed = held
            .iter()
            .filter(|name| !names.contains(name))
            .map(|name| ("removeSecurityGroup", name, name));
        let mut steps: Vec<_> = added.chain(removed).collect();
        steps.sort();
        steps.dedup();
        for &(action, group, name) in &steps {
            let is_done = || async {
                let now = op.get(OF, self.id()).await?.each("security_groups", "name");
                Ok::<_, Error>(now.contains(name) != held.contains(name))
            };
            let body: Json = json!({action: {"name": group}});
            op.act(OF.one(self.id()).join("action").post(body), is_done).await?;
        }
        Ok(!steps.is_empty())
    }
}
