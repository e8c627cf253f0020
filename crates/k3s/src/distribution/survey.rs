//! One look at the node and at every server.

use std::time::Duration;

use futures_util::future::join_all;
use slipway_api::{Error, Kind, Result};
use slipway_membership::{Goal, MachineStatus, NodeChange, Presence, Survey};
use slipway_wait::GaveUp;

use super::{Driver, Task};
use crate::api::{Health, Server};
use crate::journal::{self, Verdict};
use crate::setup::Entry;
use crate::{K3sRole, K3sVersion, NodeObject, Probe, is_unexpected_host_key, startup};

const LOOK_LIMIT: Duration = Duration::from_secs(30);

impl Driver {
    pub(super) async fn survey(&self, outgoing: &[String]) -> Result<Survey> {
        let Task { setup, address, .. } = &self.task;
        // Connects first, so that the other looks can go through the host.
        if self.task.host.open_session().is_none() {
            self.probe().await?.ok();
        }
        let is_asked = |server: &&Server| {
            setup.cluster.servers.contains(&server.address)
                || outgoing.iter().any(|it| it == server.address.as_str())
        };
        let servers: Vec<_> = self.api.servers.iter().filter(is_asked).collect();
        let healths = join_all(servers.iter().map(|server| server.health()));
        let (members, healths) = tokio::join!(self.members(), healths);
        let is_served = healths.iter().any(|health| !matches!(health, Health::Absent(_)));

        let is_own = |server: &Server| setup.role == K3sRole::Server && server.address == *address;
        let (own, others): (Vec<_>, Vec<_>) =
            servers.into_iter().zip(&healths).partition(|(server, _)| is_own(server));
        let others =
            others.into_iter().map(|(server, health)| self.other_server(server, health, is_served));
        let (probe, mut control_planes) = tokio::join!(self.probe(), join_all(others));
        let probe = probe?;
        let (target, change) = match &probe {
            Ok(probe) => self.target(probe, own.first().map(|(_, health)| *health)).await?,
            Err(presence) => (self.machine(presence.clone(), None), NodeChange::None),
        };
        if !is_served {
            control_planes.extend(self.behind_endpoint().await);
        }
        let is_joining_server = setup.role == K3sRole::Server && self.task.goal == Goal::Present;
        if let Some((failed, failed_address)) = self.task.connections.failure()
            && target.presence == Presence::Blank
            && (is_joining_server || !control_planes.iter().any(MachineStatus::is_healthy))
        {
            return Err(Error::refused(format!(
                "k3s was not installed on {}, because the server {failed} at {failed_address} \
                 failed in this apply. Fix that server's error, and apply again.",
                self.task.name
            )));
        }
        if setup.role == K3sRole::Server {
            control_planes.push(target.clone());
        }
        let own_addresses: Vec<_> = probe.iter().flat_map(|probe| probe.all("address")).collect();
        self.memory().addresses = own_addresses.iter().filter_map(|it| it.parse().ok()).collect();
        let lacks = Default::default();
        Ok(Survey { target, change, lacks, control_planes, datastore: members(&own_addresses) })
    }

    async fn other_server(
        &self,
        server: &Server,
        health: &Health,
        is_served: bool,
    ) -> MachineStatus {
        let (presence, kubernetes) = match health {
            Health::Ready => (Presence::Installed { problem: None }, server.api.version().await),
            Health::NotReady(why) => (Presence::Installed { problem: Some(why.clone()) }, None),
            Health::Absent(why) if self.task.setup.role == K3sRole::Agent => {
                (Presence::Silent(why.clone()), None)
            }
            Health::Absent(why) => {
                let deadline = self.looks.renewed().within(LOOK_LIMIT / 3);
                let asked = self.silent_servers.presence(
                    &self.task,
                    &server.address,
                    why,
                    !is_served,
                    &deadline,
                );
                (asked.await, None)
            }
        };
        MachineStatus { address: server.address.to_string(), name: None, presence, kubernetes }
    }

