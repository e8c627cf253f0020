//! Giving a server another flavor.

use serde_json::json;
use slipway_api::Result;

use super::action;
use super::observed::Server;
use super::read::{at_rest, get};
use super::status::ServerStatus;
use crate::operation::Operation;

/// Who confirms a resize.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResizeConfirmation {
    ByUs,
    ByTheCloud,
}

pub struct Resize<'a> {
    pub flavor_id: &'a str,
    pub confirmation: ResizeConfirmation,
}

impl Resize<'_> {
    /// Confirms a resize to our flavor, maybe an interrupted run's, and takes back any other.
    pub async fn end(&self, mut server: Server, op: &Operation<'_>) -> Result<Server> {
        let awaits_verdict = |server: &Server| server.status == ServerStatus::VerifyResize;
        if !awaits_verdict(&server) {
            return Ok(server);
        }
        if server.flavor_id != self.flavor_id {
            server = action::run(&server, json!({"revertResize": null}), op).await?;
        } else if self.confirmation == ResizeConfirmation::ByUs {
            // No task shows that a confirmation is under way.
            let is_over = || async { Ok(!awaits_verdict(&get(&server.id, op).await?)) };
            op.act(action::request(&server.id, json!({"confirmResize": null})), is_over).await?;
        }
        let mut poll = op.poll(format!("the resize of server {} to be confirmed", server.name));
        while awaits_verdict(&server) {
            poll.pause(server.activity()).await?;
            server = at_rest(&server.id, op).await?;
        }
        Ok(server)
    }

    pub async fn run(&self, server: Server, op: &Operation<'_>) -> Result<Server> {
        if server.flavor_id == self.flavor_id {
            return Ok(server);
        }
        let resize = json!({"resize": {"flavorRef": self.flavor_id}});
        let server = action::run(&server, resize, op).await?;
        if server.flavor_id != self.flavor_id || server.status == ServerStatus::Error {
            let what = "Nova accepted the resize but did not carry it out. The usual cause is \
                        that no host has room for the new flavor";
            return Err(action::failure(what, &server, op).await);
        }
        self.end(server, op).await
    }
}
