//! Chosen histories.

use std::collections::BTreeSet;
use std::time::Duration;

use slipway_cluster::{CONTROL_PLANE, ClusterNode, Component, check_versions};
use slipway_version::Version;

use crate::user::{Resource, WORKERS, run};
use crate::world::{Fault, Shared, Style};

async fn cluster(style: Style, control_planes: usize, workers: usize) -> [Resource; 2] {
    let world = Shared::new(style, 0);
    let mut resources = [
        Resource::new(&world, CONTROL_PLANE, control_planes),
        Resource::new(&world, WORKERS, workers).keeping_disks(),
    ];
    for resource in &mut resources {
        resource.converge().await;
    }
    resources
}

fn data(world: &Shared) -> BTreeSet<Vec<u32>> {
    world.now().of_pool(WORKERS).map(|vm| vm.data.values().copied().collect()).collect()
}

on_both!(
    a_replacement_that_is_killed_at_any_write_is_finished_or_taken_back_with_its_disks,
    a_lone_control_planes_replacement_that_is_killed_is_finished_with_another_config,
    surge_and_unavailability_are_used_in_full,
    a_control_plane_goes_first_rather_than_share_a_host_for_good,
    a_control_plane_may_be_three_minor_releases_ahead_of_the_oldest_kubelet,
    a_pool_with_a_handle_from_the_future_adds_no_node,
    a_control_plane_that_a_killed_apply_took_out_of_etcd_is_replaced_when_its_host_is_back
);

fn a_replacement_that_is_killed_at_any_write_is_finished_or_taken_back_with_its_disks(
    style: Style,
) {
    for (which, size, max_surge) in [(0, 1, 1), (0, 3, 1), (0, 3, 0), (1, 1, 1), (1, 1, 0)] {
        for (fault, is_taken_back) in
            [(Fault::KillBefore, false), (Fault::KillAfter, false), (Fault::KillAfter, true)]
        {
            let is_killed_at = |write: usize| {
                run(async {
                    let mut resources = cluster(style, size, 2).await;
                    let resource = &mut resources[which];
                    let before = data(&resource.world);
                    (resource.spec.generation, resource.spec.max_surge) = ("2".into(), max_surge);
                    let is_killed = resource.apply(Some((write, fault))).await.is_none();
                    if is_taken_back {
                        resource.spec.generation.clear();
                    }
                    resource.converge().await;
                    assert_eq!(
                        data(&resource.world),
                        before,
                        "write {write}: {:#?}",
                        resource.world.now().log
                    );
                    is_killed
                })
            };
            assert!((0..200).take_while(|write| is_killed_at(*write)).count() > 12);
        }
    }
}

fn a_lone_control_planes_replacement_that_is_killed_is_finished_with_another_config(style: Style) {
    let is_killed_at = |write: usize| {
        run(async {
            let [mut control_plane, _] = cluster(style, 1, 0).await;
            control_plane.spec.generation = "2".into();
            let is_killed = control_plane.apply(Some((write, Fault::KillAfter))).await.is_none();
            tokio::time::sleep(Duration::from_secs(5)).await;
            control_plane.spec.digests.node = "2".into();
            control_plane.converge().await;
            assert_eq!(control_plane.world.now().bootstraps, 1);
            is_killed
        })
    };
    assert!((0..100).take_while(|write| is_killed_at(*write)).count() > 12);
}

fn surge_and_unavailability_are_used_in_full(style: Style) {
    run(async {
        let [_, mut workers] = cluster(style, 1, 4).await;
        (workers.spec.generation, workers.spec.max_surge, workers.spec.max_unavailable) =
            ("2".into(), 3, 2);
        let verbs: Vec<_> =
            workers.plan().await.1.steps.iter().map(|it| it.to_string()[..3].to_owned()).collect();
        assert_eq!(
            verbs.join(" "),
            "Cre Cre Cre Joi Joi Joi Dra Dra Del Del Dra Del Cre Joi Dra Del"
        );
        workers.converge().await;
    });
}

fn a_control_plane_goes_first_rather_than_share_a_host_for_good(style: Style) {
    run(async {
        let [mut control_plane, _] = cluster(style, 3, 0).await;
        control_plane.world.now().memory.insert("a".into(), 4096);
        control_plane.spec.generation = "2".into();
        assert!(
            control_plane.plan().await.1.caveats[0]
                .contains("every host with room has a control plane")
        );
        control_plane.converge().await;
        let hosts: BTreeSet<_> =
            control_plane.world.now().vms.values().map(|vm| vm.host.clone()).collect();
        assert_eq!(hosts.len(), 3);
    });
}

fn a_control_plane_may_be_three_minor_releases_ahead_of_the_oldest_kubelet(style: Style) {
    run(async {
        let [mut control_plane, _] = cluster(style, 1, 1).await;
        let (mut observed, _) = control_plane.plan().await;
        control_plane.spec.versions.kubernetes = Version::new(35, 0);
        for (kubelet, fault) in [("v1.32.0", None), ("v1.31.9", Some(Component::Kubernetes))] {
            observed.oldest_node = Some(ClusterNode {
                name: "old".into(),
                kubelet: kubelet.into(),
                ..ClusterNode::default()
            });
            let found = check_versions(&control_plane.spec, &observed).err();
            assert_eq!(found.as_ref().map(|it| it.component), fault);
            assert!(
                found.is_none_or(|it| it.reason.contains("The highest allowed version is v1.34"))
            );
        }
    });
}

fn a_pool_with_a_handle_from_the_future_adds_no_node(style: Style) {
    run(async {
        let [_, mut workers] = cluster(style, 1, 0).await;
        (workers.spec.size, workers.spec.versions.kubernetes) = (1, Version::new(35, 0));
        let refusal = workers.apply(None).await.unwrap().unwrap_err();
        assert!(
            refusal.message.contains("while the control plane lab-cp-1 runs v1.34.3"),
            "{refusal}"
        );
        assert_eq!(workers.world.now().vms.len(), 1);
    });
}

fn a_control_plane_that_a_killed_apply_took_out_of_etcd_is_replaced_when_its_host_is_back(
    style: Style,
) {
    let is_killed_at = |write: usize| {
        run(async {
            let [mut control_plane, _] = cluster(style, 3, 0).await;
            let world = control_plane.world.clone();
            world.now().vms.values_mut().filter(|vm| vm.host == "c").for_each(|vm| vm.up_at = None);
            world.now().dead_hosts.insert("c".into());
            tokio::time::sleep(Duration::from_secs(60)).await;
            control_plane.spec.hosts = Some(vec!["a".into(), "b".into()]);
            let is_killed = control_plane.apply(Some((write, Fault::KillAfter))).await.is_none();
            world.now().dead_hosts.clear();
            control_plane.spec.hosts = None;
            control_plane.converge().await;
            assert_eq!(world.now().seats.len(), 3);
            is_killed
        })
    };
    assert!((0..50).take_while(|write| is_killed_at(*write)).count() > 5);
}
