//! The `security_groups` argument.

use slipway_api::Result;
use slipway_openstack_server::lookup::group_names;
use slipway_plugin::{Context, Intent, Set};

use super::Instance;
use super::networks::Interface;
use crate::fields::Wire;
use crate::operation::Op;

/// Whether the last apply named any group.
const NAMED_GROUPS: &str = "named_groups";

pub fn note_written(cx: &Context) {
    let written = cx.written(Instance::SECURITY_GROUPS).flatten();
    cx.remember(NAMED_GROUPS, &written.is_some_and(|it| !it.0.is_empty()));
}

/// Whether an empty list takes away the groups that were named before. It never does on a server
/// that is given a port, whose groups are that port's business.
pub fn are_emptied(intent: &Intent<Instance>, cx: &Context) -> bool {
    let config = intent.config();
    (cx.is_upstream_state() || cx.recall(NAMED_GROUPS) == Some(true))
        && intent.prior().is_some()
        && config.value(Instance::SECURITY_GROUPS).is_some_and(|it| it.0.is_empty())
        && !config.nested(Instance::NETWORK).iter().any(|it| it.is_set(Interface::PORT))
}

/// A group's name and its ID are the same group.
pub async fn keep_same(intent: &mut Intent<Instance>, prior: &Instance, op: &Op<'_>) -> Result<()> {
    let held = prior.security_groups.clone().unwrap_or_default();
    let written = intent
        .config()
        .value(Instance::SECURITY_GROUPS)
        .filter(|it| !it.0.is_empty() && it.to_json() != held.to_json());
    if let Some(written) = written
        && Set(group_names(&written.0, op).await?).to_json()
            == Set(group_names(&held.0, op).await?).to_json()
    {
        intent.keep(Instance::SECURITY_GROUPS);
    }
    Ok(())
}
