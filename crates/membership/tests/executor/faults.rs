//! Each action of an apply goes wrong in turn.

use crate::cluster::{Cluster, NEW};
use crate::node::{STYLES, Style};
use crate::world::{Action, Fault, NOBODY};

/// Gives the fault to the first action, then to the second, and so on. A lost message must cost
/// no second apply, and an interruption only one.
async fn sweep(edited: impl Fn() -> Cluster, check: impl Fn(&Cluster)) {
    for fault in [Fault::LostRequest, Fault::LostReply, Fault::Kill, Fault::CtrlC] {
        for nth in 0.. {
            let cluster = edited();
            cluster.world().fault = Some((nth, fault));
            if matches!(fault, Fault::Kill | Fault::CtrlC) {
                cluster.try_apply().await;
            }
            cluster.apply().await;
            check(&cluster);
            if cluster.world().fault.is_some() {
                assert!(nth > 3, "there were only {nth} actions");
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_cluster_is_finished_without_a_wipe_whichever_step_fails_or_is_interrupted() {
    for style in STYLES {
        // On k3s, Ctrl-C taints the nodes that it interrupts.
        let check = |cluster: &Cluster| {
            let was_tainted = style == Style::K3s && cluster.describe().contains("Some(CtrlC)");
            assert!(was_tainted || cluster.world().who_did(Action::Wipe).is_empty());
        };
        sweep(|| Cluster::planned(style, 0, &[1, 2, 3, 11]), check).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_is_finished_whichever_step_fails_or_is_interrupted() {
    let edited = || {
        let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2, 3, 11]);
        cluster.software.version = NEW;
        cluster
    };
    sweep(edited, |cluster| {
        let world = cluster.world();
        assert_eq!(world.who_did(Action::Apply).len(), 4, "{:#?}", world.log);
        assert_ne!(world.who_did(Action::Finish), NOBODY, "{:#?}", world.log);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_finished_whichever_step_fails_or_is_interrupted() {
    let edited = || {
        let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2, 3, 11]);
        cluster.hosts = vec![3];
        cluster
    };
    sweep(edited, |cluster| {
        let world = cluster.world();
        assert!(
            [1, 2, 11].iter().all(|at| world.hosts[*at].installed.is_none()),
            "{:#?}",
            world.log
        );
    })
    .await;
}
