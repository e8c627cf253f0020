//! The security groups of a server's ports.

use serde_json::json;
use slipway_api::Result;

use super::action;
use super::observed::Server;
use super::read::get;
use crate::lookup::group_names;
use crate::operation::Operation;

/// In this order, so that no traffic is cut off.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Add,
    Remove,
}

/// Returns whether it changed anything.
pub async fn set(server: &Server, wanted: &[String], op: &Operation<'_>) -> Result<bool> {
    let names = group_names(wanted, op).await?;
    let held = server.security_groups.as_deref().unwrap_or_default();
    let added = wanted.iter().zip(&names).filter(|(_, name)| !held.contains(name));
    let added = added.map(|(group, name)| (Step::Add, group, name));
    let removed = held.iter().filter(|name| !names.contains(name));
    let mut steps: Vec<_> = added.chain(removed.map(|name| (Step::Remove, name, name))).collect();
    steps.sort();
    steps.dedup();
    for &(step, group, name) in &steps {
        let is_done = || async {
            let now = get(&server.id, op).await?.security_groups.unwrap_or_default();
            Ok(now.contains(name) == (step == Step::Add))
        };
        let verb = match step {
            Step::Add => "addSecurityGroup",
            Step::Remove => "removeSecurityGroup",
        };
        op.act(action::request(&server.id, json!({verb: {"name": group}})), is_done).await?;
    }
    Ok(!steps.is_empty())
}
