//! `slipway_cluster` and `slipway_node_pool`, through the real CLIs, against the lab.
//!
//! Starting a cluster is most of the cost, so most tests are stories: named steps on one cluster.
//! The generated histories are in `crates/cluster/tests`.

#[path = "../talos/story.rs"]
mod story;
#[path = "../support/mod.rs"]
mod support;

mod creates;
mod distribution;
mod examples;
mod guards;
mod guides;
mod hosts;
mod imports;
mod infrastructure;
mod interruptions;
mod k3s_examples;
mod k3s_hosts;
mod life;
mod mistakes;
mod runbooks;
mod site;
mod stored;
mod upgrades;
mod workload;
