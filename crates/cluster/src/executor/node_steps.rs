//! The steps that go through the membership engine.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use slipway_api::{Error, Kind, Result, Retry};
use slipway_membership::run_job;
use slipway_wait::Deadline;

use super::hosted::{Hosted, Offline, Progress};
use super::run::Run;
use crate::addresses::claim_of;
use crate::{
    ClusterNode, Contact, Hardware, Health, Machine, Mark, Member, NodeTask, PoolNode, Power, Stage,
};

impl Run<'_> {
    pub async fn join(&self, member: &Member, deadline: &Deadline) -> Result<()> {
        let (infrastructure, machine) = (&self.pool.infrastructure, &member.machine);
        let address = self.address_of(member, deadline).await?;
        // Before it gets a config, so that a removal knows whether there is a node to remove, and
        // the mark names no config that it may not have.
        let (spec, mark) = (&self.pool.spec, &machine.mark);
        if mark.address != Some(address) || mark.digests.node != spec.digests.node {
            let edit = |mark: &mut Mark| {
                mark.address = Some(address);
                if mark.digests.node != spec.digests.node {
                    mark.digests.node.clear();
                }
            };
            infrastructure.edit_mark(machine, &edit, deadline).await?;
        }
        let machine = &self.verified(machine, address, deadline).await?;
        let is_configured = !member.joins_as_it_is(spec);
        if is_configured {
            self.run(NodeTask::Join, machine, address, None, 1).await?;
        }
        let deadline = &deadline.renewed();
        let claim = async {
            // The first control planes took their addresses before there was an API.
            let Some(address) = machine.mark.static_address() else { return Ok(()) };
            let (api, claim) = (self.api()?, claim_of(address, member.name()));
            Retry::new(deadline, "Kubernetes").race(|| api.claim(&claim)).await.map(drop)
        };
        let release = infrastructure.release_boot_image(machine, deadline);
        let (claimed, released, healthy) =
            tokio::join!(claim, release, self.await_node(member, is_configured, false));
        claimed.and(released).and(healthy)?;
        let joined = |mark: &mut Mark| {
            mark.stage = Stage::Joined;
            if !is_configured {
                mark.digests.node.clear();
            }
        };
        self.settle(machine, &joined).await
    }

    /// With its own host key in its mark, if its distribution has use for one.
    async fn verified(
        &self,
        machine: &Machine,
        address: Ipv4Addr,
        deadline: &Deadline,
    ) -> Result<Machine> {
        let (pool, mut machine) = (self.pool, machine.clone());
        while let Some(key) = pool
            .distribution
            .next_host_key(PoolNode::of(&machine.mark, address, &[]), deadline)
            .await?
        {
            machine.mark.host_key = Some(key);
            let record = |mark: &mut Mark| mark.host_key.clone_from(&machine.mark.host_key);
            pool.infrastructure.edit_mark(&machine, &record, deadline).await?;
        }
        // Its user data has served.
        if machine.mark.host_key.is_some() {
            pool.infrastructure.release_boot_image(&machine, deadline).await?;
        }
        Ok(machine)
    }

    pub async fn update(
        &self,
        member: &Member,
        resize: Option<&Hardware>,
        at_once: usize,
    ) -> Result<()> {
        let (spec, machine, deadline) =
            (&self.pool.spec, &member.machine, &self.deadline.renewed());
        let infrastructure = &self.pool.infrastructure;
        if machine.mark.digests.machine != spec.digests.machine {
            infrastructure
                .edit_mark(machine, &|mark| mark.digests.machine.clear(), deadline)
                .await?;
            infrastructure.configure(machine, deadline).await?;
        }
        // Before a disk is added, so that taking the edit back takes the disk away.
        if !machine.mark.has_settings(spec) || machine.mark.hardware != spec.hardware {
            infrastructure.edit_mark(machine, &|mark| mark.record_settings(spec), deadline).await?;
        }
        // A node that another installer has set up would restart to get its files from us.
        if resize.is_none() && member.has_config_of(spec) {
            return Ok(());
        }
        // The engine restarts only a node that answers, and the last resize may be why it does not.
        let is_dead = member.is_down() || member.health == Health::Unseen && spec.size == 1;
        if let Some(hardware) = resize.filter(|_| is_dead && machine.mark.is_changing()) {
            infrastructure.stop(machine, true, deadline).await?;
            infrastructure.resize(machine, hardware, deadline).await?;
            infrastructure.start(machine, deadline).await?;
            return self.change(member, None, at_once).await;
        }
        self.change(member, resize.cloned().map(Offline::Resize), at_once).await
    }

    pub async fn migrate(&self, member: &Member, host: &str, restarts: bool) -> Result<()> {
        if restarts {
            return self.change(member, Some(Offline::Migrate(host.into())), 1).await;
        }
        self.pool.infrastructure.migrate(&member.machine, host, &self.deadline.renewed()).await
    }

    async fn change(
        &self,
        member: &Member,
        offline: Option<Offline>,
        at_once: usize,
    ) -> Result<()> {
        let machine = &member.machine;
        let address = self.address_of(member, &self.deadline.renewed()).await?;
        let task = NodeTask::Update { is_resumed: machine.mark.is_changing() };
        let hosted = self.run(task, machine, address, offline, at_once).await?;
        self.await_node(member, true, hosted.progress.has_restarted.load(Relaxed)).await?;
        self.settle(machine, &|mark| mark.address = Some(address)).await
    }

    pub async fn remove(&self, member: &Member, at_once: usize) -> Result<()> {
        let (infrastructure, machine) = (&self.pool.infrastructure, &member.machine);
        self.guard_volumes(&[member.name()]).await?;
        let task = NodeTask::Remove { has_joined: member.stage() != Stage::New };
        let mut is_off = machine.power != Power::On;
        if let Some(address) = member.address().filter(|_| !self.is_succeeded(machine)) {
            is_off |= self
                .run(task, machine, address, None, at_once)
                .await?
                .progress
                .is_off
                .load(Relaxed);
        }
        let deadline = &self.deadline.renewed();
        if !is_off {
            infrastructure
                .edit_mark(machine, &|mark| mark.stage = Stage::Leaving, deadline)
                .await?;
            infrastructure.stop(machine, false, deadline).await?;
            // It was not seen to stop as a node, so it may have joined in the meantime.
            if let Some(address) = member.address() {
                let stopped = Machine { power: Power::Off, ..machine.clone() };
                self.run(task, &stopped, address, None, at_once).await?;
            }
        }
        match &machine.power {
            Power::Gone => self.release_address(&machine.mark, deadline).await,
            Power::Unreachable(why) => {
                self.warn(format!(
                    "{} was removed from the cluster, but its VM could not be deleted: {why}. \
                     The first apply that can reach the VM deletes it. See \
                     docs/runbooks/hypervisors.md in Slipway's manual.",
                    member.name()
                ));
                Ok(())
            }
            Power::On | Power::Off => infrastructure
                .edit_mark(machine, &|mark| mark.stage = Stage::Left, deadline)
                .await
                .map(drop),
        }
    }

    /// Whether only a state from before a killed apply remembers it. Its address is freed last, so
    /// another machine has that only after its removal, and the engine would take the one for the other.
    fn is_succeeded(&self, machine: &Machine) -> bool {
        let Some(address) = machine.mark.static_address() else { return false };
        let mut existing = self.observed.machines().filter(|it| it.power != Power::Gone);
        machine.power == Power::Gone && existing.any(|it| it.mark.address == Some(address))
    }

    async fn run(
        &self,
        task: NodeTask,
        machine: &Machine,
        address: Ipv4Addr,
        offline: Option<Offline>,
        at_once: usize,
    ) -> Result<Arc<Hosted>> {
        let (pool, mark) = (self.pool, &machine.mark);
        let mut control_planes = self.control_planes.clone();
        match control_planes.iter_mut().find(|it| it.address == address) {
            _ if !pool.spec.is_control_plane() => {}
            Some(own) => *own = Contact::of(mark, address),
            None => control_planes.push(Contact::of(mark, address)),
        }
        let node = PoolNode::of(mark, address, &control_planes);
        let mut job = pool.distribution.job(task, node, self.deadline.renewed()).await?;
        if machine.power == Power::Off {
            job.distribution.machine_has_stopped();
        }
        let hosted = Arc::new(Hosted {
            node: job.distribution,
            machine: machine.clone(),
            infrastructure: pool.infrastructure.clone(),
            api: self.api()?,
            journal: self.journal.clone(),
            deadline: self.deadline.clone(),
            is_leaving: matches!(task, NodeTask::Remove { .. }),
            offline,
            progress: Progress::default(),
        });
        job.distribution = hosted.clone();
        job.max_unavailable = at_once.try_into().unwrap_or(u32::MAX);
        job.drain_limit = pool.policy.drain_timeout;
        job.wanted.is_forced = hosted.is_leaving && pool.policy.is_forced(mark);
        let outcome = run_job(&self.coordinator, job).await;
        outcome.warnings.iter().for_each(|it| self.warn(format!("{}: {it}", mark.name)));
        outcome.result.map(|()| hosted)
    }

    pub async fn address_of(&self, member: &Member, deadline: &Deadline) -> Result<Ipv4Addr> {
        if let Some(address) = member.machine.mark.static_address() {
            return Ok(address);
        }
        let ask = || async {
            let leased = self.pool.infrastructure.leased_address(&member.machine).await?;
            leased.ok_or_else(|| {
                Error::new(
                    Kind::Unavailable,
                    "the QEMU guest agent in its VM reports no IPv4 address",
                )
            })
        };
        Retry::new(deadline, format!("{} to get a DHCP lease", member.name())).race(ask).await
    }

    /// Health counts only if it was reported after the change.
    pub async fn await_node(
        &self,
        member: &Member,
        is_current: bool,
        has_rebooted: bool,
    ) -> Result<()> {
        let (api, wanted) = (self.api()?, self.pool.spec.versions);
        let old_boot = member.node.as_ref().map(|it| &it.boot_id).filter(|_| has_rebooted);
        let look = || async {
            let nodes = api.nodes().await?;
            let problem = match nodes.iter().find(|it| it.name == member.name()) {
                None => Some("it has not registered a Node in Kubernetes yet".into()),
                Some(node) if old_boot == Some(&node.boot_id) => {
                    Some("its Node has not reported since the restart".into())
                }
                Some(node) if is_current && node.kubernetes() < Some(wanted.kubernetes) => {
                    Some(format!("its Node still reports {}", node.kubelet))
                }
                Some(node)
                    if is_current
                        && node.system_version().is_some_and(|it| Some(it) < wanted.system) =>
                {
                    Some(format!("its Node still reports {}", node.system))
                }
                Some(node) => node
                    .health_given(self.pool.spec.installs_cni || ClusterNode::has_cni(&nodes))
                    .problem()
                    .map(String::from),
            };
            problem.map_or(Ok(()), |why| Err(Error::new(Kind::Unavailable, why)))
        };
        Retry::new(&self.deadline.renewed(), format!("{} to be Ready", member.name()))
            .race(look)
            .await
    }

    /// Records that the node is as the spec has it. The Node's copy of the mark is written first,
    /// since nothing would come back for it.
    pub async fn settle(&self, machine: &Machine, edit: &(dyn Fn(&mut Mark) + Sync)) -> Result<()> {
        let (api, deadline) = (self.api()?, &self.deadline.renewed());
        let edit = |mark: &mut Mark| {
            mark.digests.node.clone_from(&self.pool.spec.digests.node);
            edit(mark);
        };
        let mut copy = Mark { id: Some(machine.id.clone()), creator: None, ..machine.mark.clone() };
        edit(&mut copy);
        Retry::new(deadline, "Kubernetes").race(|| api.annotate(&copy)).await?;
        self.pool.infrastructure.edit_mark(machine, &edit, deadline).await.map(drop)
    }
}
