//! The plan of a `talos_machine_configuration_apply`.

use std::sync::atomic::Ordering::Relaxed;

use secrecy::ExposeSecret;
use slipway_membership::NodeRole;
use slipway_plugin::{Context, Diagnostic, Plan, Result};
use slipway_talos::{
    ApplyMode, ConfigPreview, TalosAccess, TalosNotice, check_identity, config_warning, role_of,
};
use slipway_talos_config::{Downgrade, MachineConfig};

use super::drift::{Live, is_unproven, predates_capping};
use super::marks::marks_warning;
use super::membership::is_deferred;
use super::model::{Apply, NO_CONFIG};
use super::text::{self, ConfigText};
use crate::arguments::{check_known_patches, plan_endpoint};
use crate::notices::{diagnostic, report};
use crate::patch_files::{forget_files, warn_of_edits};
use crate::provider::Talos;

/// The plan of a resource that exists, once all that its config is made of is known.
struct Change<'a> {
    plan: &'a Plan<Apply>,
    prior: &'a Apply,
    input: &'a ConfigText,
    wanted: &'a MachineConfig,
    /// Of the text of `wanted`.
    hash: String,
    /// Whether an argument that the text is made of changes.
    is_edited: bool,
    mode: ApplyMode,
}

/// `None` is left to the apply.
struct Outputs {
    hash: Option<String>,
    resolved_mode: Option<String>,
}

pub fn resolved(mode: ApplyMode, needs_reboot: bool) -> &'static str {
    match (mode, needs_reboot) {
        (ApplyMode::StagedIfNeedingReboot, true) => ApplyMode::Staged.name(),
        (ApplyMode::StagedIfNeedingReboot, false) => ApplyMode::Auto.name(),
        _ => mode.name(),
    }
}

/// Returns the role in the planned config, if that is known.
pub async fn refine(
    plan: &mut Plan<Apply>,
    talos: Option<&Talos>,
    cx: &Context,
) -> Result<Option<NodeRole>> {
    plan_endpoint(plan, Apply::ENDPOINT, Apply::NODE);
    let config = plan.config();
    let inputs = [Apply::MACHINE_CONFIGURATION_INPUT_WO, Apply::MACHINE_CONFIGURATION_INPUT];
    if plan.prior().is_some() && !inputs.into_iter().any(|input| config.is_set(input)) {
        // `ignore_changes = all` hides a write-only input.
        return Ok(None);
    }
    if let Some(prior) = plan.prior() {
        warn_of_edits(&prior.label(cx), &prior.config_patches, cx);
    }
    if config.is_set(Apply::MACHINE_CONFIGURATION_INPUT_WO) {
        forget_files(cx);
    }
    let write_only = config.value(Apply::MACHINE_CONFIGURATION_INPUT_WO);
    let is_write_only = write_only.is_some();
    let input = write_only.or_else(|| config.value(Apply::MACHINE_CONFIGURATION_INPUT));
    let mode = plan.planned().get(Apply::APPLY_MODE).map(|name| ApplyMode::named(&name));
    talos.inspect(|talos| review_defaults(plan.prior(), input.as_ref(), talos, cx));
    let (Some(input), Some(patches), Some(mode)) = (input, config.get(Apply::CONFIG_PATCHES), mode)
    else {
        check_known_patches(&config, Apply::CONFIG_PATCHES)?;
        report(marks_warning(plan, plan.prior().and_then(Apply::applied), talos, cx).await, cx);
        plan.set_unknown(Apply::MACHINE_CONFIGURATION);
        plan.set_unknown(Apply::MACHINE_CONFIGURATION_HASH);
        plan.set_unknown(Apply::RESOLVED_APPLY_MODE);
        return Ok(None);
    };
    let (wanted, warnings) = Apply::wanted(&input, &patches)?;
    report(warnings, cx);
    if patches.is_some() {
        // Only a warning, since the upstream provider accepts these configs.
        report(config_warning(&wanted), cx);
    }

    // The state's own text stays while it holds the same data, whoever laid it out.
    let stored = plan.prior().and_then(|prior| prior.machine_configuration.clone());
    // After an edit it is the text that siderolabs' provider makes, or that would send it again.
    let is_edited = plan.may_change(Apply::CONFIG_PATCHES)
        || plan.may_change(Apply::MACHINE_CONFIGURATION_INPUT);
    let stored = stored.filter(|_| !is_edited);
    let stored = stored.filter(|it| it.config().is_ok_and(|it| it.digest() == wanted.digest()));
    let is_stored = stored.is_some();
    let text = stored.unwrap_or_else(|| ConfigText::from(wanted.clone()));
    let hash = text.hash();
    if is_write_only || !is_stored {
        plan.set(Apply::MACHINE_CONFIGURATION, &(!is_write_only).then_some(text));
    }

    let outputs = match plan.prior() {
        Some(prior) => {
            let (input, wanted) = (&input, &wanted);
            let change = Change { plan, prior, input, wanted, hash, is_edited, mode };
            change.outputs(talos, cx).await?
        }
        None => {
            report(marks_warning(plan, Some(&wanted), talos, cx).await, cx);
            // Only the node can tell, and it may not exist yet.
            let is_known = mode != ApplyMode::StagedIfNeedingReboot;
            Outputs { hash: Some(hash), resolved_mode: is_known.then(|| mode.name().into()) }
        }
    };
    for (key, value) in [
        (Apply::MACHINE_CONFIGURATION_HASH, outputs.hash),
        (Apply::RESOLVED_APPLY_MODE, outputs.resolved_mode),
    ] {
        match value {
            None => plan.set_unknown(key),
            value => plan.set(key, &value),
        }
    }
    Ok(Some(role_of(&wanted)))
}

