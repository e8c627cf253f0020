//! What one call from the CLI works with.

use std::ops::Deref;
use std::time::Duration;

use slipway_openstack_server::Operation;
use slipway_plugin::{Context, Diagnostic};

use super::provider::OpenStack;

pub const LOOKUP_LIMIT: Duration = Duration::from_secs(180);

/// The engine's operation, beside the provider and the call that it serves.
pub(crate) struct Op<'a> {
    operation: Operation<'a>,
    pub cloud: &'a OpenStack,
    pub cx: &'a Context,
}

impl<'a> Deref for Op<'a> {
    type Target = Operation<'a>;

    fn deref(&self) -> &Operation<'a> {
        &self.operation
    }
}

impl<'a> Op<'a> {
    pub fn new(
        cloud: &'a OpenStack,
        region: Option<&str>,
        limit: Duration,
        cx: &'a Context,
    ) -> Self {
        Self { operation: Operation::new(&cloud.connection, region, cx.deadline(limit)), cloud, cx }
    }

    pub fn warn(&self, summary: impl Into<String>, detail: impl Into<String>) {
        self.cx.report(Diagnostic::warning(summary, detail.into()));
    }
}
