//! Giving a running node a new config, up to the moment from which its health counts.
//!
//! Talos replies before its controllers have acted, and until they have, it reports the health of
//! the old kubelet and the old pods. It has no way to ask whether they are done.

use std::time::Duration;

use slipway_api::{Error, Kind, Result, Retry};
use slipway_talos_config::{MachineConfig, changed_paths};
use slipway_wait::Deadline;
use tokio::time::Instant;

use crate::connection::READ_LIMIT;
use crate::machine::Effect;
use crate::{ApplyMode, TalosConnection, TalosRoute};

/// The controllers are done once nothing has changed for this long. They take milliseconds.
const QUIET: Duration = Duration::from_secs(2);
/// For a restart that the change should cause. It may cause none, as when it spells out a default.
const RESTART_LIMIT: Duration = Duration::from_secs(15);
const KUBELET_SETTINGS: [&str; 2] = ["machine.kubelet", "KubeletConfig"];
const POD_SETTINGS: [&str; 10] = [
    "cluster.apiServer",
    "cluster.controllerManager",
    "cluster.scheduler",
    "KubeAPIServerConfig",
    "KubeAdmissionControlConfig",
    "KubeAuditPolicyConfig",
    "KubeAuthenticationConfig",
    "KubeAuthorizerConfig",
    "KubeControllerManagerConfig",
    "KubeSchedulerConfig",
];

/// What Talos has made of its config.
#[derive(Clone, PartialEq)]
struct Rendered {
    pods: Vec<String>,
    kubelet: Option<prost_types::Timestamp>,
}

impl TalosConnection {
    async fn rendered(&self) -> Result<Rendered> {
        let (pods, services) = tokio::try_join!(self.static_pod_versions(), self.services())?;
        let kubelet = services.iter().find(|service| service.id == "kubelet");
        Ok(Rendered { pods, kubelet: kubelet.and_then(|it| it.last_restart()) })
    }
}

impl TalosRoute {
    /// Sends the config, and returns the node's warnings once it has rebooted or acted on it.
    pub(crate) async fn reconfigure(
        &self,
        new: &MachineConfig,
        mode: ApplyMode,
        deadline: &Deadline,
    ) -> Result<Vec<String>> {
        let connection = self.configured().await?;
        let (boot, old, before) = tokio::try_join!(
            connection.boot_id(),
            connection.config(false),
            connection.rendered()
        )?;
        let (warnings, effect) = match connection.send_new_config(&old, new, mode).await {
            Err(lost) if lost.kind == Kind::Uncertain => {
                let read = || async { self.configured().await?.config(false).await };
                match Retry::new(&deadline.within(READ_LIMIT), "the node's config").race(read).await
                {
                    Ok(live) if live.digest() == new.digest() => (Vec::new(), Effect::Live),
                    _ => return Err(lost),
                }
            }
            sent => sent?,
        };
        match effect {
            Effect::Staged => {}
            Effect::Reboot => self.await_reboot(&boot, deadline).await?,
            Effect::Live => {
                let change = LiveChange { paths: changed_paths(&old, new), before };
                self.await_controllers(&change, deadline).await?;
            }
        }
        Ok(warnings)
    }

    async fn await_controllers(&self, change: &LiveChange, deadline: &Deadline) -> Result<()> {
        let mut wait = deadline.waiting_for(format!("{} to apply its new config", self.node));
        let (mut last, mut quiet_since) = (change.before.clone(), Instant::now());
        let mut working_since = Instant::now();
        let mut doing = "Talos is still applying the config".to_owned();
        while working_since.elapsed() < RESTART_LIMIT {
            let look = async {
                let connection = self.configured().await?;
                Ok::<_, Error>((connection.rendered().await?, connection))
            };
            // New names for its certificate restart its API, and a new address moves it.
            if let Ok((now, connection)) = wait.race(look).await? {
                if now != last {
                    (last, quiet_since) = (now, Instant::now());
                } else if quiet_since.elapsed() >= QUIET {
                    match wait.race(connection.check_not_rejected()).await? {
                        Ok(()) if change.has_shown_in(&last) => break,
                        Ok(()) => {}
                        Err(cause) if !cause.is_transient() => return Err(cause),
                        Err(cause) => {
                            doing = cause.to_string();
                            (quiet_since, working_since) = (Instant::now(), Instant::now());
                        }
                    }
                }
            }
            wait.pause(&doing).await?;
            wait.race(tokio::time::sleep(QUIET / 8)).await?;
        }
        Ok(())
    }
}

struct LiveChange {
    paths: Vec<String>,
    before: Rendered,
}

impl LiveChange {
    /// Whether every restart that the changed settings call for has begun.
    fn has_shown_in(&self, now: &Rendered) -> bool {
        let Rendered { pods, kubelet } = &self.before;
        let awaits_pods = !pods.is_empty() && *pods == now.pods && self.touches(&POD_SETTINGS);
        let awaits_kubelet =
            kubelet.is_some() && *kubelet == now.kubelet && self.touches(&KUBELET_SETTINGS);
        !awaits_pods && !awaits_kubelet
    }

    fn touches(&self, settings: &[&str]) -> bool {
        self.paths.iter().any(|path| settings.iter().any(|it| path.starts_with(it)))
    }
}
