//! Starting, stopping, pausing and shelving.

use serde_json::json;
use slipway_api::Result;

use super::action;
use super::observed::Server;
use super::status::{ServerPower, ServerStatus};
use crate::operation::Operation;

/// The next action on the way to a power state.
fn step(from: &ServerStatus, to: ServerPower) -> Option<&'static str> {
    use ServerStatus::{Active, Paused, Shelved, ShelvedOffloaded, Shutoff, Suspended};
    Some(match (from, to) {
        _ if from.meets(to) => return None,
        (Active | Shutoff | Paused | Suspended, ServerPower::Shelved) => "shelve",
        (Active, ServerPower::Stopped) => "os-stop",
        (Active, ServerPower::Paused) => "pause",
        (Shutoff, _) => "os-start",
        (Paused, _) => "unpause",
        (Suspended, _) => "resume",
        (Shelved | ShelvedOffloaded, _) => "unshelve",
        _ => return None,
    })
}

pub async fn set(mut server: Server, power: ServerPower, op: &Operation<'_>) -> Result<Server> {
    while let Some(name) = step(&server.status, power) {
        let before = server.status.clone();
        server = action::run(&server, json!({name: null}), op).await?;
        if server.status == before {
            return Err(action::failure(
                &format!("Nova's `{name}` action had no effect"),
                &server,
                op,
            )
            .await);
        }
    }
    if !server.status.meets(power) {
        let what = format!(
            "the server cannot be put in the power state {}",
            power.status().to_string().to_lowercase()
        );
        return Err(action::failure(&what, &server, op).await);
    }
    Ok(server)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_status_has_its_way_to_each_power_state() {
        use ServerPower::{Paused, Running, Shelved, Stopped};
        for (from, steps) in [
            ("ACTIVE", [None, Some("os-stop"), Some("pause"), Some("shelve")]),
            ("SHUTOFF", [Some("os-start"), None, Some("os-start"), Some("shelve")]),
            ("PAUSED", [Some("unpause"), Some("unpause"), None, Some("shelve")]),
            ("SUSPENDED", [Some("resume"), Some("resume"), Some("resume"), Some("shelve")]),
            ("SHELVED", [Some("unshelve"), Some("unshelve"), Some("unshelve"), None]),
            ("SHELVED_OFFLOADED", [Some("unshelve"), Some("unshelve"), Some("unshelve"), None]),
            ("RESCUE", [None; 4]),
        ] {
            let status = ServerStatus::named(from);
            assert_eq!(status.to_string(), from);
            assert_eq!([Running, Stopped, Paused, Shelved].map(|to| step(&status, to)), steps);
        }
    }
}
