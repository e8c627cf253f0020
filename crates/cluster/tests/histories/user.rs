//! A configuration and a state, planned and applied as the provider does it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use slipway_api::Result;
use slipway_cluster::{
    CONTROL_PLANE, Digests, Forced, Forecast, Hardware, Member, ObservedPool, Outcome, Permit,
    Policy, Pool, PoolName, PoolSpec, Stage, Step, Versions, forecast,
};
use slipway_version::Version;
use slipway_wait::{CancellationToken, Deadline};

use crate::infrastructure::Hypervisors;
use crate::kubernetes::KUBELET;
use crate::nodes::Guests;
use crate::world::{Fault, Limits, Shared};

pub const WORKERS: &str = "w";

pub struct Resource {
    pub world: Shared,
    pub spec: PoolSpec,
    /// `None` until a create has succeeded.
    pub state: Option<ObservedPool>,
}

pub fn run<T>(history: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(history)
}

fn deadline() -> Deadline {
    Deadline::new(Duration::from_secs(150), CancellationToken::new())
}

impl Resource {
    pub fn new(world: &Shared, pool: &str, size: usize) -> Self {
        let spec = PoolSpec {
            name: PoolName { cluster: "lab".into(), pool: pool.into() },
            cluster_id: "id".into(),
            size,
            max_surge: 1,
            max_unavailable: 1,
            generation: String::new(),
            replace: BTreeSet::new(),
            hardware: Hardware { cores: 2, memory: 4096, disk: 40, ..Hardware::default() },
            kept_disks: BTreeSet::new(),
            digests: Digests { shape: "1".into(), machine: "1".into(), node: "1".into() },
            versions: Versions { kubernetes: Version::of(KUBELET).unwrap(), system: None },
            installs_cni: true,
            hosts: None,
            addresses: Some("192.0.2.11-192.0.2.40".parse().unwrap()),
            endpoint: None,
            has_external_datastore: false,
        };
        Self { world: world.clone(), spec, state: None }
    }

    pub fn keeping_disks(mut self) -> Self {
        self.spec.hardware.extra_disks = [("data".into(), 10), ("log".into(), 1)].into();
        self.spec.kept_disks = ["data".into(), "log".into()].into();
        self
    }

    pub fn pool(&self) -> Pool {
        let (world, spec) = (self.world.clone(), self.spec.clone());
        let policy = Policy {
            drain_timeout: Duration::from_secs(60),
            checks: Vec::new(),
            forced: Forced::Nodes(Vec::new()),
            discards_local_volumes: false,
        };
        Pool {
            infrastructure: Arc::new(Hypervisors {
                world: world.clone(),
                pool: spec.name.pool.clone(),
            }),
            distribution: Arc::new(Guests { world, spec: spec.clone() }),
            spec,
            policy,
        }
    }

    pub async fn plan(&self) -> (ObservedPool, Forecast) {
        let (pool, before) = (self.pool(), self.state.clone().unwrap_or_default());
        let nodes = pool.nodes(&before, &deadline()).await;
        let observed = pool
            .refresh(&before, nodes.as_deref().map_err(|it| it.to_string()), &deadline())
            .await
            .unwrap();
        let ahead = forecast(&self.spec, &observed);
        (observed, ahead)
    }

