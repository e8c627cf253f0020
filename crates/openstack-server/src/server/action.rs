//! Acting on a server, and saying why that failed.

use serde_json::Value as Json;
use slipway_api::{Error, Result};
use slipway_openstack::Request;

use super::observed::Server;
use super::read::{OF, at_rest, get};
use crate::operation::Operation;

pub fn request(id: &str, action: Json) -> Request {
    OF.one(id).join("action").post(action)
}

/// Runs an action on a server that is at rest, and returns it when it is at rest again.
pub async fn run(server: &Server, action: Json, op: &Operation<'_>) -> Result<Server> {
    let has_begun = || async {
        let now = get(&server.id, op).await?;
        Ok(now.is_busy()
            || now.status != server.status
            || now.flavor_id != server.flavor_id
            || now.image_id != server.image_id)
    };
    op.act(request(&server.id, action), has_begun).await?;
    at_rest(&server.id, op).await
}

/// Adds Nova's own account, and the request that an operator can find in the logs.
pub async fn failure(what: &str, server: &Server, op: &Operation<'_>) -> Error {
    let actions = op.call(OF.one(&server.id).join("os-instance-actions")).await.unwrap_or_default();
    let request = actions.each("instanceActions", "request_id").into_iter().next();
    let request = request.map(|id| format!(" (request {id})")).unwrap_or_default();
    let fault = server.fault.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    Error::refused(format!("{what}. The server's status is {}{request}{fault}", server.activity()))
}
