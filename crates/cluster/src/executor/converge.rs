//! The loop of one apply: observe, decide, and then wait or take a wave of steps.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use slipway_api::{Error, Result, Retry};
use slipway_membership::Coordinator;
use slipway_wait::{Deadline, Wait};

use super::creator::Renewal;
use super::journal::Journal;
use super::{Forced, Outcome, Permit, Pool};
use crate::addresses::claimed_address;
use crate::planner::{Decision, next};
use crate::{
    ClusterApi, Freshness, Machine, Mark, ObservedPool, Power, Stage, Step, check_versions,
    forecast,
};

/// For a server that does not answer when the apply begins.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// A step that keeps succeeding and keeps being called for is not working.
const MOST_REPEATS: usize = 3;
/// A look asks about every machine.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(super) struct Run<'a> {
    pub pool: &'a Pool,
    pub permit: Permit,
    pub is_creating: bool,
    pub deadline: &'a Deadline,
    pub observed: ObservedPool,
    pub control_planes: Vec<Ipv4Addr>,
    /// In the marks of other pools and clusters.
    pub foreign_addresses: BTreeSet<Ipv4Addr>,
    pub coordinator: Coordinator,
    pub journal: Arc<Journal>,
    pub renewal: Arc<Renewal>,
    api: Option<Arc<dyn ClusterApi>>,
    has_api_answered: bool,
    warnings: Mutex<Vec<String>>,
}

impl<'a> Run<'a> {
    pub fn new(
        pool: &'a Pool,
        observed: ObservedPool,
        permit: Permit,
        is_creating: bool,
        deadline: &'a Deadline,
    ) -> Self {
        Self {
            pool,
            permit,
            is_creating,
            deadline,
            observed,
            control_planes: Vec::new(),
            foreign_addresses: BTreeSet::new(),
            coordinator: Coordinator::of_pool(&pool.spec.name.pool),
            journal: Arc::default(),
            renewal: Arc::default(),
            api: None,
            has_api_answered: false,
            warnings: Mutex::default(),
        }
    }

    pub async fn finish(mut self) -> Outcome {
        let (pool, renewal, deadline) = (self.pool, self.renewal.clone(), self.deadline);
        let mut result = tokio::select! {
            result = self.converge().boxed() => result,
            never = renewal.keep_up(pool, deadline) => never,
        };
        if result.is_ok() && self.is_creating {
            result = self.end_create().await;
        }
        if !deadline.is_cancelled()
            && let Err(failure) =
                pool.delete_boot_images(&deadline.renewed().within(PATIENCE * 3)).await
            && result.is_ok()
        {
            self.warn(format!("A boot image may be left over: {failure}"));
        }
        let warnings = self.warnings.into_inner().unwrap_or_else(PoisonError::into_inner);
        Outcome { result, observed: self.observed, warnings }
    }

    pub fn api(&self) -> Result<Arc<dyn ClusterApi>> {
        self.api.clone().map_or_else(|| self.pool.distribution.api(&self.control_planes), Ok)
    }

    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    async fn converge(&mut self) -> Result<()> {
        self.look(Freshness::Settled).await?;
        self.prepare().await?;
        let mut repeats = HashMap::<String, usize>::new();
        let mut waiting: Option<Wait> = None;
        loop {
            let obstacle = match next(&self.pool.spec, &self.observed) {
                Decision::Done => return Ok(()),
                Decision::Refuse(why) => return Err(Error::refused(why)),
                Decision::Wait(why) => why,
                Decision::Take { steps, gated, caveats } => {
                    steps.iter().try_for_each(|step| self.check_permit(step))?;
                    if let Some(failure) = self.failing_check(gated).await? {
                        self.journal.record_once(steps[0].node(), "Waiting", &failure).await;
                        failure
                    } else {
                        for step in &steps {
                            let count = repeats.entry(step.to_string()).or_default();
                            *count += 1;
                            if *count > MOST_REPEATS {
                                return Err(Error::refused(format!(
                                    "This step keeps having no effect: {step}."
                                )));
                            }
                        }
                        caveats.iter().for_each(|caveat| tracing::warn!("{caveat}"));
                        self.take_all(&steps).await?;
                        waiting = None;
                        self.look(Freshness::Current).await?;
                        continue;
                    }
                }
            };
            let what = "the cluster to be ready for the next node";
            let wait = waiting.get_or_insert_with(|| self.deadline.renewed().waiting_for(what));
            wait.pause(obstacle).await?;
            wait.race(tokio::time::sleep(BETWEEN_LOOKS)).await?;
            self.look(Freshness::Current).await?;
        }
    }

