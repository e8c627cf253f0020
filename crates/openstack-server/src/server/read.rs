//! Looking at a server.

use slipway_api::Result;
use slipway_openstack::Collection;

use super::observed::Server;
use super::status::ServerStatus;
use crate::lookup;
use crate::operation::Operation;

pub(super) const OF: Collection = Collection::SERVERS;
/// The microversion from which a server holds a copy of its flavor.
const WITH_FLAVOR_COPY: u32 = 47;

pub async fn get(id: &str, op: &Operation<'_>) -> Result<Server> {
    Ok(Server::read(&op.get(OF, id).await?))
}

/// None if it is gone, even if the cloud still keeps it for a time.
pub async fn find(id: &str, op: &Operation<'_>) -> Result<Option<Server>> {
    let server = op.find(OF, id).await?.as_ref().map(Server::read);
    Ok(server.filter(|it| !matches!(it.status, ServerStatus::Deleted | ServerStatus::SoftDeleted)))
}

/// The server, once Nova has no task for it.
pub(super) async fn at_rest(id: &str, op: &Operation<'_>) -> Result<Server> {
    let mut poll = op.poll(format!("Nova to finish its current task on server {id}"));
    loop {
        let server = get(id, op).await?;
        if !server.is_busy() {
            return Ok(server);
        }
        poll.pause(server.activity()).await?;
    }
}

/// None if the flavor is retired, on a cloud that is too old to keep a copy.
pub async fn flavor_name(server: &Server, op: &Operation<'_>) -> Result<Option<String>> {
    let shown = OF.open(op.call(OF.one(&server.id).prefers(WITH_FLAVOR_COPY)).await?);
    Ok(match shown.child("flavor").text("original_name") {
        "" => {
            let flavor = lookup::offered(Collection::FLAVORS, &server.flavor_id, op).await?;
            flavor.map(|it| it.field("name"))
        }
        name => Some(name.to_owned()),
    })
}
