//! `talos_machine_configuration_apply`.

mod drift;
mod marks;
mod membership;
mod model;
mod plan;
mod rivals;
mod text;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use slipway_membership::{Consent, JobOutcome, NodeProposal};
use slipway_node_resource::{self as node_resource, Removal, SNAPSHOT_DIRECTORY, Verb, conclude};
use slipway_plugin::{Context, Diagnostic, Model, Partial, Plan, Resource, Result, async_trait};
use slipway_talos::{ApplyMode, StandaloneReset, TalosAccess, TalosNotice, role_of};
use slipway_talos_config::MachineConfig;

use self::drift::{Live, note_idle_update, note_sending};
use self::membership::{NODE_NAME, Place, is_deferred, set_deferred};
pub(crate) use self::model::Apply;
use self::model::{NO_CONFIG, OnDestroy};
pub(crate) use self::rivals::Rivals;
use self::text::ConfigText;
use crate::arguments::{USUAL_TIMEOUT, is_address, require_one};
use crate::notices::{diagnostic, keep_state, no_credentials};
use crate::patch_files::remember_files;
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

    /// There is a `prior` in an update.
    async fn send(
        mut self,
        prior: Option<&Self>,
        limit: Option<Duration>,
        talos: &Talos,
        cx: &Context,
    ) -> Result<Self> {
        let input = self.machine_configuration_input.as_ref();
        let input = input.or(self.machine_configuration_input_wo.as_ref());
        let input = input.ok_or_else(|| {
            Diagnostic::invalid(
                "The machine config is null. Set `machine_configuration_input` or \
                 `machine_configuration_input_wo`.",
            )
        })?;
        let (config, _) = Self::wanted(input, &self.config_patches)?;
        let mut access = self.access(talos).ok_or_else(|| no_credentials(&self.label(cx)))??;
        talos.session.allow_install(&mut access, &config, None);
        let place = Place { role: role_of(&config), ..self.place(cx) };
        place.remember(cx);

        let (node, record) = (place.node(&access), self.record(place.role)?);
        let deadline = cx.deadline(limit.unwrap_or(USUAL_TIMEOUT));
        let may_change_identity = self.allow_identity_change == Some(true);
        if self.resolved_apply_mode.is_none() {
            let needs_reboot = self.mode() == ApplyMode::StagedIfNeedingReboot
                && needs_reboot(&access, &config).await;
            self.resolved_apply_mode = Some(plan::resolved(self.mode(), needs_reboot).into());
        }
        let rollback = note_sending(&config, prior, cx);
        let job = node.configure(&config, self.mode(), may_change_identity, rollback, &deadline);
        let cluster = &access.cluster;
        let outcome: Option<JobOutcome> = match prior {
            None => {
                let work = async { Ok(job.await) };
                Some(node_resource::create(cluster, &record, &deadline, work, cx).await?)
            }
            Some(prior) => {
                let (prior, work) = (prior.record(place.role)?, async { Ok(Some(job.await)) });
                node_resource::update(cluster, [&prior, &record], &Consent::default(), work).await?
            }
        };
        set_deferred(outcome.as_ref().is_some_and(|it| it.deferred), cx);
        if let Some(name) = outcome.as_ref().and_then(|it| it.name.as_ref()) {
            cx.remember(NODE_NAME, name);
        }
        outcome.map(|it| conclude(&it, Verb::Configure, &self.label(cx), cx)).transpose()?;
        if prior.is_some() && !self.mode().may_stage() {
            self.note_health(&access, cx).await;
        }
        self.id = Some(ID.into());
        let text = self.machine_configuration.clone().unwrap_or_else(|| config.into());
        self.machine_configuration_hash.get_or_insert_with(|| text.hash());
        Ok(self)
    }

    async fn refresh(&mut self, access: &TalosAccess, cx: &Context) -> slipway_api::Result<()> {
        let live = Live::of(access, self.mode()).await?;
        let heeds_drift = self.ignore_drift != Some(true);
        self.machine_configuration_hash = match &live {
            Live::Maintenance if heeds_drift => Some(NO_CONFIG.into()),
            Live::Maintenance => self.machine_configuration_hash.take(),
            Live::Configured(live) => {
                if let Ok(found @ [_, ..]) = live.connection.control_planes().await.as_deref() {
                    let control_planes = found.iter().map(ToString::to_string).collect();
                    Place { role: role_of(&live.config), control_planes }.remember(cx);
                }
                self.take_note(live, access, cx).await;
                let recorded = self.machine_configuration_hash.take().filter(|it| it != NO_CONFIG);
                let own = self.machine_configuration.as_ref().map(ConfigText::hash);
                own.or(recorded).or_else(|| Some(live.hash.clone()))
            }
        };
        let has_drifted =
            heeds_drift && self.applied().is_some_and(|own| self.has_drifted(&live, own, cx));
        let input = self.machine_configuration_input.take();
        self.machine_configuration_input = input.map(|input| input.marked(has_drifted));
        Ok(())
    }
}