    /// The cluster may run on servers that are out of reach from here, or no longer declared.
    async fn behind_endpoint(&self) -> Option<MachineStatus> {
        let (endpoint, cluster) = (&self.api.endpoint, &self.task.setup.cluster);
        let may_be_own = self.task.setup.role == K3sRole::Server && self.memory().started;
        if may_be_own || cluster.servers.contains(&endpoint.address) {
            return None;
        }
        match endpoint.health().await {
            Health::Ready => Some(self.other_server(endpoint, &Health::Ready, true).await),
            _ => None,
        }
    }

    /// What the host says, or what it means that it says nothing.
    async fn probe(&self) -> Result<Result<Probe, Presence>> {
        let Task { setup, host, goal, .. } = &self.task;
        if let Some(presence) = self.memory().lost.clone() {
            return Ok(Err(presence));
        }
        let mut script = setup.script().call("probe", &[]);
        if *goal == Goal::Present {
            script = self.task.put_files(script.line("dry_run=yes"));
            script = match self.memory().started {
                true => script.call("probe_process", &[]).call("probe_config", &[]),
                false => script.call("probe_version", &[]).call("probe_files", &[]),
            };
        }
        let error = match host.ask(script, &self.looks.renewed().within(LOOK_LIMIT)).await {
            Ok(probe) => return Ok(Ok(probe)),
            Err(error) => error,
        };
        let is_denied = error.kind == Kind::Unauthenticated;
        // The next look connects again.
        let was_cut_off = error.kind == Kind::Uncertain && error.find_cause::<GaveUp>().is_none();
        let presence = match goal {
            _ if was_cut_off || (*goal == Goal::Present && error.is_transient()) => {
                return Ok(Err(Presence::Silent(error.to_string())));
            }
            Goal::Absent if is_unexpected_host_key(&error) => Presence::Foreign(error.to_string()),
            Goal::Absent if error.is_transient() || is_denied => {
                Presence::Silent(error.to_string())
            }
            _ => return Err(error),
        };
        self.memory().lost = Some(presence.clone());
        Ok(Err(presence))
    }

    fn machine(&self, presence: Presence, version: Option<K3sVersion>) -> MachineStatus {
        MachineStatus {
            address: self.task.address.to_string(),
            name: Some(self.task.name.clone()),
            presence,
            kubernetes: version.map(K3sVersion::kubernetes),
        }
    }

    async fn target(
        &self,
        probe: &Probe,
        api: Option<&Health>,
    ) -> Result<(MachineStatus, NodeChange)> {
        let Task { setup, goal, name, .. } = &self.task;
        let unchanged = |presence| Ok((self.machine(presence, None), NodeChange::None));
        if let Some(why) = probe.why_foreign(setup.role, &setup.cluster) {
            return unchanged(Presence::Foreign(why));
        }
        let started = self.memory().started;
        let has_service = probe.has_service(setup.role);
        let has_joined = match setup.role {
            K3sRole::Server => probe.holds_data(&setup.cluster.datastore),
            K3sRole::Agent => has_service && (started || probe.has("certificate")),
        };
        if !has_joined {
            return unchanged(match goal {
                Goal::Present if started => {
                    Presence::Starting(self.explain("k3s has no data yet").await?)
                }
                Goal::Absent if has_service || probe.is_unfinished() => {
                    Presence::Starting("it has not joined".into())
                }
                // An install that was cut short is made again.
                _ => Presence::Blank,
            });
        }

        let node = self.api.node(name).await;
        let running = node.as_ref().ok().and_then(|node| node.as_ref()?.version());
        let wanted = self.memory().version;
        let problem = match (api, &node) {
            _ if !probe.is_running() => Some(format!("its k3s service is {}", probe.text("state"))),
            (Some(Health::Absent(why) | Health::NotReady(why)), _) => Some(why.clone()),
            (_, Err(why)) => Some(format!("its Node cannot be read: {why}")),
            (_, Ok(None)) => Some("its Node has not registered".into()),
            (_, Ok(Some(node))) => node.problem().or_else(|| {
                let old = running.filter(|_| started && running != wanted)?;
                Some(format!("its Node still reports {old}"))
            }),
        };
        let problem = match started {
            true => {
                problem.or(self.await_same_cluster().await?).or(self.startup_problem(probe).await)
            }
            false => problem,
        };
        let (problem, change) = match problem {
            problem if *goal == Goal::Absent => (problem, NodeChange::None),
            Some(problem) if started => (Some(self.explain(&problem).await?), NodeChange::None),
            problem => {
                let change = self.change(probe, &node, problem.is_none()).await?;
                (problem, change)
            }
        };
        Ok((self.machine(Presence::Installed { problem }, running.or(probe.version())), change))
    }

