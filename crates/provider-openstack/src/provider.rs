//! What all types of one provider block share.

use std::sync::OnceLock;

use slipway_api::Error;
use slipway_openstack_server::Connection;
use tokio::sync::Mutex;

pub struct OpenStack {
    pub(crate) connection: Connection,
    /// Why a refresh found the cloud out of reach. The others then do not wait for it too.
    pub(crate) outage: OnceLock<Error>,
    /// Held while a server group is made.
    pub(crate) new_server_group: Mutex<()>,
}

impl OpenStack {
    pub(crate) fn new(connection: Connection) -> Self {
        Self { connection, outage: OnceLock::new(), new_server_group: Mutex::default() }
    }
}
