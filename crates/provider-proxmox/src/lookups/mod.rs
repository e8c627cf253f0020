//! Data sources.

mod cluster;
mod datastores;
mod vms;

use std::time::Duration;

pub use cluster::{Node, Nodes, Version};
pub use datastores::Datastores;
use slipway_plugin::{Context, Result};
pub use vms::{OneVm, Vms};

use super::explain::Explain;

async fn look_up<T, F: Future<Output = slipway_api::Result<T>>>(
    what: &str,
    cx: &Context,
    call: impl Fn() -> F,
) -> Result<T> {
    let deadline = cx.deadline(Duration::from_secs(60));
    slipway_proxmox::retry(&deadline, what).run(call).await.explain(format!("Cannot read {what}"))
}
