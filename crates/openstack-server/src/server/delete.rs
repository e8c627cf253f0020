//! Deleting a server.

use std::time::Duration;

use serde_json::json;
use slipway_api::{Error, Kind, Result};

use super::observed::Server;
use super::ports::detach_port;
use super::read::{OF, find};
use super::status::ServerStatus;
use super::{action, disks};
use crate::operation::Operation;

/// Nova gives a guest 60 s, unless the image asks for more.
const STOP_LIMIT: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Default)]
pub struct ServerDeletion {
    /// Volumes that must outlive the server, even if they have `delete_on_termination`.
    pub spared_volumes: Vec<String>,
    /// Shut the guest down first. One that does not stop is deleted all the same.
    pub stops_first: bool,
    /// Ports to detach first.
    pub detached_ports: Vec<String>,
    /// Do not let the cloud keep the deleted server for a time.
    pub is_forced: bool,
}

#[derive(Debug)]
pub enum ServerWarning {
    /// One of `spared_volumes` would have been deleted.
    VolumeSpared {
        id: String,
    },
    NotStopped {
        cause: Error,
    },
}

/// Returns once the server is gone. `warnings` hold even if it fails.
pub async fn delete(
    id: &str,
    how: &ServerDeletion,
    warnings: &mut Vec<ServerWarning>,
    op: &Operation<'_>,
) -> Result<()> {
    let Some(server) = find(id, op).await? else { return Ok(()) };
    if !server.is_deleting() {
        prepare(&server, how, warnings, op).await?;
    }
    let request = match how.is_forced {
        true => action::request(id, json!({"forceDelete": null})),
        false => OF.one(id).delete(),
    };
    op.try_call(request).await?;

    let mut poll = op.poll(format!("server {} to be deleted", server.name));
    let mut seen = server.activity();
    loop {
        poll.pause(seen).await?;
        let Some(now) = find(id, op).await? else { return Ok(()) };
        if now.status == ServerStatus::Error && !now.is_busy() && server.status != now.status {
            return Err(action::failure("Nova could not delete the server", &now, op).await);
        }
        seen = now.activity();
    }
}

async fn prepare(
    server: &Server,
    how: &ServerDeletion,
    warnings: &mut Vec<ServerWarning>,
    op: &Operation<'_>,
) -> Result<()> {
    for volume in &server.volumes {
        if volume.delete_on_termination && how.spared_volumes.contains(&volume.id) {
            disks::spare(server, &volume.id, op).await?;
            warnings.push(ServerWarning::VolumeSpared { id: volume.id.clone() });
        }
    }
    if how.stops_first && server.status == ServerStatus::Active {
        match action::run(server, json!({"os-stop": null}), &op.within(STOP_LIMIT)).await {
            Err(error) if error.kind == Kind::Cancelled => return Err(error),
            Err(cause) => warnings.push(ServerWarning::NotStopped { cause }),
            Ok(_) => {}
        }
    }
    for port in &how.detached_ports {
        detach_port(&server.id, port, op).await?;
    }
    Ok(())
}