/// Names `siderolabs_defaults` where the plan may rest on another release's defaults.
fn review_defaults(prior: Option<&Apply>, input: Option<&ConfigText>, talos: &Talos, cx: &Context) {
    let changed = |prior: &Apply, new: &ConfigText| {
        let old = prior.machine_configuration_input.as_ref()?.config().ok()?;
        let new = new.config().ok().filter(|new| new.digest() != old.digest())?;
        talos.defaults.review(&prior.label(cx), old, new)
    };
    let found = match (prior, input) {
        // The data source would warn, but is not read before the secrets exist.
        (None, None) if talos.seems_unpinned.load(Relaxed) => talos.defaults.unpinned(),
        (Some(prior), Some(input)) if !cx.is_recorded() => changed(prior, input),
        _ => None,
    };
    found.into_iter().for_each(|found| cx.report(found));
}

impl Change<'_> {
    async fn outputs(self, talos: Option<&Talos>, cx: &Context) -> Result<Outputs> {
        let Self { plan, prior, input, wanted, mode, .. } = self;
        let recorded = &prior.machine_configuration_hash;
        let heeds_drift = plan.planned().get(Apply::IGNORE_DRIFT) != Some(Some(true));
        // With `ignore_changes`, the input is the state's own.
        let is_marked = !input.has_drifted
            && prior.machine_configuration_input.as_ref().is_some_and(|it| it.has_drifted);
        // A refresh has no write-only arguments, so it falls to the plan to see a drift.
        let is_unchecked = prior.applied().is_none()
            || prior.ignore_drift == Some(true)
            || talos.is_some_and(|talos| prior.access(talos).is_none());
        // What the refresh saw was the config for the next boot.
        let unstages = mode.unstages(prior.mode());
        let may_send = (heeds_drift && (is_marked || is_unchecked)) || unstages || is_deferred(cx);
        let live = match talos {
            Some(talos) if may_send || !self.is_unchanged(None) => self.look(talos, cx).await,
            _ => None,
        };

        let is_unchanged = self.is_unchanged(live.as_ref());
        let is_found = |live| is_unchecked && prior.has_drifted(live, wanted, cx);
        let undoes =
            is_unchanged && heeds_drift && (is_marked || live.as_ref().is_some_and(is_found));
        let differing = match &live {
            Some(Live::Configured(it)) => {
                Some(it.config.digest()).filter(|it| *it != wanted.digest())
            }
            _ => None,
        };
        if let Some((talos, applied)) =
            talos.zip(prior.applied().or(is_unchanged.then_some(wanted)))
        {
            talos.rivals.add(
                &prior.node,
                applied.digest(),
                differing.clone().filter(|_| undoes),
            )?;
        }

        let sends_again = undoes || is_deferred(cx) || (unstages && differing.is_some());
        if is_unchanged && !sends_again {
            let resolved_mode = prior.resolved_apply_mode.clone().filter(|_| mode == prior.mode());
            let resolved_mode = resolved_mode.or(Some(resolved(mode, false).into()));
            let hash = recorded.clone().filter(|_| !self.is_edited).or(Some(self.hash));
            return Ok(Outputs { hash, resolved_mode });
        }
        let is_capped = talos.is_some_and(|talos| talos.has_capped_contract.load(Relaxed));
        if !is_unchanged && is_capped && predates_capping(cx) {
            let summary =
                format!("Node {} would get a config for an older Talos version", prior.label(cx));
            let detail = "`siderolabs_defaults` names a release of siderolabs/talos that is too \
                          old for this `talos_version`, so the config would be generated for an \
                          older Talos version than the node's current config was. To keep the \
                          current config, raise or remove `siderolabs_defaults`. To accept the \
                          older config, set `talos_version` to the older version.";
            return Err(Diagnostic::error(summary, detail));
        }
        let mut notices = Vec::new();
        let needs_reboot = self.check(live.as_ref(), &mut notices, cx).await?;
        if !matches!(live, Some(Live::Maintenance)) {
            let in_force = (!mode.stages(needs_reboot)).then_some(wanted);
            notices.extend(marks_warning(plan, in_force, talos, cx).await);
        }
        report(TalosNotice::joined(notices), cx);
        // An open hash tells the update to send the same config again.
        let hash = (!is_unchanged).then_some(self.hash);
        Ok(Outputs { hash, resolved_mode: Some(resolved(mode, needs_reboot).into()) })
    }

    /// Whether the last apply had the same data. Of a write-only config only a hash is left, which
    /// may be that of another layout.
    fn is_unchanged(&self, live: Option<&Live>) -> bool {
        if let Some(applied) = self.prior.applied() {
            return applied.digest() == self.wanted.digest();
        }
        self.prior.machine_configuration_hash.as_ref().is_some_and(|recorded| {
            let is_other_layout = *recorded == text::hash(self.wanted.to_yaml().expose_secret())
                || matches!(live, Some(Live::Configured(live))
                    if *recorded == live.hash && live.config.digest() == self.wanted.digest());
            *recorded == self.hash || (is_other_layout && !self.is_edited)
        })
    }

    /// Refuses what must not be sent, and warns of the rest. Returns whether it needs a reboot. A
    /// node that does not answer is taken to have its last config.
    async fn check(
        &self,
        live: Option<&Live>,
        notices: &mut Vec<TalosNotice>,
        cx: &Context,
    ) -> Result<bool> {
        let Self { plan, prior, wanted, mode, .. } = *self;
        let node = &prior.label(cx);
        let was_blank = prior.machine_configuration_hash.as_deref() == Some(NO_CONFIG);
        let (connection, old, active) = match (live, prior.applied()) {
            (Some(Live::Configured(it)), _) => (Some(&it.connection), &it.config, &it.active),
            (None, Some(applied)) if !was_blank => (None, applied, applied),
            (None, None) if !was_blank => return Ok(false),
            _ => {
                notices.push(TalosNotice::in_maintenance(node));
                return Ok(false);
            }
        };
        if plan.planned().get(Apply::ALLOW_IDENTITY_CHANGE).is_some_and(|it| it != Some(true)) {
            check_identity(node, old, wanted).map_err(|error| {
                diagnostic(error).advise(
                    "If you are rotating these keys on purpose, set `allow_identity_change = \
                     true`.",
                )
            })?;
        }
        if let Some(downgrade) = Downgrade::of_kubernetes(active, wanted)
            && !is_unproven(active, cx)
        {
            return Err(diagnostic(TalosNotice::kubernetes_downgrade(node, &downgrade)));
        }
        let preview =
            ConfigPreview { node, old, new: wanted, mode, follows_upgrade: false, connection };
        preview.report(notices).await.map_err(diagnostic)
    }

    async fn look(&self, talos: &Talos, cx: &Context) -> Option<Live> {
        let access = planned_access(self.plan, talos)?;
        let live = Live::of(&access, self.mode).await.ok()?;
        if let Live::Configured(live) = &live {
            self.prior.take_note(live, &access, cx).await;
        }
        Some(live)
    }
}

/// With the credentials of the new configuration, or else of the state.
pub(super) fn planned_access(plan: &Plan<Apply>, talos: &Talos) -> Option<TalosAccess> {
    let config = plan.config();
    let client =
        config.value(Apply::CLIENT_CONFIGURATION_WO).or(config.value(Apply::CLIENT_CONFIGURATION));
    let client = client.as_ref().or(plan.prior().and_then(|it| it.client_configuration.as_ref()));
    let (node, endpoint) = (config.get(Apply::NODE)?, config.value(Apply::ENDPOINT));
    talos.access_or_own(client, &node, endpoint.as_deref())?.ok()
}
