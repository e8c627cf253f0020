//! Which file does what in a server's life.

use slipway_api::Result;
use slipway_plugin::{Context, Intent, Partial, Plan, Set, async_trait};

use super::{Instance, groups, plan};
use crate::managed::Managed;
use crate::operation::Op;

#[async_trait]
impl Managed for Instance {
    const KIND: &'static str = "server";
    const MINUTES: u64 = 30;
    const CHOSEN: &'static [&'static str] = &["network"];

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        plan::check(config, cx);
    }

    fn drop_blanks(intent: &mut Intent<Self>, cx: &Context) {
        let is_emptied = groups::are_emptied(intent, cx);
        intent.take_blank_as_unset();
        if is_emptied {
            intent.put(Self::SECURITY_GROUPS, &Some(Set::default()));
        }
    }

    async fn reinterpret(
        intent: &mut Intent<Self>,
        op: Option<&Op<'_>>,
        cx: &Context,
    ) -> Result<()> {
        plan::reinterpret(intent, op, cx).await
    }

    fn refine(plan: &mut Plan<Self>, prior: &Self, cx: &Context) {
        plan::refine(plan, prior, cx);
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        groups::note_written(op.cx);
        self.boot(op).await
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(self.observe(op).await?.is_some())
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        self.alter(prior, op).await?;
        groups::note_written(op.cx);
        Ok(())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        self.destroy(op).await
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        self.learn(op).await
    }
}
