//! The look that an apply takes before each decision.

use futures_util::FutureExt;
use slipway_api::{Result, Retry};
use slipway_kubernetes::Claim;
use slipway_wait::Deadline;
use tokio::time::Instant;

use super::Forced;
use super::run::{PATIENCE, Run};
use crate::addresses::claimed_address;
use crate::{
    ClusterNode, Freshness, Health, Inventory, Machine, Mark, Member, ObservedPool, Power, Stage,
};

impl Run<'_> {
    pub async fn read_foreign_addresses(&mut self) -> Result<()> {
        if self.pool.spec.addresses.is_none() {
            return Ok(());
        }
        let retry =
            Retry::new(&self.deadline.renewed(), "Proxmox to list the VMs").outage_limit(PATIENCE);
        let mut marked = retry.race(|| self.pool.infrastructure.marked_addresses()).await?;
        self.observed.taken_addresses.extend(&marked);
        for address in self.observed.machines().filter_map(|it| it.mark.address) {
            marked.remove(&address);
        }
        self.foreign_addresses = marked;
        Ok(())
    }

    /// Whether a server has ever run that may still do so, as far as is known.
    pub fn expects_api(&self) -> bool {
        let is_new = self.observed.members.iter().all(|it| it.stage() == Stage::New);
        let spec = &self.pool.spec;
        let is_server = |it: &Member| it.stage() != Stage::New && it.machine.power != Power::Gone;
        let is_rebuilt =
            spec.has_external_datastore && !self.observed.members.iter().any(is_server);
        !(spec.is_control_plane() && (self.is_creating && is_new || is_rebuilt))
    }

    pub async fn look(&mut self, freshness: Freshness) -> Result<()> {
        let (deadline, began, before) =
            (self.deadline.renewed(), Instant::now(), boots(&self.observed));
        let mut retry =
            Retry::new(&deadline, "Proxmox and Kubernetes to report the state of the nodes");
        if !self.has_api_answered {
            retry = retry.outage_limit(PATIENCE * 2);
        }
        loop {
            // The apply may be what repairs the control plane, or what ends the cluster.
            let accepts_silence =
                !self.has_api_answered && self.may_lack_api() && began.elapsed() >= PATIENCE;
            let look = self.try_look(freshness, accepts_silence, &deadline).boxed();
            match deadline
                .race("Proxmox and Kubernetes to report the state of the nodes", look)
                .await?
            {
                Ok(()) => break,
                Err(failure) => retry.after(failure).await?,
            }
        }
        let now = boots(&self.observed);
        if before.iter().any(|it| !now.contains(it)) {
            self.gate.distrust_reports();
        }
        self.renewal.follow(self.observed.machines().filter(|_| self.is_creating));
        self.journal
            .connect(self.api.clone().filter(|_| self.observed.api_silence.is_none()))
            .await;
        Ok(())
    }

    async fn try_look(
        &mut self,
        freshness: Freshness,
        accepts_silence: bool,
        deadline: &Deadline,
    ) -> Result<()> {
        let pool = self.pool;
        let inventory = pool.inventory(&self.observed, &[], freshness, deadline).await?;
        self.observed = self.observed.succeeded_by(
            &pool.spec,
            inventory.clone(),
            Err("there is no cluster yet".into()),
        );
        let control_planes =
            pool.control_planes(&self.observed, Freshness::Current, deadline).await?;
        if self.api.is_none() || control_planes != self.control_planes {
            self.api = Some(pool.api(&control_planes)?);
            self.control_planes = control_planes;
        }
        if self.expects_api() {
            let api = self.api()?;
            match tokio::try_join!(api.nodes(), api.claims()) {
                Ok((nodes, claims)) => {
                    self.add_kubernetes(inventory, &nodes, &claims, deadline).await?
                }
                Err(silence) if accepts_silence => {
                    self.observed.api_silence = Some(silence.message)
                }
                Err(silence) => return Err(silence),
            }
        }
        self.observed.taken_addresses.extend(&self.foreign_addresses);
        let machines: Vec<_> = self.observed.machines().cloned().collect();
        self.observed.hosts = pool.infrastructure.hosts(&machines).await?;
        Ok(())
    }

    /// A Node or a claim may be all that is left of a machine.
    async fn add_kubernetes(
        &mut self,
        mut inventory: Inventory,
        nodes: &[ClusterNode],
        claims: &[Claim],
        deadline: &Deadline,
    ) -> Result<()> {
        let (pool, name) = (self.pool, &self.pool.spec.name);
        let lacks = |inventory: &Inventory, node: &str| {
            inventory.machines.iter().all(|it| it.mark.name != node)
        };
        let mut marks = nodes.iter().filter_map(|it| it.mark.as_ref());
        if marks.any(|it| it.pool == name.pool && lacks(&inventory, &it.name)) {
            inventory = pool.inventory(&self.observed, nodes, Freshness::Current, deadline).await?;
        }
        // Any machine that cannot be read may be the claim's, even under the ID of one that we knew.
        let is_unread = |it: &Machine| matches!(it.power, Power::Unreachable(_));
        let is_certain =
            inventory.unidentified.is_empty() && !inventory.machines.iter().any(is_unread);
        let claimed: Vec<_> =
            claims.iter().filter_map(|it| Some((claimed_address(it)?, &it.holder))).collect();
        // An imported node of another pool may have a name like those of this one.
        let is_anothers = |holder: &str| {
            let node = nodes.iter().find(|it| it.name == holder);
            node.is_some_and(|it| match &it.mark {
                Some(mark) => mark.pool != name.pool,
                None => it.health == Health::Healthy,
            })
        };
        for (address, holder) in &claimed {
            let is_own = name.number_of(holder).is_some() && !is_anothers(holder);
            if is_certain && is_own && lacks(&inventory, holder) {
                let mark =
                    Mark { uses_dhcp: false, ..pool.spec.new_mark(holder, Some(*address), None) };
                inventory.machines.push(Machine::of_mark(mark, Power::Gone));
            }
        }
        self.observed = pool.observation(&self.observed, inventory, Ok(nodes), deadline).await?;
        self.observed.taken_addresses.extend(claimed.iter().map(|(address, _)| address));
        let numbers = claimed.iter().filter_map(|(_, holder)| name.number_of(holder));
        self.observed.last_number = numbers.fold(self.observed.last_number, u32::max);
        self.has_api_answered = true;
        Ok(())
    }

    fn may_lack_api(&self) -> bool {
        let (spec, policy) = (&self.pool.spec, &self.pool.policy);
        spec.is_control_plane() || spec.size == 0 && matches!(policy.forced, Forced::All)
    }
}

fn boots(observed: &ObservedPool) -> std::collections::HashSet<(String, String)> {
    let nodes = observed.members.iter().filter_map(|it| it.node.as_ref());
    nodes.map(|it| (it.name.clone(), it.boot_id.clone())).collect()
}
