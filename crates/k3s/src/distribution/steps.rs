//! The steps that the membership engine asks for.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use slipway_api::{Error, Kind, Result};
use slipway_membership::{
    DatastoreStatus, Distribution, EtcdMember, Goal, NodeApi, NodeChange, Presence, Survey, Work,
};

use super::{Driver, Task};
use crate::K3sRole;
use crate::api::Health;
use crate::etcd::Etcd;
use crate::script::Script;
use crate::setup::Entry;

impl Driver {
    async fn run(&self, script: Script, work: &Work) -> Result<()> {
        match self.task.host.run(script, &work.deadline).await {
            Err(error) if error.kind == Kind::Failed => {
                Err(Error::new(Kind::Failed, self.task.setup.redact(&error.message)))
            }
            outcome => outcome.map(drop),
        }
    }

    fn files(&self, script: Script, entry: &Entry) -> Script {
        self.task.setup.put_entry(self.task.put_files(script.call("prepare_folders", &[])), entry)
    }

    async fn start(&self, entry: &Entry, work: &Work) -> Result<()> {
        let script = self.task.setup.script().line("will_restart=yes");
        let script = self.files(script, entry).call("install_binary", &[]).call("record", &[]);
        self.run(script.call("restart_service", &[]), work).await?;
        self.memory().started = true;
        Ok(())
    }

    /// An agent prefers the endpoint, which outlives any one server. A server prefers another: a
    /// load balancer could send it to itself.
    async fn entry(&self, survey: &Survey) -> Entry {
        let Task { setup, .. } = &self.task;
        if setup.role == K3sRole::Agent && matches!(self.api.endpoint.health().await, Health::Ready)
        {
            return Entry::Usual;
        }
        let is_healthy = |server: &&crate::K3sAddress| {
            survey.control_planes.iter().any(|it| it.address == server.as_str() && it.is_healthy())
        };
        let other = self.task.known_servers().find(is_healthy);
        other.map_or(Entry::Usual, |server| Entry::Through(setup.cluster.url_of(server)))
    }
}

#[async_trait]
impl Distribution for Driver {
    async fn observe(&self, others: &[String]) -> Result<Survey> {
        self.survey(others).await
    }

    /// For a node that was ailing already. The survey explains one that this operation started.
    async fn diagnose(&self, survey: &Survey, work: &Work) -> Result<Option<String>> {
        let is_ailing = survey.target.is_installed() && !survey.target.is_healthy();
        if !is_ailing && matches!(survey.datastore, DatastoreStatus::Unknown) {
            return Ok(self.etcd.as_ref().and_then(Etcd::failure));
        }
        if !is_ailing || self.task.goal == Goal::Absent || self.memory().started {
            return Ok(None);
        }
        if !self.memory().has_marked_log {
            self.run(self.task.setup.script().call("mark_log", &[]), work).await?;
            self.memory().has_marked_log = true;
        }
        self.complaint().await
    }

    fn machine_has_stopped(&self) {
        self.task.host.disconnect();
        if self.task.goal == Goal::Absent {
            self.memory().lost = Some(Presence::Silent("its machine is off".into()));
        }
    }

    async fn addresses(&self) -> Vec<IpAddr> {
        self.memory().addresses.clone()
    }

    fn kubernetes(&self) -> Option<&dyn NodeApi> {
        Some(&self.api.kubernetes)
    }

    async fn install(&self, survey: &Survey, work: &Work) -> Result<()> {
        if survey.control_planes.iter().any(|server| server.is_healthy()) {
            self.api.forget_password(&self.task.name).await?;
        }
        self.start(&self.entry(survey).await, work).await
    }

    async fn bootstrap(&self, _on: &str, work: &Work) -> Result<()> {
        self.start(&Entry::Bootstrap, work).await
    }

    async fn apply(&self, survey: &Survey, work: &Work) -> Result<()> {
        let Task { setup, name, .. } = &self.task;
        self.note_cluster().await;
        if self.memory().may_resume {
            self.run(setup.script().call("mark_log", &[]), work).await?;
            self.memory().started = true;
            return Ok(());
        }
        let entry = match setup.role {
            K3sRole::Server => Entry::Usual,
            K3sRole::Agent => self.entry(survey).await,
        };
        if survey.change != NodeChange::Live {
            return self.start(&entry, work).await;
        }
        self.run(self.files(setup.script(), &entry).call("record", &[]), work).await?;
        if survey.control_planes.iter().any(|server| server.is_healthy()) {
            self.api.mark(name, |node| self.task.patch_for(node)).await?;
        }
        Ok(())
    }

    /// The binary stays: a newer k3s may already have changed the data.
    async fn roll_back(&self, work: &Work) -> Result<()> {
        let Task { setup, host, .. } = &self.task;
        let probe = host.ask(setup.script().call("probe", &[]), &work.deadline).await?;
        if probe.is_unfinished() && !probe.has("first_install") {
            self.run(setup.script().call("undo_change", &[]), work).await?;
            work.warn(
                "The node's previous k3s configuration files were restored, and k3s was \
                 restarted with them. The k3s binary is never rolled back.",
            );
        }
        Ok(())
    }

    async fn snapshot(&self, folder: &Path, work: &Work) -> Result<PathBuf> {
        self.save_snapshot(folder, &work.deadline).await
    }

    async fn snapshot_on_host(&self, work: &Work) -> Result<()> {
        let setup = &self.task.setup;
        self.run(setup.script().call("save_snapshot", &[&setup.local_url().to_string()]), work)
            .await
    }

    async fn hand_over(&self, _: &Work) -> Result<()> {
        self.move_leader().await
    }

    async fn remove_member(&self, member: &EtcdMember, survey: &Survey, work: &Work) -> Result<()> {
        let is_own = member.address.as_ref() == Some(&survey.target.address);
        if !is_own || !matches!(survey.target.presence, Presence::Installed { .. }) {
            return self.remove(member).await;
        }
        // k3s exits when its member is removed. Started again, it would join anew.
        let script = self.task.setup.script();
        self.run(script.clone().call("forbid_restarts", &[]), work).await?;
        self.remove(member).await?;
        self.run(script.call("retire_service", &[]), work).await
    }

    async fn wipe(&self, work: &Work) -> Result<()> {
        self.run(self.task.setup.script().with_tools().call("uninstall", &[]), work).await
    }
}
