//! A call and its caller, and the refusals that handlers share.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tonic::{Code, Status};

use crate::Node;

pub(super) const ADMIN: &str = "os:admin";
pub(super) const OPERATOR: &str = "os:operator";
pub(super) const READER: &str = "os:reader";
pub(super) const ETCD_BACKUP: &str = "os:etcd:backup";

/// The encoded messages of a reply; a unary call has one.
pub(super) type Reply = Result<Vec<Vec<u8>>, Status>;

pub(super) struct Call {
    /// Such as `/machine.MachineService/Version`.
    pub path: String,
    /// The encoded messages; only an upload has more than one.
    pub requests: Vec<Bytes>,
    pub caller: Arc<Caller>,
    /// The first error among the nodes of a call to several, whose own status is OK all the same.
    pub failure: OnceLock<Code>,
}

pub(super) struct Caller {
    pub roles: Vec<String>,
    pub in_maintenance: bool,
}

impl Caller {
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|own| own == role)
    }
}

pub(super) fn not_authorized() -> Status {
    Status::permission_denied("not authorized")
}

pub(super) fn require_control_plane(node: &Node, what: &str) -> Result<(), Status> {
    match node.config().is_control_plane() {
        true => Ok(()),
        false => {
            Err(Status::unimplemented(format!("{what} is only available on control plane nodes")))
        }
    }
}

/// In Go, an error with no gRPC status of its own reaches the client as Unknown.
pub(super) fn unknown(error: impl Into<anyhow::Error>) -> Status {
    Status::unknown(format!("{:#}", error.into()))
}

pub(super) fn not_simulated(what: &str) -> Status {
    Status::unimplemented(format!("the lab does not simulate {what}"))
}
