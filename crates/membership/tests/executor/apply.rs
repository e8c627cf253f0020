//! The calls that Terraform makes in an apply, in a new process, with its slots and its signals.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use slipway_membership::{Coordinator, JobOutcome, PlanNotice, RemovalPlan, run_job};
use slipway_wait::Deadline;

use crate::cluster::Cluster;
use crate::node::{Signals, Style};
use crate::plan::{Action, Change, SavedPlan};
use crate::resource::{Key, Resource};
use crate::world::{address, host_at};

/// No apply of the model takes this long unless it is deadlocked.
const LONGEST_APPLY: Duration = Duration::from_secs(3600);
/// Stands for the host in the error of a plan.
const PLAN: usize = usize::MAX;

#[derive(Default)]
pub struct Applied {
    /// That of each host's last job.
    pub outcomes: BTreeMap<usize, JobOutcome>,
    /// Each host that failed, and why.
    pub errors: Vec<(usize, String)>,
    pub was_cut_short: bool,
}

struct Apply<'a> {
    cluster: &'a Cluster,
    coordinator: &'a Coordinator,
    signals: Signals,
    applied: RefCell<Applied>,
}

impl Cluster {
    /// Applies, while the world goes on. Dropping the future kills the provider.
    pub async fn apply_plan(&self, plan: SavedPlan) -> Applied {
        self.state.replace(plan.state);
        let (coordinator, signals) = (&self.coordinator(), Signals::default());
        let apply = Apply { cluster: self, coordinator, signals, applied: RefCell::default() };
        let order = self.keys();
        let mut changes = plan.changes;
        changes.sort_by_key(|change| order.iter().position(|key| *key == change.key));
        tokio::select! {
            biased;
            () = apply.signals.kill.cancelled() => {}
            () = apply.walk(changes.into()) => {}
            () = self.wait(LONGEST_APPLY) => panic!("the apply does not end\n{}", self.describe()),
        }
        let Signals { kill, ctrl_c } = &apply.signals;
        Applied {
            was_cut_short: kill.is_cancelled() || ctrl_c.is_cancelled(),
            ..apply.applied.take()
        }
    }
}

