//! The steps that concern only a machine and its address.

use std::net::Ipv4Addr;

use slipway_api::{Error, Result, Retry};
use slipway_wait::Deadline;
use uuid::Uuid;

use super::run::Run;
use crate::addresses::claim_of;
use crate::{Creator, Hardware, Machine, Mark, Member, Stage, Step};

impl Run<'_> {
    /// For each step, the address of the machine that it creates. Each is claimed before its
    /// machine is made, since another state file may be choosing at the same time.
    pub async fn allot_addresses(&mut self, steps: &[Step]) -> Result<Vec<Option<Ipv4Addr>>> {
        let is_create = |step: &Step| matches!(step, Step::Create { .. });
        if steps.iter().any(is_create) {
            self.read_foreign_addresses().await?;
        }
        let numbers = steps.iter().filter_map(|it| self.pool.spec.name.number_of(it.node()));
        self.observed.last_number = numbers.fold(self.observed.last_number, u32::max);
        let mut addresses = Vec::new();
        for step in steps {
            let is_static = is_create(step) && self.pool.spec.addresses.is_some();
            addresses.push(if is_static {
                Some(self.claim_address(step.node()).await?)
            } else {
                None
            });
        }
        Ok(addresses)
    }

    async fn claim_address(&mut self, node: &str) -> Result<Ipv4Addr> {
        let (api, deadline) = (self.api()?, self.deadline.renewed());
        loop {
            let free = self.pool.spec.free_addresses(&self.observed.taken_addresses).next();
            let none = || {
                Error::refused(format!(
                    "No address of `network.addresses` is free for {node}. Add addresses to the \
                     range, then apply again."
                ))
            };
            let address = free.ok_or_else(none)?;
            self.observed.taken_addresses.insert(address);
            let (claim, retry) = (claim_of(address, node), Retry::new(&deadline, "Kubernetes"));
            if !self.expects_api() || retry.race(|| api.claim(&claim)).await? {
                return Ok(address);
            }
        }
    }

    pub async fn release_address(&self, mark: &Mark, deadline: &Deadline) -> Result<()> {
        let address = mark.static_address().filter(|_| self.observed.api_silence.is_none());
        let (Some(address), api) = (address, self.api()?) else { return Ok(()) };
        let claim = claim_of(address, &mark.name);
        Retry::new(deadline, "Kubernetes").race(|| api.release(&claim)).await
    }

    pub async fn create(
        &self,
        mark: Mark,
        host: &str,
        hardware: &Hardware,
        deadline: &Deadline,
    ) -> Result<()> {
        let infrastructure = &self.pool.infrastructure;
        let creator = self.is_creating.then(Creator::own);
        let mark = Mark { uuid: Uuid::new_v4().to_string(), creator, ..mark };
        infrastructure.fetch_boot_image(host, deadline).await?;
        let user_data = self.pool.distribution.user_data(&mark)?;
        let machine =
            infrastructure.create(&mark, host, hardware, user_data.as_ref(), deadline).await?;
        self.renewal.offer(&machine);
        self.boot(&machine, deadline).await
    }

    pub async fn start(
        &self,
        member: &Member,
        hardware: &Hardware,
        deadline: &Deadline,
    ) -> Result<()> {
        let (infrastructure, machine) = (&self.pool.infrastructure, &member.machine);
        if member.stage() == Stage::New {
            infrastructure.fetch_boot_image(&machine.host, deadline).await?;
        }
        if *hardware != machine.hardware {
            infrastructure.resize(machine, hardware, deadline).await?;
        }
        self.boot(machine, deadline).await?;
        match member.stage() {
            // The rest of an interrupted change may be what makes it healthy.
            Stage::Joined if !machine.mark.is_changing() => {
                self.await_node(member, false, true).await
            }
            Stage::Leaving => {
                let api = self.api()?;
                Retry::new(deadline, "Kubernetes").race(|| api.claims()).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    async fn boot(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        let infrastructure = &self.pool.infrastructure;
        if machine.mark.id.is_none() {
            infrastructure
                .edit_mark(machine, &|mark| mark.id = Some(machine.id.clone()), deadline)
                .await?;
        }
        infrastructure.start(machine, deadline).await
    }

    pub async fn delete(
        &self,
        member: &Member,
        heir: Option<&Member>,
        kept_disks: &[String],
        deadline: &Deadline,
    ) -> Result<()> {
        let (infrastructure, machine) = (&self.pool.infrastructure, &member.machine);
        if let Some(heir) = heir {
            infrastructure.stop(machine, true, deadline).await?;
            infrastructure.move_disks(kept_disks, machine, &heir.machine, deadline).await?;
        }
        infrastructure.delete(machine, deadline).await?;
        self.release_address(&machine.mark, deadline).await
    }
}
