use slipway_openstack::OpenStackClient;
use uuid::Uuid;

/// One run's way to a project. It logs in when a call needs it.
pub struct Connection {
    pub(crate) client: OpenStackClient,
    /// Tells this run's marks from those that another has left.
    pub(crate) run: Uuid,
}

impl Connection {
    pub(crate) fn new(client: OpenStackClient) -> Self {
        Self { client, run: Uuid::new_v4() }
    }
}
