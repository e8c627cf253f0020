//! Changing a server in place.

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use slipway_api::{Error, Result};

use super::observed::Server;
use super::read::{OF, at_rest, get};
use super::resize::{Resize, ResizeConfirmation};
use super::status::{ServerPower, ServerStatus};
use super::{action, groups, power};
use crate::entries::{self, Entries};
use crate::operation::Operation;

/// What can change while the server keeps its disk. `None` leaves a property alone.
#[derive(Clone, Default)]
pub struct ServerProperties {
    pub name: String,
    pub flavor_id: String,
    pub power: Option<ServerPower>,
    /// The entries that are ours.
    pub metadata: Entries,
    /// The tags that are ours.
    pub tags: Vec<String>,
    /// By name or ID.
    pub security_groups: Option<Vec<String>>,
    pub admin_password: Option<SecretString>,
}

impl ServerProperties {
    fn password(&self) -> Option<&str> {
        self.admin_password.as_ref().map(ExposeSecret::expose_secret)
    }
}

/// Changes what differs between `prior` and `wanted`. `server` must have just been read.
pub async fn change(
    mut server: Server,
    prior: &ServerProperties,
    wanted: &ServerProperties,
    confirmation: ResizeConfirmation,
    op: &Operation<'_>,
) -> Result<Server> {
    let id = &server.id.clone();
    let new_power = wanted.power.filter(|_| wanted.power != prior.power);
    if wanted.flavor_id != prior.flavor_id || new_power.is_some() {
        let resize = Resize { flavor_id: &wanted.flavor_id, confirmation };
        server = resize.end(at_rest(id, op).await?, op).await?;
        // Nova resizes, and edits metadata, only for a server that is on a host.
        if !matches!(server.status, ServerStatus::Active | ServerStatus::Shutoff)
            && let Some(power) = wanted.power
        {
            server = power::set(server, power, op).await?;
        }
        server = resize.run(server, op).await?;
    }

    if wanted.name != prior.name {
        op.call(OF.update(id, json!({"name": wanted.name}))).await?;
    }
    entries::set_metadata(OF.one(id), &prior.metadata, &wanted.metadata, op).await?;
    set_tags(&server, &prior.tags, &wanted.tags, op).await?;
    if let Some(wanted) = &wanted.security_groups
        && prior.security_groups.as_ref().is_none_or(|prior| entries::differ(prior, wanted))
    {
        groups::set(&server, wanted, op).await?;
    }
    if let Some(password) = wanted.password().filter(|_| wanted.password() != prior.password()) {
        op.call(action::request(id, json!({"changePassword": {"adminPass": password}}))).await?;
    }
    if let Some(power) = new_power {
        power::set(server, power, op).await?;
    }
    get(id, op).await
}

/// Returns whether it changed anything.
pub(super) async fn set_tags(
    server: &Server,
    prior: &[String],
    wanted: &[String],
    op: &Operation<'_>,
) -> Result<bool> {
    let differs = entries::differ(prior, wanted);
    if differs {
        let tags = json!({"tags": entries::retagged(&server.tags, prior, wanted)});
        op.call(OF.one(&server.id).join("tags").put(tags).needs(26, "`tags`")).await?;
    }
    Ok(differs)
}

/// Wipes the root disk and writes an image to it. The ID, ports and volumes stay.
pub async fn rebuild(id: &str, image_id: &str, op: &Operation<'_>) -> Result<Server> {
    let server = at_rest(id, op).await?;
    // Nova would report success, and leave the volume as it is.
    if server.image_id.is_none() {
        return Err(Error::refused(
            "the server boots from a volume, which a rebuild does not wipe",
        ));
    }
    let server = action::run(&server, json!({"rebuild": {"imageRef": image_id}}), op).await?;
    if server.image_id.as_deref() != Some(image_id) || server.status == ServerStatus::Error {
        let what = "Nova accepted the rebuild but did not carry it out";
        return Err(action::failure(what, &server, op).await);
    }
    Ok(server)
}
