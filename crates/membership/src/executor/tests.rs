use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use tokio::time::sleep;

use super::*;
use crate::{Change, Credentials, Datastore, Kubernetes, Machine};

/// A control plane with a change to make, whose peer ails from the second look on.
struct BesideAnAilingPeer {
    ailment: Duration,
    has_looked: AtomicBool,
    ailing_since: OnceLock<Instant>,
    is_changed: AtomicBool,
    kubernetes: Kubernetes,
}

#[async_trait]
impl Distribution for BesideAnAilingPeer {
    async fn observe(&self, _: &[String]) -> Result<Survey, Failure> {
        let is_ailing = self.has_looked.swap(true, Ordering::Relaxed)
            && self.ailing_since.get_or_init(Instant::now).elapsed() < self.ailment;
        let machine = |address: &str, is_ailing: bool| Machine {
            address: address.into(),
            name: None,
            presence: Presence::Installed { problem: is_ailing.then(|| "not ready".into()) },
            kubernetes: None,
        };
        let is_changed = self.is_changed.load(Ordering::Relaxed);
        Ok(Survey {
            target: machine("target", false),
            change: if is_changed { Change::None } else { Change::Live },
            control_planes: vec![machine("target", false), machine("peer", is_ailing)],
            datastore: Datastore::External,
        })
    }

    fn kubernetes(&self) -> &Kubernetes {
        &self.kubernetes
    }

    async fn apply(&self, _: &Survey, _: &Work) -> Result<(), Failure> {
        self.is_changed.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn install(&self, _: &Survey, _: &Work) -> Result<(), Failure> {
        unreachable!()
    }

    async fn found(&self, _: &str, _: &Work) -> Result<(), Failure> {
        unreachable!()
    }

    async fn snapshot(&self, _: &Work) -> Result<(), Failure> {
        unreachable!()
    }

    async fn hand_over(&self, _: &Work) -> Result<(), Failure> {
        unreachable!()
    }

    async fn remove_member(&self, _: &crate::Member, _: &Survey, _: &Work) -> Result<(), Failure> {
        unreachable!()
    }

    async fn wipe(&self, _: &Work) -> Result<(), Failure> {
        unreachable!()
    }
}

/// The job's result, and whether it made its change.
async fn change_after_a_long_turn(ailment: Duration) -> (Result<(), String>, bool) {
    let none = Credentials { ca: String::new(), certificate: String::new(), key: "".into() };
    let machine = Arc::new(BesideAnAilingPeer {
        ailment,
        has_looked: false.into(),
        ailing_since: OnceLock::new(),
        is_changed: false.into(),
        kubernetes: Kubernetes::new([], &none).unwrap(),
    });
    let job = Job {
        distribution: machine.clone(),
        wanted: Wanted {
            goal: Goal::Present,
            role: Role::ControlPlane,
            name: None,
            kubernetes: None,
            installs_before_founding: false,
        },
        address: "target".into(),
        control_planes: vec!["target".into(), "peer".into()],
        max_unavailable: 1,
        is_resumed: false,
        drain_limit: PATIENCE,
        deadline: Deadline::new(PATIENCE * 20, Default::default()),
        plan_token: None,
    };
    let folder = tempfile::tempdir().unwrap();
    let cluster = Cluster::new(folder.path().join("cluster"));
    let turn = cluster.try_turn(Role::ControlPlane, 1).unwrap().unwrap();
    let other_node = async {
        sleep(PATIENCE * 4).await;
        drop(turn);
    };
    let (outcome, ()) = tokio::join!(cluster.run(job), other_node);
    (outcome.result.map_err(|it| it.to_string()), machine.is_changed.load(Ordering::Relaxed))
}

#[tokio::test(start_paused = true)]
async fn a_node_that_waited_long_for_its_turn_still_outwaits_a_brief_refusal() {
    assert_eq!(change_after_a_long_turn(PATIENCE / 2).await, (Ok(()), true));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_lasts_is_an_error_and_changes_nothing() {
    let (result, is_changed) = change_after_a_long_turn(PATIENCE * 2).await;
    assert!(result.unwrap_err().starts_with("Another control plane is not healthy."));
    assert!(!is_changed);
}