    /// Finds what would stop the apply half-way, while nothing has changed yet.
    async fn prepare(&mut self) -> Result<()> {
        let pool = self.pool;
        if !self.is_creating || self.observed.members.iter().any(|it| it.stage() != Stage::New) {
            self.coordinator.meet_bootstrap();
        }
        check_versions(&pool.spec, &self.observed).map_err(|fault| Error::refused(fault.reason))?;
        let mut ahead = forecast(&pool.spec, &self.observed);
        if ahead.steps.iter().any(|it| matches!(it, Step::Create { .. })) {
            self.read_foreign_addresses().await?;
            ahead = forecast(&pool.spec, &self.observed);
        }
        // What comes before a refusal may be the repair that the cluster needs most.
        if let Some(why) = ahead.refusal.as_ref().filter(|_| ahead.steps.is_empty()) {
            return Err(Error::refused(why));
        }
        // The first steps may be what brings Kubernetes back, and each removal checks again.
        if self.observed.api_silence.is_none() {
            self.guard_volumes(&ahead.removed_nodes()).await?;
        }
        let configures =
            |it: &Step| matches!(it, Step::Create { .. } | Step::Join { .. } | Step::Update { .. });
        if ahead.steps.iter().any(configures) {
            pool.check_control_plane_leads(&self.observed)?;
        }
        if ahead.steps.iter().any(|it| self.needs_images(it)) {
            pool.distribution.prepare(&self.deadline.renewed()).await?;
        }
        // Where a machine goes before its replacement comes, a failed download must come first.
        let mut hosts = BTreeSet::new();
        for step in &ahead.steps {
            if let Step::Create { host, .. } = step {
                hosts.insert(host);
            }
        }
        let deadline = &self.deadline.renewed();
        let downloads =
            hosts.into_iter().map(|host| pool.infrastructure.fetch_boot_image(host, deadline));
        join_all(downloads).await.into_iter().collect()
    }

    /// A resize must not depend on where the images come from.
    fn needs_images(&self, step: &Step) -> bool {
        let applied = self.observed.member(step.node()).map(|it| &it.machine.mark.digests.node);
        match step {
            Step::Update { .. } => applied != Some(&self.pool.spec.digests.node),
            _ => matches!(step, Step::Create { .. } | Step::Join { .. }),
        }
    }

    fn check_permit(&self, step: &Step) -> Result<()> {
        let loses_kept_disk = matches!(step, Step::Delete { node, lost_disks, .. }
            if lost_disks.iter().any(|it| self.pool.spec.kept_disks.contains(it))
                && self.permit.loses_kept_disks.as_ref().is_some_and(|all| !all.contains(node)));
        // No refresh reads the claims, so no plan shows one that never got its machine.
        let is_claim = self.observed.member(step.node()).is_some_and(|it| it.machine.id.is_empty());
        if loses_kept_disk || step.changes_machines() && !is_claim && !self.permit.changes_machines
        {
            return Err(Error::refused(format!(
                "The pool has changed since the plan, which did not show this step: {step}. Plan again."
            )));
        }
        Ok(())
    }

    async fn failing_check(&self, is_gated: bool) -> Result<Option<String>> {
        let (api, deadline) = (self.api()?, self.deadline.renewed());
        let checks = self.pool.policy.checks.iter().filter(|_| is_gated);
        let verdicts = join_all(checks.map(|check| check.failure(&*api)));
        let verdicts = deadline.race("the health checks", verdicts).await?.into_iter();
        Ok(verdicts.filter_map(|it| it.unwrap_or_else(|silence| Some(silence.message))).next())
    }

