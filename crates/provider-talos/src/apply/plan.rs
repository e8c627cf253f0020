//! The plan of a `talos_machine_configuration_apply`.

use slipway_membership::NodeRole;
use slipway_plugin::{Context, Plan, Result};
use slipway_talos::{
    ApplyMode, ConfigPreview, Reached, TalosConnection, TalosNotice, check_identity,
    config_warning, role_of,
};
use slipway_talos_config::MachineConfig;

use super::membership::is_deferred;
use super::model::{Apply, NO_CONFIG};
use super::text::{self, ConfigText};
use crate::arguments::plan_endpoint;
use crate::notices::{diagnostic, report, report_check};
use crate::provider::Talos;

enum Live {
    Unseen,
    Maintenance,
    Configured { connection: TalosConnection, hash: String, config: Box<MachineConfig> },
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
    let write_only = config.value(Apply::MACHINE_CONFIGURATION_INPUT_WO);
    let is_write_only = write_only.is_some();
    let input = write_only.or_else(|| config.value(Apply::MACHINE_CONFIGURATION_INPUT));
    let mode = plan.planned().get(Apply::APPLY_MODE).map(|name| ApplyMode::named(&name));
    let (Some(input), Some(patches), Some(mode)) = (input, config.get(Apply::CONFIG_PATCHES), mode)
    else {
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
    let stored = stored.filter(|it| it.config().is_ok_and(|it| it.digest() == wanted.digest()));
    let is_stored = stored.is_some();
    let text = stored.unwrap_or_else(|| ConfigText::from(wanted.clone()));
    let mut hash = Some(text.hash());
    if is_write_only || !is_stored {
        plan.set(Apply::MACHINE_CONFIGURATION, &(!is_write_only).then_some(text));
    }

    let mut resolved_mode = Some(resolved(mode, false).to_owned());
    if let Some(prior) = plan.prior() {
        let recorded = &prior.machine_configuration_hash;
        // A refresh has no write-only credentials, so it falls to the plan to see a drift.
        let is_unchecked = prior.client_configuration.is_none();
        // What the refresh saw was the config for the next boot.
        let unstages = mode.unstages(prior.mode());
        let live = match talos {
            Some(talos) if hash != *recorded || is_unchecked || unstages => {
                look(plan, mode, talos).await
            }
            _ => Live::Unseen,
        };
        let (connection, old) = match &live {
            Live::Configured { connection, config, .. } => (Some(connection), Some(&**config)),
            Live::Maintenance => (None, None),
            Live::Unseen => (None, prior.applied()),
        };
        let is_blank = matches!(live, Live::Maintenance) || recorded.as_deref() == Some(NO_CONFIG);
        let differs = is_blank || old.is_some_and(|old| old.digest() != wanted.digest());
        if (differs || is_deferred(cx)) && hash == *recorded {
            hash = None;
        } else if let Live::Configured { hash: live, .. } = &live
            && !differs
            && !is_stored
            && is_write_only
            && recorded.as_ref() == Some(live)
        {
            hash = recorded.clone();
        }

        let mut needs_reboot = false;
        if is_blank {
            cx.report(diagnostic(TalosNotice::in_maintenance(&prior.node)));
        } else if let Some(old) = old {
            if plan.planned().get(Apply::ALLOW_IDENTITY_CHANGE).is_some_and(|it| it != Some(true)) {
                check_identity(&prior.node, old, &wanted).map_err(|error| {
                    diagnostic(error)
                        .advise("If this is a rotation, set `allow_identity_change = true`.")
                })?;
            }
            let preview = ConfigPreview { node: &prior.node, old, new: &wanted, mode, connection };
            let mut notices = Vec::new();
            let previewed = preview.report(&mut notices).await;
            needs_reboot = report_check(previewed, notices, cx)?;
        }
        resolved_mode = match hash == *recorded && mode == prior.mode() {
            true => prior.resolved_apply_mode.clone(),
            false => Some(resolved(mode, needs_reboot).into()),
        };
    }
    plan.set(Apply::RESOLVED_APPLY_MODE, &resolved_mode);
    match hash {
        None => plan.set_unknown(Apply::MACHINE_CONFIGURATION_HASH),
        hash => plan.set(Apply::MACHINE_CONFIGURATION_HASH, &hash),
    }
    Ok(Some(role_of(&wanted)))
}

/// One short try, with the credentials of the new configuration or else of the state.
async fn look(plan: &Plan<Apply>, mode: ApplyMode, talos: &Talos) -> Live {
    let config = plan.config();
    let client =
        config.value(Apply::CLIENT_CONFIGURATION_WO).or(config.value(Apply::CLIENT_CONFIGURATION));
    let client = client.as_ref().or(plan.prior().and_then(|it| it.client_configuration.as_ref()));
    let (node, endpoint) = (config.get(Apply::NODE), config.value(Apply::ENDPOINT));
    let access = node.and_then(|node| talos.access_or_own(client, &node, endpoint.as_deref()));
    let Some(Ok(access)) = access else { return Live::Unseen };
    match access.route.reach().await {
        Ok(Reached::Maintenance(_)) => Live::Maintenance,
        Ok(Reached::Configured(connection)) => {
            let text = connection.config_text(mode.may_stage()).await.unwrap_or_default();
            let hash = text::hash(&text);
            let config = MachineConfig::parse(&text).map(Box::new);
            config.map_or(Live::Unseen, |config| Live::Configured { connection, hash, config })
        }
        Err(_) => Live::Unseen,
    }
}
