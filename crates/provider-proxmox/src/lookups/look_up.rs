use std::time::Duration;

use slipway_plugin::{Context, Result};

use crate::explain::Explain;

/// A data source's read, with retries.
pub(super) async fn look_up<T, F: Future<Output = slipway_api::Result<T>>>(
    what: &str,
    cx: &Context,
    call: impl Fn() -> F,
) -> Result<T> {
    let deadline = cx.deadline(Duration::from_secs(60));
    slipway_proxmox::retry(&deadline, what).run(call).await.explain(format!("Cannot read {what}"))
}