    pub async fn guard_volumes(&self, leaving: &[&str]) -> Result<()> {
        // No pod has run where there has never been a cluster.
        if !self.expects_api() {
            return Ok(());
        }
        let api = self.api()?;
        let look = || self.pool.volume_at_risk(leaving, &self.observed, api.clone());
        let retry = Retry::new(&self.deadline.renewed(), "Kubernetes").outage_limit(PATIENCE);
        let at_risk =
            retry.race(look).await.map_err(|it| it.context("cannot check for local volumes"))?;
        at_risk.map_or(Ok(()), |why| Err(Error::refused(why)))
    }

    pub async fn read_foreign_addresses(&mut self) -> Result<()> {
        if self.pool.spec.addresses.is_none() {
            return Ok(());
        }
        let retry =
            Retry::new(&self.deadline.renewed(), "the list of machines").outage_limit(PATIENCE);
        let mut marked = retry.race(|| self.pool.infrastructure.marked_addresses()).await?;
        self.observed.taken_addresses.extend(&marked);
        for address in self.observed.machines().filter_map(|it| it.mark.address) {
            marked.remove(&address);
        }
        self.foreign_addresses = marked;
        Ok(())
    }

    /// Whether the cluster has been bootstrapped, as far as is known.
    pub fn expects_api(&self) -> bool {
        let is_new = self.observed.members.iter().all(|it| it.stage() == Stage::New);
        !(self.is_creating && self.pool.spec.is_control_plane() && is_new)
    }

    async fn look(&mut self, freshness: Freshness) -> Result<()> {
        let deadline = self.deadline.renewed();
        let mut retry = Retry::new(&deadline, "a look at the pool");
        if !self.has_api_answered {
            retry = retry.outage_limit(PATIENCE);
        }
        loop {
            match deadline
                .race("a look at the pool", self.try_look(freshness, &deadline).boxed())
                .await?
            {
                Ok(()) => break,
                Err(failure) => retry.after(failure).await?,
            }
        }
        self.renewal.follow(self.observed.machines().filter(|_| self.is_creating));
        self.journal
            .connect(self.api.clone().filter(|_| self.observed.api_silence.is_none()))
            .await;
        Ok(())
    }

    async fn try_look(&mut self, freshness: Freshness, deadline: &Deadline) -> Result<()> {
        let (pool, name) = (self.pool, &self.pool.spec.name);
        let mut inventory = pool.inventory(&self.observed, &[], freshness, deadline).await?;
        let machines = inventory.machines.clone();
        self.observed =
            self.observed.succeeded_by(name, inventory, Err("there is no cluster yet".into()));
        let control_planes =
            pool.control_planes(&self.observed, Freshness::Current, deadline).await?;
        if self.api.is_none() || control_planes != self.control_planes {
            self.api = Some(pool.distribution.api(&control_planes)?);
            self.control_planes = control_planes;
        }
        if self.expects_api() {
            let api = self.api()?;
            let (nodes, claims) = match tokio::try_join!(api.nodes(), api.claims()) {
                Ok((nodes, claims)) => (Ok(nodes), claims),
                // The apply may be what repairs the control plane, or what ends the cluster.
                Err(silence) if !self.has_api_answered && self.may_lack_api() => {
                    (Err(silence.message), Vec::new())
                }
                Err(silence) => return Err(silence),
            };
            self.has_api_answered |= nodes.is_ok();
            let nodes = nodes.as_deref().map_err(String::clone);
            let seen = nodes.clone().unwrap_or_default();
            let is_news = |mark: &Mark| {
                mark.pool == name.pool
                    && self.observed.machines().all(|it| it.mark.name != mark.name)
            };
            inventory = match seen.iter().filter_map(|it| it.mark.as_deref()).any(is_news) {
                true => pool.inventory(&self.observed, seen, Freshness::Current, deadline).await?,
                false => {
                    crate::Inventory { machines, unidentified: self.observed.unidentified.clone() }
                }
            };
            let claimed: Vec<_> =
                claims.iter().filter_map(|it| Some((claimed_address(it)?, &it.holder))).collect();
            // A claim is freed only when its machine is certain to be gone.
            if inventory.unidentified.is_empty() {
                for (address, holder) in
                    claimed.iter().filter(|(_, it)| name.number_of(it).is_some())
                {
                    if inventory.machines.iter().all(|it| it.mark.name != **holder) {
                        let mark = pool.spec.new_mark(holder, Some(*address), None);
                        inventory
                            .machines
                            .push(Machine::of_mark(Mark { uses_dhcp: false, ..mark }, Power::Gone));
                    }
                }
            }
            self.observed = self.observed.succeeded_by(name, inventory, nodes);
            self.observed.taken_addresses.extend(claimed.iter().map(|(address, _)| address));
            let numbers = claimed.iter().filter_map(|(_, holder)| name.number_of(holder));
            self.observed.last_number = numbers.fold(self.observed.last_number, u32::max);
        }
        self.observed.taken_addresses.extend(&self.foreign_addresses);
        let machines: Vec<_> = self.observed.machines().cloned().collect();
        self.observed.hosts = pool.infrastructure.hosts(&machines).await?;
        Ok(())
    }