impl Apply<'_> {
    async fn walk(&self, mut ready: VecDeque<Change>) {
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < self.cluster.slots && !self.signals.ctrl_c.is_cancelled() {
                let Some(change) = ready.pop_front() else { break };
                running.push(self.call(change));
            }
            let Some(next) = running.next().await else { return };
            ready.extend(next);
        }
    }

    /// Returns the other half of a replacement.
    async fn call(&self, change: Change) -> Option<Change> {
        let (cluster, key) = (self.cluster, change.key);
        let stored = cluster.state.borrow().get(&key).cloned();
        if change.action == Action::Replace && cluster.creates_before_destroying {
            return self.replace_in_reverse(change, stored?).await;
        }
        stored.iter().for_each(|stored| self.coordinator.meet(&stored.record()));
        let result = match (change.action, &stored) {
            (Action::Destroy | Action::Replace, Some(stored)) => self.delete(&change, stored).await,
            (Action::Update | Action::Record, Some(stored)) => self.update(&change, stored).await,
            _ => self.create(&change).await,
        };
        cluster.world().log.push(format!("{} ends its {:?}: {result:?}", key.host, change.action));
        let goes_on = change.action == Action::Replace && result.is_ok();
        self.applied.borrow_mut().errors.extend(result.err().map(|why| (key.host, why)));
        goes_on.then_some(Change { action: Action::Create, ..change })
    }

    /// The create is not shown the old object, which is set aside under another key.
    async fn replace_in_reverse(&self, change: Change, stored: Resource) -> Option<Change> {
        let deposed = Key { name: u32::MAX, ..change.key };
        self.create(&change).await.expect("the create passes");
        self.cluster.state.borrow_mut().insert(deposed, stored);
        Some(Change { key: deposed, action: Action::Destroy, ..change })
    }

    async fn create(&self, change: &Change) -> Result<(), String> {
        let (cluster, wanted) = (self.cluster, self.cluster.declare(change.key.host));
        let (record, deadline) = (wanted.record(), self.deadline());
        let operation = self.coordinator.begin_create(&record, &deadline).await;
        let operation = operation.map_err(|it| it.message)?;
        let outcome =
            run_job(self.coordinator, cluster.job(&wanted, None, None, &self.signals)).await;
        operation.end(Some(&outcome));
        let is_done = outcome.result.is_ok() && !outcome.deferred;
        cluster.world().has_original_data |= is_done;
        if outcome.result.is_ok() || outcome.installed {
            // A Talos node goes on by itself after Ctrl-C, so its resource reports no failure.
            let goes_on = cluster.style == Style::Talos && self.signals.ctrl_c.is_cancelled();
            let is_tainted =
                (outcome.result.is_err() && !goes_on) || !outcome.failed_workers.is_empty();
            let created =
                Resource { has_joined: is_done, is_unfinished: !is_done, is_tainted, ..wanted };
            cluster.state.borrow_mut().insert(change.key, created);
        }
        self.conclude(change.key.host, outcome)
    }

    async fn update(&self, change: &Change, stored: &Resource) -> Result<(), String> {
        let cluster = self.cluster;
        let wanted = Resource { has_joined: stored.has_joined, ..cluster.declare(stored.host) };
        let operation =
            self.coordinator.begin_update(&stored.record(), &wanted.record(), &cluster.consent());
        let operation = operation.map_err(|it| it.message)?;
        if change.action == Action::Record {
            operation.end(None);
            cluster.state.borrow_mut().insert(change.key, wanted);
            return Ok(());
        }
        let job = cluster.job(&wanted, Some(stored), None, &self.signals);
        let outcome = run_job(self.coordinator, job).await;
        operation.end(Some(&outcome));
        let updated = match outcome.result {
            Ok(()) if outcome.deferred => Resource { is_unfinished: true, ..wanted },
            Ok(()) => Resource { has_joined: true, ..wanted },
            Err(_) => Resource { is_unfinished: true, ..stored.clone() },
        };
        cluster.state.borrow_mut().insert(change.key, updated);
        self.conclude(stored.host, outcome)
    }

    async fn delete(&self, change: &Change, stored: &Resource) -> Result<(), String> {
        let (cluster, record, deadline) = (self.cluster, stored.record(), self.deadline());
        let operation = self.coordinator.begin_remove(&record, &deadline).await;
        if let Some(operation) = operation.map_err(|it| it.message)? {
            let plan: Option<RemovalPlan> = serde_json::from_str(&change.private).unwrap();
            let job =
                cluster.job(stored, Some(stored), Some(plan.unwrap_or_default()), &self.signals);
            let outcome = run_job(self.coordinator, job).await;
            operation.end(Some(&outcome));
            self.conclude(stored.host, outcome)?;
        }
        cluster.state.borrow_mut().remove(&change.key);
        if self.coordinator.was_mistaken_for_successor(&record) {
            return Err("it is not on its new machine yet".into());
        }
        if change.action == Action::Replace
            && cluster.declare(stored.host).machine_id != stored.machine_id
        {
            cluster.world().replace_vm(stored.host);
        }
        Ok(())
    }

    fn conclude(&self, host: usize, outcome: JobOutcome) -> Result<(), String> {
        let (mut applied, result) = (self.applied.borrow_mut(), outcome.result.clone());
        let failed = outcome.failed_workers.iter();
        let host_of = |label: &str| host_at(label.rsplit(' ').next().unwrap());
        applied.errors.extend(failed.map(|(worker, why)| (host_of(worker), why.to_string())));
        applied.outcomes.insert(host, outcome);
        result.map_err(|it| it.message)
    }

    fn deadline(&self) -> Deadline {
        Deadline::new(self.cluster.timeout, self.signals.ctrl_c.clone())
    }
}

impl Applied {
    pub fn refused(refusal: &PlanNotice) -> Self {
        Self { errors: vec![(PLAN, format!("{refusal:?}"))], ..Self::default() }
    }

    /// Whether the CLI exits with 0.
    pub fn is_success(&self) -> bool {
        self.errors.is_empty() && !self.was_cut_short
    }

    #[track_caller]
    pub fn assert_fails(&self, at: usize, text: &str) {
        let has = self.errors.iter().any(|(host, why)| *host == at && why.contains(text));
        assert!(has, "{} did not fail with {text:?}: {:#?}", address(at), self.errors);
    }

    #[track_caller]
    pub fn assert_warns(&self, at: usize, text: &str) {
        let warnings = &self.outcomes[&at].warnings;
        assert!(warnings.iter().any(|it| it.contains(text)), "no {text:?} in {warnings:#?}");
    }
}
