//! The `scheduler_hints` block.

use slipway_openstack_server::server::SchedulerHints;
use slipway_plugin::Model;

use crate::fields::{Map, NO_LIST, NO_MAP, filled};

#[derive(Model, Clone, Default, PartialEq)]
pub(crate) struct Hints {
    /// The ID of a server group for the server to join. None by default.
    #[tf(default = "")]
    group: String,
    /// The IDs of servers whose hosts the server must avoid. None by default.
    #[tf(default = NO_LIST)]
    different_host: Vec<String>,
    /// The IDs of servers whose host the server must share. None by default.
    #[tf(default = NO_LIST)]
    same_host: Vec<String>,
    /// A condition for the scheduler's JSON filter, such as `[">=", "$free_ram_mb", "1024"]`. None
    /// by default.
    #[tf(default = NO_LIST)]
    query: Vec<String>,
    /// The name of the cell to create the server in. Without it, any cell may be used.
    #[tf(default = "")]
    target_cell: String,
    /// The names of cells that the server must avoid. None by default.
    #[tf(default = NO_LIST)]
    different_cell: Vec<String>,
    /// An address range, in CIDR notation, that the host's address must be in. Without it, any host
    /// may be used.
    #[tf(default = "")]
    build_near_host_ip: String,
    /// Other scheduler hints, as keys and values. None by default.
    #[tf(default = NO_MAP)]
    additional_properties: Map,
}

impl Hints {
    pub fn spec(&self) -> SchedulerHints {
        SchedulerHints {
            group: filled(&self.group),
            different_host: self.different_host.clone(),
            same_host: self.same_host.clone(),
            query: self.query.clone(),
            target_cell: filled(&self.target_cell),
            different_cell: self.different_cell.clone(),
            near_host: filled(&self.build_near_host_ip),
            more: self.additional_properties.clone(),
        }
    }
}
