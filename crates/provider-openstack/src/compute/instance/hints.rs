//! The `scheduler_hints` block.

use slipway_openstack_server::server::SchedulerHints;
use slipway_plugin::Model;

use crate::fields::{Map, NO_LIST, NO_MAP, filled};

#[derive(Model, Clone, Default, PartialEq)]
pub(crate) struct Hints {
    /// A server group.
    #[tf(default = "")]
    group: String,
    /// Servers whose hosts to avoid.
    #[tf(default = NO_LIST)]
    different_host: Vec<String>,
    /// Servers whose host to share.
    #[tf(default = NO_LIST)]
    same_host: Vec<String>,
    /// A condition for the JSON filter.
    #[tf(default = NO_LIST)]
    query: Vec<String>,
    /// A cell.
    #[tf(default = "")]
    target_cell: String,
    /// Cells to avoid.
    #[tf(default = NO_LIST)]
    different_cell: Vec<String>,
    /// A range that the host's address lies in.
    #[tf(default = "")]
    build_near_host_ip: String,
    /// More hints.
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
