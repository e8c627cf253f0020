//! `talos_machine_configuration_apply`.

mod plan;
mod text;

use std::time::Duration;

use slipway_membership::{NodeIntent, NodeRole};
use slipway_plugin::{Context, Diagnostic, Model, Partial, Plan, Resource, Result, async_trait};
use slipway_talos::{ApplyMode, Reached, role_of};
use slipway_talos_config::MachineConfig;

use self::text::ConfigText;
use super::access::{Access, ClientConfiguration, explain, is_address, not_refreshed, require_one};
use super::patches::{self, Patches};
use super::{Talos, preview};
use slipway_node_resource::Timeouts;

const ID: &str = "machine_configuration_apply";
/// The hash of a node that has no config.
const NO_CONFIG: &str = "";

/// Gives a node a machine config, and gives it again after a drift or a rebuild. Running nodes
/// change one at a time, and each must be healthy before the next starts.
#[derive(Model)]
pub struct Apply {
    /// Always `machine_configuration_apply`.
    #[tf(computed)]
    id: Option<String>,
    /// The node.
    #[tf(check = is_address)]
    pub node: String,
    /// Where to dial for it. Defaults to `node`.
    #[tf(optional, computed, check = is_address)]
    pub endpoint: Option<String>,
    /// From `talos_machine_secrets`.
    client_configuration: Option<ClientConfiguration>,
    /// The same, kept out of plan and state.
    #[tf(write_only)]
    client_configuration_wo: Option<ClientConfiguration>,
    /// From `talos_machine_configuration`.
    machine_configuration_input: Option<ConfigText>,
    /// The same, kept out of plan and state.
    #[tf(write_only)]
    machine_configuration_input_wo: Option<ConfigText>,
    /// Strategic merge or JSON6902 patches, applied in order. `@path` reads a file.
    config_patches: Patches,
    /// Whether a change may reboot the node.
    #[tf(default = "auto", one_of = ApplyMode::NAMES)]
    apply_mode: String,
    /// Lets a change replace a CA or an encryption key, as a rotation does.
    allow_identity_change: Option<bool>,
    /// What destroying this resource does to the node. By default, nothing.
    on_destroy: Option<OnDestroy>,
    /// Each defaults to `10m`.
    timeouts: Option<Timeouts>,
    /// The patched config, unless the input is write-only.
    #[tf(computed)]
    machine_configuration: Option<ConfigText>,
    /// The SHA-256 of the node's config. It is empty while the node is in maintenance mode.
    #[tf(computed)]
    machine_configuration_hash: Option<String>,
    /// `apply_mode`, except that `staged_if_needing_reboot` becomes `staged` or `auto`.
    #[tf(computed)]
    resolved_apply_mode: Option<String>,
}

#[derive(Model)]
struct OnDestroy {
    /// Wipes the node's config and its /var.
    #[tf(default = false)]
    reset: bool,
    /// Drains it and leaves etcd first. etcd's last member is reset without that.
    #[tf(default = true)]
    graceful: bool,
    /// Brings it back in maintenance mode. Otherwise it stays off.
    #[tf(default = false)]
    reboot: bool,
}

pub fn no_credentials() -> Diagnostic {
    Diagnostic::error("No credentials", "Write-only credentials are not at hand for this step.")
        .advise("Give `client_configuration` or `machine_secrets` to the provider too.")
}

impl Apply {
    /// The config that the state holds.
    pub fn applied(&self) -> Option<&MachineConfig> {
        self.machine_configuration.as_ref()?.config().ok()
    }

    fn mode(&self) -> ApplyMode {
        ApplyMode::named(&self.apply_mode)
    }

    /// The patched input, and the patches' warnings.
    fn wanted(input: &ConfigText, patches: &Patches) -> Result<(MachineConfig, Vec<Diagnostic>)> {
        let mut config = input.config()?.clone();
        let warnings = patches::apply(&mut config, patches)?;
        Ok((config, warnings))
    }

    fn access(&self, talos: &Talos) -> Option<Result<Access>> {
        if let Some(authority) = self.applied().and_then(MachineConfig::talos_authority) {
            talos.authorities.learn(&authority);
        }
        let client = self.client_configuration.as_ref().or(self.client_configuration_wo.as_ref());
        talos.access_or_own(client, &self.node, self.endpoint.as_deref())
    }

    async fn send(mut self, limit: Option<Duration>, talos: &Talos, cx: &Context) -> Result<Self> {
        let input = self.machine_configuration_input.as_ref();
        let input = input.or(self.machine_configuration_input_wo.as_ref());
        let input = input.ok_or_else(|| Diagnostic::invalid("The machine config is null."))?;
        let (config, _) = Self::wanted(input, &self.config_patches)?;
        let access =
            self.access(talos).ok_or_else(no_credentials)??.for_install(&config, None, talos);
        let may_change_identity = self.allow_identity_change == Some(true);
        let sent = access.solo(limit, cx).apply(&config, self.mode(), may_change_identity).await;
        for warning in sent.map_err(|error| explain("configure", &self.node, &error))? {
            cx.report(Diagnostic::warning(format!("Node {}", self.node), warning));
        }
        self.id = Some(ID.into());
        self.machine_configuration_hash.get_or_insert_with(|| ConfigText::from(config).hash());
        self.resolved_apply_mode.get_or_insert(plan::resolved(self.mode(), false).into());
        Ok(self)
    }

    /// The hash of what the node has: that of the state's own text if they hold the same data.
    async fn live_hash(&self, access: &Access) -> slipway_talos::Result<String> {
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
            cx.report(preview::will_be_wiped(&self.node));
        }
        Ok(())
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let limit = self.timeouts.as_ref().and_then(|it| it.create);
        self.send(limit, talos, cx).await
    }

    async fn read(mut self, talos: &Talos, cx: &Context) -> Result<Option<Self>> {
        // Release 0.9 of the peer has neither.
        let own_hash = self.machine_configuration.as_ref().map(ConfigText::hash);
        self.machine_configuration_hash = self.machine_configuration_hash.or(own_hash);
        self.resolved_apply_mode.get_or_insert(plan::resolved(self.mode(), false).into());

        let Some(access) = self.access(talos).transpose()? else { return Ok(Some(self)) };
        talos.refreshes(&access.cluster);
        match self.live_hash(&access).await {
            Ok(hash) => self.machine_configuration_hash = Some(hash),
            Err(error) => cx.report(not_refreshed(&self.node, error)),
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
        let reset =
            access.ok_or_else(no_credentials)??.solo(limit, cx).reset(graceful, reboot).await;
        if let Some(warning) = reset.map_err(|error| explain("reset", &self.node, &error))? {
            cx.report(Diagnostic::warning(format!("Node {}", self.node), warning));
        }
        Ok(())
    }

    async fn import(node: &str, _: &Talos, _: &Context) -> Result<Self> {
        is_address(node.into()).map_err(Diagnostic::invalid)?;
        Self::from_fields([Self::ID.encode(&Some(ID.into())), Self::NODE.encode(&node.into())])
    }
}
