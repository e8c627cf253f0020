//! Giving a node a config: one node at a time, and the next only once this one is healthy.

use std::time::Duration;

use futures_util::future::join_all;
use slipway_api::{Error, Kind, Result, Retry};
use slipway_membership::{NodeLock, NodeRole, Presence, live_change_blocker, restart_blocker};
use slipway_talos_config::{MachineConfig, changed_identity};
use slipway_wait::Deadline;
use tokio::time::Instant;

use super::{StandaloneNode, not_yet};
use crate::control_planes::ControlPlanes;
use crate::diagnosis::Diagnosis;
use crate::probe::Probe;
use crate::serving::{Serving, Subject};
use crate::{ApplyMode, Reached, role_of};

/// How long a live change waits for another control plane to recover.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(120);
/// Control planes that are silent for this long are taken to be gone.
const SILENCE: Duration = Duration::from_secs(30);
/// Long enough for a node that is queueing to find the lock free.
const BETWEEN_LOCKS: Duration = Duration::from_secs(2);
/// A look asks the node a dozen things.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// What it takes to give a node its config.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Nothing,
    Install,
    Staging,
    LiveChange,
    Reboot,
}

/// What a node must show before it is done, beyond a kubelet that has passed a check.
#[derive(Clone, Copy, Default)]
struct Proof {
    /// Its etcd and its API server. Before the bootstrap, a control plane has neither.
    serves: bool,
    /// All that Talos checks.
    is_healthy: bool,
}

struct Rollout<'a> {
    node: &'a StandaloneNode<'a>,
    config: &'a MachineConfig,
    mode: ApplyMode,
    may_change_identity: bool,
    role: NodeRole,
    serving: Serving,
}

impl StandaloneNode<'_> {
    /// Gives the node a config, unless it has that one. Returns the node's warnings.
    pub async fn apply(
        &self,
        config: &MachineConfig,
        mode: ApplyMode,
        may_change_identity: bool,
    ) -> Result<Vec<String>> {
        let (role, serving) = (role_of(config), Serving::default());
        let rollout = Rollout { node: self, config, mode, may_change_identity, role, serving };
        let mut warnings = rollout.run().await?;
        warnings.extend(rollout.serving.warning());
        Ok(warnings)
    }
}

