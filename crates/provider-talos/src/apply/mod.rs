//! `talos_machine_configuration_apply`.

mod model;
mod plan;
mod text;

use std::time::Duration;

use slipway_membership::{NodeIntent, NodeRole};
use slipway_plugin::{Context, Diagnostic, Model, Partial, Plan, Resource, Result, async_trait};
use slipway_talos::{Reached, TalosAccess, TalosNotice, role_of};
use slipway_talos_config::MachineConfig;

pub(crate) use self::model::Apply;
use self::model::{NO_CONFIG, OnDestroy};
use self::text::ConfigText;
use crate::arguments::{USUAL_TIMEOUT, is_address, require_one};
use crate::notices::{cannot, diagnostic, no_credentials};
use crate::provider::Talos;

const ID: &str = "machine_configuration_apply";

impl Apply {
    fn access(&self, talos: &Talos) -> Option<Result<TalosAccess>> {
        if let Some(authority) = self.applied().and_then(MachineConfig::talos_authority) {
            talos.session.learn(&authority);
        }
        let client = self.client_configuration.as_ref().or(self.client_configuration_wo.as_ref());
        talos.access_or_own(client, &self.node, self.endpoint.as_deref())
    }

    async fn send(mut self, limit: Option<Duration>, talos: &Talos, cx: &Context) -> Result<Self> {
        let input = self.machine_configuration_input.as_ref();
        let input = input.or(self.machine_configuration_input_wo.as_ref());
        let input = input.ok_or_else(|| Diagnostic::invalid("The machine config is null."))?;
        let (config, _) = Self::wanted(input, &self.config_patches)?;
        let mut access = self.access(talos).ok_or_else(no_credentials)??;
        talos.session.allow_install(&mut access, &config, None);
        let node = access.standalone(cx.deadline(limit.unwrap_or(USUAL_TIMEOUT)));
        let may_change_identity = self.allow_identity_change == Some(true);
        let sent = node.apply(&config, self.mode(), may_change_identity).await;
        for warning in sent.map_err(|error| cannot("configure", &self.node, error))? {
            cx.report(Diagnostic::warning(format!("Node {}", self.node), warning));
        }
        self.id = Some(ID.into());
        self.machine_configuration_hash.get_or_insert_with(|| ConfigText::from(config).hash());
        self.resolved_apply_mode.get_or_insert(plan::resolved(self.mode(), false).into());
        Ok(self)
    }

    /// The hash of what the node has: that of the state's own text if they hold the same data.
    async fn live_hash(&self, access: &TalosAccess) -> slipway_api::Result<String> {
        let Reached::Configured(node) = access.route.reach().await? else {
            return Ok(NO_CONFIG.into());
        };
        let text = node.config_text(self.mode().may_stage()).await?;
        let live = MachineConfig::parse(&text).ok().map(|live| live.digest());
        Ok(match &self.machine_configuration {
            Some(known) if self.applied().map(MachineConfig::digest) == live => known.hash(),
            _ => text::hash(&text),
        })
    }
}

#[async_trait]
impl Resource for Apply {
    type Provider = Talos;
    const SCHEMA_VERSION: i64 = 1;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        require_one(config, [Self::CLIENT_CONFIGURATION, Self::CLIENT_CONFIGURATION_WO], cx);
        let inputs = [Self::MACHINE_CONFIGURATION_INPUT, Self::MACHINE_CONFIGURATION_INPUT_WO];
        require_one(config, inputs, cx);
    }

    async fn plan(plan: &mut Plan<Self>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
        plan::refine(plan, talos, cx).await
    }

    fn plan_destroy(&self, _: &Talos, cx: &Context) -> Result<()> {
        if self.on_destroy.as_ref().is_some_and(|it| it.reset) {
            cx.report(diagnostic(TalosNotice::will_be_wiped(&self.node)));
        }
        Ok(())
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let limit = self.timeouts.as_ref().and_then(|it| it.create);
        self.send(limit, talos, cx).await
    }

    async fn read(mut self, talos: &Talos, cx: &Context) -> Result<Option<Self>> {
        // Release 0.9 of the upstream provider has neither.
        let own_hash = self.machine_configuration.as_ref().map(ConfigText::hash);
        self.machine_configuration_hash = self.machine_configuration_hash.or(own_hash);
        self.resolved_apply_mode.get_or_insert(plan::resolved(self.mode(), false).into());

        let Some(access) = self.access(talos).transpose()? else { return Ok(Some(self)) };
        talos.refreshes(&access.cluster);
        match self.live_hash(&access).await {
            Ok(hash) => self.machine_configuration_hash = Some(hash),
            Err(error) => cx.keep_state(format!("Node {}", self.node), "the node", error),
        }
        if self.applied().map(role_of) == Some(NodeRole::ControlPlane) {
            access.cluster.forecast.record(
                &self.node,
                NodeRole::ControlPlane,
                NodeIntent::Exists,
                &[],
            );
        }
        Ok(Some(self))
    }

    async fn update(self, prior: Self, talos: &Talos, cx: &Context) -> Result<Self> {
        let is_as_wanted = self.machine_configuration_hash == prior.machine_configuration_hash
            // A node has the config of an update that failed, and is yet to be seen healthy with it.
            && self.applied().zip(prior.applied()).is_none_or(|(new, old)| new.digest() == old.digest())
            && self.node == prior.node
            && !self.mode().unstages(prior.mode());
        let limit = self.timeouts.as_ref().and_then(|it| it.update);
        if is_as_wanted { Ok(self) } else { self.send(limit, talos, cx).await }
    }

    async fn delete(self, talos: &Talos, cx: &Context) -> Result<()> {
        let access = self.access(talos);
        if let Some(Ok(access)) = &access {
            access.cluster.forecast.no_longer_exists(&self.node);
        }
        let Some(OnDestroy { reset: true, graceful, reboot }) = self.on_destroy else {
            return Ok(());
        };
        let limit = self.timeouts.as_ref().and_then(|it| it.delete);
        let access = access.ok_or_else(no_credentials)??;
        let node = access.standalone(cx.deadline(limit.unwrap_or(USUAL_TIMEOUT)));
        let reset = node.reset(graceful, reboot).await;
        if let Some(warning) = reset.map_err(|error| cannot("reset", &self.node, error))? {
            cx.report(Diagnostic::warning(format!("Node {}", self.node), warning));
        }
        Ok(())
    }

    async fn import(node: &str, _: &Talos, _: &Context) -> Result<Self> {
        is_address(node.into()).map_err(Diagnostic::invalid)?;
        Self::from_fields([Self::ID.encode(&Some(ID.into())), Self::NODE.encode(&node.into())])
    }
}
