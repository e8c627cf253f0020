//! Looking at a server, waiting for it and acting on it.

use serde_json::Value as Json;
use slipway_api::{Error, Result};
use slipway_openstack::Object;

use super::OF;
use crate::operation::Op;

const TASK: &str = "OS-EXT-STS:task_state";

pub fn status(server: &Object) -> String {
    server.text("status").to_lowercase()
}

pub fn is_busy(server: &Object) -> bool {
    !server.text(TASK).is_empty() || status(server) == "build"
}

pub fn is_deleted(server: &Object) -> bool {
    status(server).ends_with("deleted")
}

pub fn is_deleting(server: &Object) -> bool {
    server.text(TASK).ends_with("deleting")
}

pub fn describe(server: &Object) -> String {
    format!("{} {}", server.text("status"), server.text(TASK)).trim().to_owned()
}

/// The server, once Nova has no task for it.
pub async fn at_rest(id: &str, op: &Op<'_>) -> Result<Object> {
    let mut poll = op.poll(format!("Nova to finish with server {id}"));
    loop {
        let server = op.get(OF, id).await?;
        if !is_busy(&server) {
            return Ok(server);
        }
        poll.pause(describe(&server)).await?;
    }
}

/// Runs an action on a server that is at rest, and returns it when it is at rest again.
pub async fn run(server: &Object, action: Json, op: &Op<'_>) -> Result<Object> {
    let has_begun = || async {
        let now = op.get(OF, server.id()).await?;
        Ok(is_busy(&now) || now["status"] != server["status"] || now["flavor"] != server["flavor"])
    };
    op.act(OF.one(server.id()).join("action").post(action), has_begun).await?;
    at_rest(server.id(), op).await
}

/// Adds Nova's own account, and the request that an operator can find in the logs.
pub async fn failure(what: &str, server: &Object, op: &Op<'_>) -> Error {
    let actions =
        op.call(OF.one(server.id()).join("os-instance-actions")).await.unwrap_or_default();
    let request = actions.each("instanceActions", "request_id").into_iter().next();
    let request = request.map(|id| format!(" (request {id})")).unwrap_or_default();
    let fault = server["fault"]["message"].as_str().map(|it| format!(": {it}")).unwrap_or_default();
    Error::refused(format!("{what}. Its status is {}{request}{fault}", describe(server)))
}
