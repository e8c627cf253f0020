//! ApplyConfiguration.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tonic::Status;

use super::call::{Caller, not_authorized};
use crate::Node;
use crate::config::Config;
use crate::proto::machine::apply_configuration_request::Mode;
use crate::proto::machine::{ApplyConfiguration, ApplyConfigurationRequest};
use crate::state::{Sequence, State};
use crate::validation::{self, Refusal};

const TRY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) async fn apply(
    node: &Node,
    caller: &Caller,
    request: ApplyConfigurationRequest,
) -> Result<ApplyConfiguration, Status> {
    let mode = Mode::try_from(request.mode).map_err(|_| {
        Status::unknown(format!(
            "incorrect mode '{}' specified for the apply config call",
            request.mode
        ))
    })?;
    let unified = node.read(|state| state.boot.release.has_unified_api());
    if caller.in_maintenance && !unified {
        return apply_in_old_maintenance(node, mode, &request).await;
    }
    if unified && node.read(|state| state.boot.rebooting_for_config) {
        return Err(Status::failed_precondition(
            "configuration was already applied and node is rebooting, \
             cannot apply more configuration changes until next reboot",
        ));
    }
    // Even a dry run, or a config that is then refused, makes one that is being tried stay.
    if mode != Mode::Try {
        node.update(|state| state.boot.rollback = None);
    }
    let (config, warnings) =
        validation::accept(node, &request.data).await.map_err(|refusal| match refusal {
            Refusal::Unparsable(why) | Refusal::Invalid(why) | Refusal::Unfit(why) => {
                Status::invalid_argument(why)
            }
            Refusal::Lab(error) => lab_failure(&error),
        })?;
    let reply =
        node.update_resources(|state| decide(state, caller, mode, &request, Arc::new(config)))?;
    Ok(ApplyConfiguration {
        warnings: if request.dry_run { Vec::new() } else { warnings },
        ..reply
    })
}

fn decide(
    state: &mut State,
    caller: &Caller,
    requested: Mode,
    request: &ApplyConfigurationRequest,
    config: Arc<Config>,
) -> Result<ApplyConfiguration, Status> {
    let current = state.boot.config.clone();
    if caller.in_maintenance && current.is_complete() {
        return Err(not_authorized());
    }
    if !caller.in_maintenance && !config.is_complete() {
        return Err(Status::invalid_argument(
            "the applied machine configuration doesn't contain v1alpha1 config, \
             did you mean to patch the machine config instead?",
        ));
    }
    // From 1.14 on any change is taken at once, even one that is read only at the next boot.
    let can_reboot = !state.boot.release.is_from(14);
    if requested == Mode::Reboot && !can_reboot && !caller.in_maintenance {
        return Err(Status::unimplemented(
            "the REBOOT mode is not supported, please use AUTO or NO_REBOOT modes instead",
        ));
    }
    let reason = current.reboot_reason(&config).filter(|_| can_reboot && !caller.in_maintenance);
    let (mode, suffix) = match (requested, reason) {
        (Mode::Try | Mode::NoReboot, Some(reason)) => return Err(Status::invalid_argument(reason)),
        (Mode::Auto, Some(reason)) => (Mode::Reboot, format!(": {reason}")),
        (Mode::Auto, None) => (Mode::NoReboot, String::new()),
        (Mode::Reboot, _) if caller.in_maintenance => (Mode::NoReboot, String::new()),
        (mode, _) => (mode, String::new()),
    };
    let mut details = String::from(match mode {
        Mode::Reboot => "Applied configuration with a reboot",
        Mode::Staged => "Staged configuration to be applied after the next reboot",
        _ => "Applied configuration without a reboot",
    });

    if request.dry_run {
        let diff = current.diff(&config).unwrap_or_else(|| "No changes.".into());
        details =
            format!("Dry run summary:\n{details} (skipped in dry-run).\nConfig diff:\n\n{diff}");
    } else if mode == Mode::Try {
        let wait = request
            .try_mode_timeout
            .map_or(TRY_TIMEOUT, |wait| wait.try_into().unwrap_or_default());
        let deadline = Instant::now().checked_add(wait);
        state.boot.rollback = deadline.map(|deadline| (deadline, current));
        state.boot.config = config;
        details += &format!(
            "\nThe config is applied in 'try' mode and will be automatically reverted back in {}",
            humantime::format_duration(wait)
        );
    } else {
        state.save_config(config.clone());
        if mode == Mode::NoReboot {
            state.boot.config = config;
        } else if mode == Mode::Reboot {
            state.boot.rebooting_for_config = true;
            state.boot.request(Sequence::Reboot);
        }
        details += &suffix;
    }
    Ok(ApplyConfiguration { mode: mode.into(), mode_details: details, ..Default::default() })
}

async fn apply_in_old_maintenance(
    node: &Node,
    mode: Mode,
    request: &ApplyConfigurationRequest,
) -> Result<ApplyConfiguration, Status> {
    if let Mode::NoReboot | Mode::Staged = mode {
        let name = mode.as_str_name().to_lowercase().replace('_', "-");
        return Err(Status::unimplemented(format!(
            "apply configuration --mode='{name}' is not supported in maintenance mode"
        )));
    }
    let (config, warnings) =
        validation::accept(node, &request.data).await.map_err(|refusal| match refusal {
            Refusal::Unparsable(why) => Status::unknown(format!("failed to parse config: {why}")),
            Refusal::Invalid(why) => {
                Status::invalid_argument(format!("configuration validation failed: {why}"))
            }
            Refusal::Unfit(why) => {
                Status::invalid_argument(format!("runtime configuration validation failed: {why}"))
            }
            Refusal::Lab(error) => lab_failure(&error),
        })?;

    let mut reply = ApplyConfiguration { warnings, ..Default::default() };
    if request.dry_run {
        reply.mode_details =
            "Dry run summary:\nNode is running in maintenance mode and does not have a config yet."
                .into();
        return Ok(reply);
    }
    node.update(|state| {
        // The server is already on its way down, and the first config stands.
        if state.boot.config.is_complete() {
            return Err(Status::unavailable("error reading from server: EOF"));
        }
        state.adopt_config(config);
        Ok(reply)
    })
}

fn lab_failure(error: &anyhow::Error) -> Status {
    Status::internal(format!("the lab could not check the config: {error:#}"))
}
