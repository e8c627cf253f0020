//! One node during one operation: how the membership engine sees it and acts on it.

use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use slipway_api::{Error, Kind, Result};
use slipway_membership::Goal;
use slipway_wait::Deadline;

use super::Task;
use super::silent_servers::SilentServers;
use crate::api::Api;
use crate::cluster::SharedSettings;
use crate::etcd::Etcd;
use crate::startup::Heartbeats;
use crate::{Host, K3sCluster, K3sConfig, K3sDatastore, K3sRole, K3sVersion, Probe, Releases};

pub(crate) struct Driver {
    pub(super) task: Task,
    pub(super) api: Api,
    pub(super) etcd: Option<Etcd>,
    pub(super) silent_servers: SilentServers,
    /// Ends at Ctrl-C, and is renewed for each look.
    pub(super) looks: Deadline,
    memory: Mutex<Memory>,
}

/// What this operation knows and the host cannot tell.
#[derive(Default)]
pub(super) struct Memory {
    pub version: Option<K3sVersion>,
    /// Whether this operation has started the service, so that it is now waited for.
    pub started: bool,
    /// Whether the last look found k3s started by an earlier run, which never saw it healthy.
    pub may_resume: bool,
    /// Whether k3s must restart though no file shows it.
    pub must_restart: bool,
    pub heartbeats: Heartbeats,
    /// What the servers said of their cluster before this one restarted.
    pub cluster_uids: Vec<String>,
    /// Whether the log is read from when this operation began to wait for a k3s that already ran.
    pub has_marked_log: bool,
    /// The host's own, at the last look.
    pub addresses: Vec<IpAddr>,
    /// Why a host that is to go could not be asked. It is not asked again.
    pub lost: Option<slipway_membership::Presence>,
}