/// A machine that has no config yet, or does not answer, is taken to need none.
async fn needs_reboot(access: &TalosAccess, config: &MachineConfig) -> bool {
    let asked =
        async { access.route.configured().await?.would_reboot(config, ApplyMode::Auto).await };
    asked.await.unwrap_or(false)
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

    fn opened(&self, talos: &Talos) {
        let role = self.place(&Context::default()).role;
        if let (Some(Ok(access)), Ok(record)) = (self.access(talos), self.record(role)) {
            access.cluster.meet(&record);
        }
    }

    async fn plan(plan: &mut Plan<Self>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
        let role = plan::refine(plan, talos, cx).await?;
        match talos {
            Some(talos) => membership::plan(plan, role, talos, cx).await,
            None => Ok(()),
        }
    }

    async fn plan_destroy(&self, talos: &Talos, cx: &Context) -> Result<()> {
        if !self.resets() {
            return Ok(());
        }
        cx.report(diagnostic(TalosNotice::will_be_wiped(&self.label(cx))));
        let Some(access) = self.access(talos).transpose()? else { return Ok(()) };
        let place = self.place(cx);
        let (proposal, node) =
            (NodeProposal::Destroy { prior: &self.record(place.role)? }, place.node(&access));
        node_resource::plan(&access.cluster, proposal, node.survey(), cx).await
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let limit = self.timeouts.as_ref().and_then(|it| it.create);
        self.send(None, limit, talos, cx).await
    }

    async fn read(mut self, talos: &Talos, cx: &Context) -> Result<Option<Self>> {
        remember_files(&self.config_patches, self.machine_configuration.is_some(), cx);
        // Release 0.9 of the upstream provider has neither.
        let own_hash = self.machine_configuration.as_ref().map(ConfigText::hash);
        self.machine_configuration_hash = self.machine_configuration_hash.or(own_hash);
        self.resolved_apply_mode.get_or_insert(plan::resolved(self.mode(), false).into());

        let Some(access) = self.access(talos).transpose()? else { return Ok(Some(self)) };
        talos.has_refreshed.store(true, Relaxed);
        if let Err(error) = self.refresh(&access, cx).await {
            keep_state(&self.label(cx), &error, cx);
        }
        if is_deferred(cx) {
            set_deferred(!self.is_healthy(&access, cx).await, cx);
        }
        Ok(Some(self))
    }

    async fn update(self, prior: Self, talos: &Talos, cx: &Context) -> Result<Self> {
        let hash = &self.machine_configuration_hash;
        let is_same_config = match self.applied().zip(prior.applied()) {
            Some((new, old)) => hash.is_some() && new.digest() == old.digest(),
            None => hash.is_some() && *hash == prior.machine_configuration_hash,
        };
        let is_as_wanted =
            is_same_config && self.node == prior.node && !self.mode().unstages(prior.mode());
        let limit = self.timeouts.as_ref().and_then(|it| it.update);
        if is_as_wanted {
            note_idle_update(cx);
            return Ok(self);
        }
        self.send(Some(&prior), limit, talos, cx).await
    }

    async fn delete(self, talos: &Talos, cx: &Context) -> Result<()> {
        let Some(OnDestroy { reset: true, graceful, reboot }) = self.on_destroy else {
            return Ok(());
        };
        let access = self.access(talos).ok_or_else(|| no_credentials(&self.label(cx)))??;
        let mut place = self.place(cx);
        // A tainted resource has no private state, and a write-only config is not stored.
        if let Ok(node) = access.route.configured().await {
            place.role = node.role().await.unwrap_or(place.role);
        }
        let directory = self.snapshot_directory.as_deref().unwrap_or(SNAPSHOT_DIRECTORY);
        let Removal { plan, is_forced, snapshot_folder } =
            Removal::new(!graceful, directory, &[&self.node], cx);
        let reset = StandaloneReset {
            plan,
            is_forced,
            waits_for_pods: graceful,
            reboots: reboot,
            snapshot_folder,
            saves_keys: self.applied().is_some(),
            config: self.applied().cloned(),
        };
        let limit = self.timeouts.as_ref().and_then(|it| it.delete);
        let (deadline, node) = (cx.deadline(limit.unwrap_or(USUAL_TIMEOUT)), place.node(&access));
        let (record, work) =
            (self.record(place.role)?, async { Ok(Some(node.reset(reset, &deadline).await)) });
        let label = self.label(cx);
        node_resource::remove(&access.cluster, &record, &label, &deadline, work, cx).await
    }

    async fn import(node: &str, _: &Talos, _: &Context) -> Result<Self> {
        is_address(node.into()).map_err(Diagnostic::invalid)?;
        Self::from_fields([Self::ID.encode(&Some(ID.into())), Self::NODE.encode(&node.into())])
    }
}