    /// What has not been seen to work since k3s started.
    async fn startup_problem(&self, probe: &Probe) -> Option<String> {
        let renewed_at = match self.api.lease_renewal(&self.task.name).await {
            Ok(time) => time,
            Err(why) => return Some(format!("its kubelet's Lease cannot be read: {why}")),
        };
        if !self.memory().heartbeats.note(probe.text("process"), renewed_at) {
            return Some(
                "its kubelet has not yet renewed its Lease twice since k3s started".into(),
            );
        }
        startup::missing_component(probe).filter(|_| self.task.setup.role == K3sRole::Server)
    }

    async fn change(
        &self,
        probe: &Probe,
        node: &Result<Option<NodeObject>>,
        is_healthy: bool,
    ) -> Result<NodeChange> {
        let Task { setup, host, drain_on_upgrade, .. } = &self.task;
        let (started, wanted, must_restart) = {
            let memory = self.memory();
            (memory.started, memory.version, memory.must_restart)
        };
        let is_unregistered = matches!(node, Ok(None));
        let node = node.as_ref().ok().and_then(Option::as_ref);
        let running = node.and_then(NodeObject::version).or(probe.version());
        if started && probe.is_unfinished() {
            // It is healthy with its new files, so the old ones can go.
            let script = match setup.role {
                K3sRole::Server => setup.put_entry(setup.script(), &Entry::Usual),
                K3sRole::Agent => setup.script(),
            };
            host.run(script.call("finish_change", &[]), &self.looks.renewed()).await?;
        }
        let is_unfinished = !started && probe.is_unfinished();
        let needs_restart = probe.has("restart")
            || must_restart
            || probe.has("restart_due")
            || (is_unfinished && !(is_healthy && probe.has("restarted")))
            || !probe.is_running()
            || probe.certificates_are_due()
            || probe.version() != wanted
            // A kubelet registers only as it starts.
            || is_unregistered;
        let differs = probe.has("live")
            || probe.has("edited")
            || !probe.has("enabled")
            || (!started && !probe.is_managed())
            || node.is_some_and(|node| self.task.patch_for(node).is_some());
        // One of two members could never be restarted again to finish a change that was cut short.
        let may_resume = is_unfinished && !needs_restart && running == wanted;
        self.memory().may_resume = may_resume;
        Ok(match () {
            _ if !started && running != wanted => NodeChange::Upgrade { drain: *drain_on_upgrade },
            _ if !started && needs_restart => NodeChange::Restart { drain: false },
            _ if may_resume || differs => NodeChange::Live,
            _ => NodeChange::None,
        })
    }

    async fn explain(&self, problem: &str) -> Result<String> {
        Ok(self.complaint().await?.map_or(problem.into(), |it| format!("{problem}; {it}")))
    }

    /// What k3s has logged of its trouble. Fails if waiting will not help.
    pub(super) async fn complaint(&self) -> Result<Option<String>> {
        let Task { setup, host, .. } = &self.task;
        let script = setup.script().call("log_since_start", &[]);
        let log = host.run(script, &self.looks.renewed().within(LOOK_LIMIT)).await?;
        match journal::judge(&setup.redact(&log)) {
            Verdict::Failed(why) => Err(Error::refused(format!("k3s does not start: {why}"))),
            Verdict::Starting(complaint) => Ok(complaint),
        }
    }
}