impl Rollout<'_> {
    async fn run(&self) -> Result<Vec<String>> {
        let StandaloneNode { route, cluster, deadline } = self.node;
        let need = Retry::new(deadline, self.what()).race(|| self.need()).await?;
        let is_alone = match need {
            Need::Nothing => self.mode.may_stage(),
            Need::Staging => true,
            // The bootstrap comes after this, so there is nothing to wait for without a cluster.
            Need::Install => !self.has_cluster().await,
            Need::LiveChange | Need::Reboot => false,
        };
        if is_alone {
            return self.send(deadline).await;
        }
        let (_lock, proof) = match (need, self.role) {
            (Need::Install, NodeRole::Worker) => (None, Proof::default()),
            (Need::Install, NodeRole::ControlPlane) => {
                let lock = cluster.lock(self.role, deadline).await?;
                (Some(lock), Proof { serves: true, is_healthy: false })
            }
            _ => self.await_safe_lock(need).await.map(|(lock, proof)| (Some(lock), proof))?,
        };
        let deadline = deadline.renewed();
        if need == Need::Reboot {
            tracing::info!("{}: rebooting into its new config", route.node);
        }
        let change = async {
            let warnings = self.send(&deadline).await?;
            self.await_proof(proof, &deadline).await.map(|()| warnings)
        };
        change.await.inspect_err(|_| cluster.halt(&route.node.to_string()))
    }

    fn what(&self) -> String {
        format!("{} to take its config", self.node.route.node)
    }

    async fn need(&self) -> Result<Need> {
        let Reached::Configured(connection) = self.node.route.reach().await? else {
            return Ok(Need::Install);
        };
        let current = connection.config(self.mode.may_stage()).await?;
        if current.digest() == self.config.digest() {
            return Ok(Need::Nothing);
        }
        let lost = changed_identity(&current, self.config);
        if !lost.is_empty() && !self.may_change_identity {
            return Err(Error::refused(format!("it would replace {}", lost.join(", "))));
        }
        Ok(match (self.mode, connection.would_reboot(self.config, ApplyMode::Auto).await?) {
            (ApplyMode::Reboot, _) | (ApplyMode::Auto, true) => Need::Reboot,
            (ApplyMode::Staged, _) | (ApplyMode::StagedIfNeedingReboot, true) => Need::Staging,
            _ => Need::LiveChange,
        })
    }

    /// Whether a control plane of the state runs etcd, which this node is then to join.
    async fn has_cluster(&self) -> bool {
        let StandaloneNode { route, cluster, deadline } = self.node;
        let known = cluster.forecast.known_control_planes();
        let others = known.iter().filter_map(|it| it.parse().ok()).filter(|it| *it != route.node);
        let routes: Vec<_> = others.map(|address| route.to(&address)).collect();
        let look = || async {
            let seen =
                join_all(routes.iter().map(|it| Probe::of(it, NodeRole::ControlPlane))).await;
            let runs_etcd = seen.iter().any(|it| it.etcd_member_id().is_some());
            let may_yet = seen.iter().find(|it| {
                use Presence::{Blank, Foreign, Waiting};
                !matches!(it.machine.presence, Blank | Waiting | Foreign(_))
            });
            match may_yet {
                Some(unsure) if !runs_etcd => Err(not_yet(&unsure.machine)),
                _ => Ok(runs_etcd),
            }
        };
        Retry::new(&deadline.within(SILENCE), "a control plane").race(look).await.unwrap_or(false)
    }

    /// Sends the config, unless the node has it.
    async fn send(&self, deadline: &Deadline) -> Result<Vec<String>> {
        let route = self.node.route;
        let mut wait = deadline.waiting_for(self.what());
        loop {
            let attempt = async {
                match (wait.race(self.need()).await??, route.reach().await?) {
                    (Need::Nothing, _) => Ok(Vec::new()),
                    (_, Reached::Maintenance(machine)) => machine.install(self.config).await,
                    (Need::Install, _) => Err(Error::new(Kind::Unavailable, "it has a config now")),
                    _ => route.reconfigure(self.config, self.mode, deadline).await,
                }
            };
            match attempt.await {
                Err(error) if error.is_transient() => wait.pause(error).await?,
                outcome => return outcome,
            }
        }
    }

    /// The lock is given up between tries: the node that is in the way may need it to be repaired.
    async fn await_safe_lock(&self, need: Need) -> Result<(NodeLock, Proof)> {
        let StandaloneNode { route, cluster, deadline } = self.node;
        let mut patience = deadline.renewed().remaining();
        if need != Need::Reboot {
            patience = patience.min(RECOVERY_PATIENCE);
        }
        let mut wait = deadline.waiting_for(format!("a safe moment to change {}", route.node));
        loop {
            let lock = cluster.lock(self.role, &deadline.renewed()).await?;
            let started = Instant::now();
            wait.extend_to(&deadline.renewed());
            let obstacle = match wait.race(self.check_safe(need)).await? {
                Ok(proof) => return Ok((lock, proof)),
                Err(obstacle) if !obstacle.is_transient() => return Err(obstacle),
                Err(obstacle) if patience.is_zero() => {
                    return Err(Error::refused(obstacle));
                }
                Err(obstacle) => obstacle,
            };
            drop(lock);
            wait.pause(obstacle).await?;
            wait.race(tokio::time::sleep(BETWEEN_LOCKS)).await?;
            patience = patience.saturating_sub(started.elapsed());
        }
    }

    /// Returns what the node has now, and so must have again.
    async fn check_safe(&self, need: Need) -> Result<Proof> {
        let route = self.node.route;
        let own = Probe::of(route, self.role).await;
        if matches!(own.machine.presence, Presence::Silent(_)) {
            return Err(not_yet(&own.machine));
        }
        let serves = own.etcd_member_id().is_some();
        if self.role == NodeRole::ControlPlane && need != Need::Nothing {
            let mut seen = ControlPlanes::around(route).await?;
            if serves {
                let all = seen.probes.iter_mut().map(|it| (it, Subject::Untouched));
                self.serving.examine(all.collect(), &own.kubernetes().await?).await;
            }
            let blocker = if need == Need::Reboot { restart_blocker } else { live_change_blocker };
            if let Some(reason) = blocker(&seen.survey()) {
                return Err(Error::new(Kind::Unavailable, reason));
            }
        }
        Ok(Proof { serves, is_healthy: own.machine.is_healthy() })
    }

    async fn await_proof(&self, proof: Proof, deadline: &Deadline) -> Result<()> {
        let mut wait = deadline.waiting_for(format!("{} to be healthy", self.node.route.node));
        let diagnosis = Diagnosis::default();
        let role = if proof.serves { NodeRole::ControlPlane } else { NodeRole::Worker };
        loop {
            let probe = wait.race(self.find()).await?;
            let Err(problem) = wait.race(self.check(&probe, proof)).await? else {
                return Ok(());
            };
            match wait.race(diagnosis.of(&probe, role, &problem.to_string())).await? {
                Err(cause) if !cause.is_transient() => return Err(cause),
                Ok(Some(cause)) => {
                    wait.pause(format!("{problem}; {cause}")).await?;
                }
                _ => wait.pause(problem).await?,
            }
            wait.race(tokio::time::sleep(BETWEEN_LOOKS)).await?;
        }
    }

    /// Looks at the node, also where its config has moved it.
    async fn find(&self) -> Probe {
        let probe = Probe::of(self.node.route, self.role).await;
        if probe.connection.is_none()
            && let Some(moved) = self.node.route.after_move(self.config).await
        {
            return Probe::of(&moved, self.role).await;
        }
        probe
    }

    async fn check(&self, probe: &Probe, proof: Proof) -> Result<()> {
        let machine = &probe.machine;
        if probe.connection.is_none() || (proof.is_healthy && !machine.is_healthy()) {
            return Err(not_yet(machine));
        }
        let mut services = ["kubelet"].into_iter().chain(proof.serves.then_some("etcd"));
        if let Some(problem) = services.find_map(|id| probe.service_problem(id)) {
            return Err(Error::new(Kind::Unavailable, problem));
        }
        if proof.serves {
            let kubernetes = probe.kubernetes().await?;
            return self.serving.check(probe, Subject::Changed, &kubernetes).await;
        }
        probe.rejection().await.map_or(Ok(()), |cause| Err(Error::new(Kind::Unavailable, cause)))
    }
}