impl Driver {
    pub async fn new(task: Task, deadline: &Deadline) -> Result<Self> {
        let cluster = &task.setup.cluster;
        let has_etcd =
            task.setup.role == K3sRole::Server && cluster.datastore == K3sDatastore::Etcd;
        // The login of a server that goes has the key of a machine that may be replaced.
        if task.setup.role == K3sRole::Server && task.goal == Goal::Present {
            task.connections.register(&task.address, &task.host);
        }
        // A host that is never logged in to forwards nothing, so no request ends with its machine.
        let way = if task.is_pooled { Host::new(task.host.login()) } else { task.host.clone() };
        Ok(Self {
            api: Api::open(&way, cluster, &task.outgoing).await?,
            etcd: has_etcd
                .then(|| Etcd::new(task.host.clone(), task.address.clone(), cluster))
                .transpose()?,
            silent_servers: SilentServers::new(&task),
            looks: deadline.clone(),
            memory: Mutex::default(),
            task,
        })
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the host to boot, and refuses one that is another's. Changes nothing.
    pub async fn await_host(&self, deadline: &Deadline) -> Result<Probe> {
        let Task { setup, host, address, .. } = &self.task;
        host.await_boot(setup.script().call("probe", &[]), deadline).await?;
        let script = setup.script().call("check_host", &[]).call("probe_all", &[]);
        let probe = host.ask(script, deadline).await?;
        // The first change drops what another installer put in the service's flags.
        let is_inherited = probe.has_service(setup.role) && !probe.is_managed();
        let inherited = if is_inherited { probe.whole_config() } else { K3sConfig::default() };
        let found = match inherited.text("data-dir") {
            Some(_) => inherited.data_dir(),
            None => probe.text("data_dir").into(),
        };
        let wanted = setup.data_dir();
        let is_in_use = probe.has_joined() && probe.has_service(setup.role);
        let obstacle = probe.why_foreign(setup.role, &setup.cluster);
        let obstacle = obstacle.or_else(|| inherited.why_unmanageable()).or_else(|| {
            let name = probe.node_name();
            if found != wanted {
                Some(format!("its data is in {found}, and `data-dir` would now be {wanted}"))
            } else {
                (is_in_use && name != self.task.name)
                    .then(|| format!("it is already in the cluster under the name {name}"))
            }
        });
        let shared = SharedSettings::of(&probe, &setup.cluster.config);
        match obstacle.or_else(|| shared?.obstacle_to(&setup.cluster)) {
            Some(why) => Err(Error::refused(format!(
                "The host of {} ({address}) was not changed, because {why}.",
                self.task.name
            ))),
            None => Ok(probe),
        }
    }

    /// An agent gets a note on its host, since the state may take its change before it has
    /// restarted. A server's never does, and a note would outlive an edit that is taken back.
    pub async fn require_restart(&self, deadline: &Deadline) -> Result<()> {
        let Task { setup, host, .. } = &self.task;
        if setup.role == K3sRole::Server {
            self.memory().must_restart = true;
            return Ok(());
        }
        host.run(setup.script().call("require_restart", &[]), deadline).await.map(drop)
    }

    /// Refuses an agent whose servers still have a setting of `before` that it would learn.
    pub async fn check_servers_have_left(&self, before: &K3sCluster) -> Result<()> {
        let servers = self.api.nodes_with_role("control-plane").await?;
        let Some(why) = before.lags_behind(&self.task.setup.cluster, &servers) else {
            return Ok(());
        };
        Err(Error::refused(format!(
            "An agent must restart after the servers, but {why}. With -parallelism=1 they cannot \
             start while the agent waits. Apply again, or use a parallelism of 2 or more."
        )))
    }

    /// The oldest version among the servers, if the cluster runs.
    pub async fn cluster_version(&self) -> Option<K3sVersion> {
        let servers = self.api.nodes_with_role("control-plane").await.ok()?;
        servers.iter().filter_map(|server| server.version()).min()
    }

    /// Brings a release to the host, beside what runs, so that the lock is held briefly. With
    /// `airgap` the binary and the images come from this machine.
    pub async fn stage(
        &self,
        probe: &Probe,
        version: K3sVersion,
        airgap: bool,
        releases: &Releases,
        deadline: &Deadline,
    ) -> Result<()> {
        self.memory().version = Some(version);
        let Task { setup, host, .. } = &self.task;
        let (arch, is_new) = (probe.text("arch"), probe.version() != Some(version));
        let send = async |file: &str, script: crate::script::Script| {
            let fetched = releases.fetch(version, arch, file, deadline).await?;
            let path = host.ask(script, deadline).await?.text("path").to_owned();
            let unreadable =
                |cause| Error::new(Kind::Failed, format!("cannot read {file}: {cause}"));
            let content = tokio::fs::File::open(fetched.path()).await.map_err(unreadable)?;
            host.upload(&path, content, deadline).await?;
            Ok::<_, Error>((path, fetched.sha256().to_owned()))
        };
        let work = async {
            let url = releases.url(version).filter(|_| !airgap && probe.has("curl"));
            let script = match url {
                // What an abandoned upgrade left must not be installed.
                _ if !is_new => setup.script().line(r#"rm -rf "${staged%/*}""#),
                Some(url) => {
                    setup.download_script().call("fetch_binary", &[&url, &version.to_string()])
                }
                None => {
                    let place = setup.script().line("make_stage; say path $staged");
                    let (_, sum) = send(probe.text("binary"), place).await?;
                    setup.script().call("accept_binary", &[&sum, &version.to_string()])
                }
            };
            host.run(script, deadline).await?;
            if airgap && (is_new || !probe.has("images")) {
                let file = format!("k3s-airgap-images-{arch}.tar.zst");
                let agent = format!("{}/agent", setup.data_dir());
                let folder = format!("{agent}/images");
                let place = (setup.script().call("mkdir", &["-p", &folder]))
                    .call("say", &["path", &format!("{agent}/.images-next")]);
                let (path, sum) = send(&file, place).await?;
                let script = setup.script().call("verify", &[&path, &sum, &file]);
                host.run(script.call("mv", &[&path, &format!("{folder}/{file}")]), deadline)
                    .await?;
            }
            Ok(())
        };
        work.await.map_err(|error: Error| {
            let why = setup.redact(&error.to_string());
            Error::new(Kind::Failed, format!("cannot get {}: {why}", releases.describe(version)))
        })
    }

    /// After a failed install. A server that has no data yet could bootstrap a cluster at any later
    /// moment, and the others would wait for it until then.
    pub async fn give_up(&self) {
        let Task { setup, host, connections, address, .. } = &self.task;
        if setup.role == K3sRole::Agent || !self.memory().started {
            return;
        }
        connections.report_failure(&self.task.name, address);
        let deadline = self.looks.renewed();
        let found = host.ask(setup.script().call("probe", &[]), &deadline).await;
        if found.is_ok_and(|probe| !probe.holds_data(&setup.cluster.datastore)) {
            host.run(setup.script().call("retire_service", &[]), &deadline).await.ok();
            self.remove_own_learner().await;
        }
    }
}