    fn may_lack_api(&self) -> bool {
        let (spec, policy) = (&self.pool.spec, &self.pool.policy);
        spec.is_control_plane() || spec.size == 0 && matches!(policy.forced, Forced::All)
    }

    /// Every step runs to its end, though another has failed.
    async fn take_all(&mut self, steps: &[Step]) -> Result<()> {
        let addresses = self.allot_addresses(steps).await?;
        let taken = steps
            .iter()
            .zip(addresses)
            .map(|(step, address)| self.take(step, address, steps.len()).boxed());
        let results = join_all(taken).await;
        for (step, result) in steps.iter().zip(&results) {
            let Some(at) = self.observed.members.iter().position(|it| it.name() == step.node())
            else {
                continue;
            };
            match step {
                _ if result.is_err() => {}
                Step::Forget { .. } | Step::Delete { .. } => drop(self.observed.members.remove(at)),
                Step::Abandon { .. } => {
                    self.observed
                        .removed
                        .insert(self.observed.members[at].machine.mark.uuid.clone());
                }
                _ => {}
            }
        }
        let mut failures = results.into_iter().filter_map(Result::err);
        let Some(first) = failures.next() else { return Ok(()) };
        let all = failures.fold(first.message.clone(), |all, it| format!("{all}\n\n{it}"));
        Err(first.with_message(all))
    }

    async fn take(&self, step: &Step, address: Option<Ipv4Addr>, at_once: usize) -> Result<()> {
        let ([beginning, end], node) = (step.reasons(), step.node());
        self.journal.record(node, beginning, &step.to_string()).await;
        let (member, deadline) = (self.observed.member(node), &self.deadline.renewed());
        let result = match (step, member) {
            (Step::Create { host, hardware, replaces, .. }, _) => {
                let mark = self.pool.spec.new_mark(node, address, replaces.clone());
                self.create(mark, host, hardware, deadline).boxed().await
            }
            (_, None) => Err(Error::refused("it is not a member of the pool")),
            (Step::Start { hardware, .. }, Some(member)) => {
                self.start(member, hardware, deadline).boxed().await
            }
            (Step::Join { .. }, Some(member)) => self.join(member, deadline).boxed().await,
            (Step::Update { resize, .. }, Some(member)) => {
                self.update(member, resize.as_ref(), at_once).boxed().await
            }
            (Step::Migrate { host, restarts, .. }, Some(member)) => {
                self.migrate(member, host, *restarts).boxed().await
            }
            (Step::Remove { .. } | Step::Forget { .. } | Step::Abandon { .. }, Some(member)) => {
                self.remove(member, at_once).boxed().await
            }
            (Step::Delete { heir, kept_disks, .. }, Some(member)) => {
                let heir = heir.as_deref().and_then(|it| self.observed.member(it));
                self.delete(member, heir, kept_disks, deadline).boxed().await
            }
        };
        match &result {
            Ok(()) => self.journal.record(node, end, &step.to_string()).await,
            Err(failure) => self.journal.record_failure(node, &format!("{step}: {failure}")).await,
        }
        result.map_err(|failure| {
            let message = format!("This step failed: {step}.\n\n{failure}");
            failure.with_message(message)
        })
    }
}