    /// `None` if it was killed, and so has stored nothing.
    pub async fn apply(&mut self, fault: Option<(usize, Fault)>) -> Option<Result<()>> {
        let (observed, ahead) = self.plan().await;
        let loses_disks =
            |it: &&Step| matches!(it, Step::Delete { lost_disks, .. } if !lost_disks.is_empty());
        let announced: BTreeSet<_> =
            ahead.steps.iter().filter(loses_disks).map(|it| it.node().to_owned()).collect();
        let permit = Permit::of(&ahead, &self.spec);
        let (kill, spec, pool) = (CancellationToken::new(), &self.spec, self.pool());
        {
            let mut world = self.world.now();
            world.log.push(format!("== apply {spec:?}\n{ahead:#?}"));
            let is_control_plane = spec.name.pool == CONTROL_PLANE;
            let unavailable = if is_control_plane { 1 } else { spec.max_unavailable.max(1) };
            let (most_running, fewest_serving) =
                (spec.size + spec.max_surge, spec.size.saturating_sub(unavailable));
            world.limits = Limits { pool: spec.name.pool.clone(), most_running, fewest_serving };
            // Machines that an earlier edit has left are started, since the quorum may need them.
            let is_leaving = |it: &Member| it.machine.mark.stage == Stage::Leaving;
            let is_needed = |it: &&Member| {
                it.is_in_service()
                    || is_control_plane && observed.api_silence.is_some() && is_leaving(it)
            };
            world.limits.most_running =
                most_running.max(observed.members.iter().filter(is_needed).count());
            // A node that is named before its join has ended goes at once, since that may never end.
            let is_given_up = |it: &&Member| {
                it.machine.mark.stage == Stage::New && spec.replace.contains(it.name())
            };
            let given_up = observed.members.iter().filter(is_given_up).count();
            if given_up > 0 {
                let others = world.serving(&spec.name.pool).saturating_sub(given_up);
                world.limits.fewest_serving = fewest_serving.min(others);
            }
            (world.fault, world.kill) = (fault, kill.clone());
            (world.steps, world.losses) = Default::default();
        }
        let work = async {
            if self.state.is_some() && !ahead.has_work() {
                let result = pool.delete_boot_images(&deadline()).await.or(Ok(()));
                return Ok(Outcome { result, observed, warnings: Vec::new() });
            }
            if self.state.is_some() {
                return Ok(pool.update(observed, permit, &deadline()).await);
            }
            self.world.now().limits.fewest_serving = 0;
            pool.claim_name(&deadline()).await?;
            Ok(pool.create(ObservedPool::default(), permit, &deadline()).await)
        };
        let ended = kill.run_until_cancelled(Box::pin(work)).await;
        let mut world = self.world.now();
        world.fault = None;
        let is_announced = |node| {
            announced.contains(node) || self.state.is_none() && spec.name.pool == CONTROL_PLANE
        };
        assert!(
            world.losses.iter().all(is_announced),
            "the plan named no loss on {:?}",
            world.losses
        );
        let result = ended?.and_then(|outcome| {
            if outcome.result.is_ok() || self.state.is_some() {
                self.state = Some(outcome.observed);
            }
            outcome.result
        });
        world.log.push(format!("== {result:?}"));
        Some(result)
    }

    /// An apply without a fault succeeds, takes the steps of its plan, and leaves nothing to do.
    pub async fn converge(&mut self) {
        let (before, ahead) = self.plan().await;
        // Without Kubernetes, no plan can tell how far an interrupted join has come.
        let is_blind = before.api_silence.is_some()
            && before.members.iter().any(|it| it.is_in_service() && !it.has_joined());
        let is_foreseeable = self.state.is_some() && !is_blind;
        self.apply(None).await.unwrap().unwrap();
        let mut taken = self.world.now().steps.clone();
        // A claim without a machine shows in no plan, and may take a number that the plan has given out.
        let is_as_planned = taken.iter().all(|it| {
            !it.ends_with("was deleted") || ahead.steps.iter().any(|step| step.to_string() == *it)
        });
        let mut planned: Vec<_> = ahead.steps.iter().map(Step::to_string).collect();
        [&mut taken, &mut planned].into_iter().for_each(|steps| steps.sort());
        assert!(!is_foreseeable || !is_as_planned || taken == planned, "it took {taken:#?}");
        let (observed, left) = self.plan().await;
        assert!(!left.has_work(), "{left:?}");
        // Any later update frees such a claim.
        self.pool().update(observed, Permit::default(), &deadline()).await.result.unwrap();
        self.assert_as_wanted();
    }

    fn assert_as_wanted(&self) {
        let (world, spec) = (self.world.now(), &self.spec);
        let vms: Vec<_> = world.of_pool(&spec.name.pool).collect();
        assert_eq!((vms.len(), world.serving(&spec.name.pool)), (spec.size, spec.size));
        for vm in &vms {
            let (mark, hardware) = (&vm.mark, &vm.hardware);
            assert_eq!(
                (mark.stage, &mark.creator, &mark.generation, &mark.digests),
                (Stage::Joined, &None, &spec.generation, &spec.digests)
            );
            assert_eq!(
                (hardware.cores, hardware.memory, vm.config.as_ref()),
                (spec.hardware.cores, spec.hardware.memory, Some(&spec.digests.node))
            );
            assert!(
                hardware.disk >= spec.hardware.disk
                    && hardware.extra_disks == spec.hardware.extra_disks,
                "{vm:?}"
            );
            assert!(
                !vm.has_image
                    && !spec.replace.contains(&mark.name)
                    && spec.hosts.iter().all(|it| it.contains(&vm.host)),
                "{vm:?}"
            );
        }
        let names = |all: Vec<&String>| {
            BTreeSet::from_iter(
                all.into_iter().filter(|it| spec.name.number_of(it).is_some()).cloned(),
            )
        };
        let machines = names(vms.iter().map(|vm| &vm.mark.name).collect());
        assert_eq!(names(world.nodes.keys().collect()), machines, "a Node is left over");
        assert!(
            world.images.iter().all(|(pool, _)| *pool != spec.name.pool),
            "an image is left over"
        );
        assert_eq!(names(world.claims.values().collect()), machines, "a claim is left over");
        if spec.name.pool == CONTROL_PLANE {
            assert_eq!(
                (names(world.seats.iter().map(|it| &it.name).collect()), world.seats.len()),
                (machines, spec.size)
            );
        }
    }
}
