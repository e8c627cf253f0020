//! What stops a rollout or a delete: health checks, volumes, budgets and the protection.

use serde_json::{Value, json};

use crate::distribution::{Distribution, on_both};
use crate::site::{CLUSTER, POOL, Site};
use crate::story::step;
use crate::support::Cli;

on_both!(nothing_is_disturbed_while_a_guard_objects);

fn nothing_is_disturbed_while_a_guard_objects(on: Distribution) {
    let site = Site::planned(on, Cli::Tofu, 1, Some(2)).running().deployed();
    step(&site, longhorn_rook_and_a_users_check_each_block_a_rollout);
    step(&site, a_restart_waits_for_volumes_to_detach);
    step(&site, a_node_with_a_bound_volume_goes_only_if_the_user_says_so);
    step(&site, a_budget_stops_a_replacement_that_can_then_be_taken_back);
    step(&site, neither_taint_nor_replace_gets_past_the_protection);
    step(&site, a_cluster_outlives_no_pool);
}

fn define(site: &Site, group: &str, version: &str, kind: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    site.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{group}") },
        "spec": {
            "group": group, "scope": "Namespaced", "names": { "kind": kind, "plural": plural },
            "versions": [{ "name": version, "served": true, "storage": true, "schema": schema }],
        },
    }));
    site.kubectl(&format!("wait crd/{plural}.{group} --for=condition=Established"));
}

fn report(site: &Site, api_version: &str, kind: &str, status: Value) {
    site.create(&json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": "data" }, "status": status }));
}

/// The apply gives up with this cause, and has restarted and deleted nothing.
#[track_caller]
fn is_stopped_by(site: &Site, cause: &str) {
    let lives = site.lives();
    site.set("pool.timeouts.update", "4s");
    site.try_apply().fails_with(cause);
    site.set("pool.timeouts.update", "200s");
    assert_eq!(site.lives(), lives);
}

fn longhorn_rook_and_a_users_check_each_block_a_rollout(site: &Site) {
    define(site, "longhorn.io", "v1beta2", "Volume");
    define(site, "ceph.rook.io", "v1", "CephCluster");
    let longhorn = |robustness| {
        report(site, "longhorn.io/v1beta2", "Volume", json!({ "robustness": robustness }))
    };
    longhorn("degraded");
    report(site, "ceph.rook.io/v1", "CephCluster", json!({ "ceph": { "health": "HEALTH_WARN" } }));
    let check = json!({ "api_version": "v1", "kind": "ConfigMap", "name": "gate", "expression": "object.data.open == 'yes'" });
    site.set("cluster.health_checks", json!({ "gate": check }));
    site.set("pool.machine", json!({ "cores": 3 }));

    is_stopped_by(site, "the health check \"longhorn\" does not pass: for Volume default/data");
    longhorn("healthy");
    is_stopped_by(site, "the health check \"rook\" does not pass");
    site.set("pool.storage_checks", json!(["longhorn"]));
    is_stopped_by(site, "the health check \"gate\" does not pass: no ConfigMap matches");
    site.kubectl("create configmap gate --from-literal=open=yes");

    // The first restart degrades a volume, as it would.
    site.undisturbed_by(|| {
        let apply = site.start_apply();
        site.kubectl(
            "wait node/lab-general-1 --for=jsonpath={.spec.unschedulable}=true --timeout=90s",
        );
        longhorn("degraded");
        let is_held = || site.status().text().contains("Ready Waiting since");
        site.world.wait(crate::support::until("the check to hold the rollout", is_held));
        assert_eq!(
            ["lab-general-1", "lab-general-2"].map(|it| site.vm(it).1.config["cores"].clone()),
            ["3", "2"]
        );
        longhorn("healthy");
        apply.finish().ok();
    });
    site.assert_settled();
}

fn a_restart_waits_for_volumes_to_detach(site: &Site) {
    // Its finalizer stands for a CSI driver that has yet to detach it.
    site.create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment",
        "metadata": { "name": "held", "finalizers": ["example.com/driver"] },
        "spec": { "attacher": "example.com", "nodeName": "lab-general-1", "source": { "persistentVolumeName": "remote" } },
    }));
    site.set("pool.machine", json!({ "cores": 2 }));
    site.set("pool.drain_timeout", "25s");
    let lives = site.lives();
    site.undisturbed_by(|| {
        drop(site.try_apply().fails_with("these volumes are still attached: remote"))
    });
    assert_eq!(site.lives(), lives);
    site.kubectl(r#"patch volumeattachment held --type=merge -p {"metadata":{"finalizers":null}}"#);
    site.kubectl("delete volumeattachment held --ignore-not-found");
    site.unset("pool.drain_timeout");
    site.undisturbed_by(|| drop(site.apply()));
}

fn a_node_with_a_bound_volume_goes_only_if_the_user_says_so(site: &Site) {
    site.set("pool.replace", json!(["lab-general-1"]));
    site.plan();
    site.claim_volume_on("lab-general-1");
    site.run(&["plan"]).fails_with("their data is on lab-general-1: local (claim shop/db)");
    site.run(&["apply", "saved.plan"]).fails_with("local (claim shop/db)");
    assert_eq!(site.names("general"), ["lab-general-1", "lab-general-2"]);
    site.set("pool.discard_local_volumes", true);
    site.undisturbed_by(|| drop(site.apply()));
    site.unset("pool.discard_local_volumes");
    site.delete_volume();
}

fn a_budget_stops_a_replacement_that_can_then_be_taken_back(site: &Site) {
    site.allow_unavailable(0);
    let old = site.names("general");
    let busy = site.serving_replicas().unwrap().remove(0);
    site.set("pool.drain_timeout", "3s");
    site.set("pool.replace", json!([busy]));
    site.undisturbed_by(|| drop(site.try_apply().fails_with("disruption budget web")));
    assert_eq!(site.names("general").len(), 3);
    site.unset("pool.replace");
    site.undisturbed_by(|| drop(site.apply().says("Drain and remove lab-general-4")));
    assert_eq!(site.names("general"), old);
}

fn neither_taint_nor_replace_gets_past_the_protection(site: &Site) {
    let apply = |argument: &str| site.run(&["apply", "-auto-approve", argument]);
    site.undisturbed_by(|| {
        apply(&format!("-replace={CLUSTER}")).fails_with("The cluster lab is protected");
        site.run(&["taint", CLUSTER]).ok();
        apply("-refresh=false").fails_with("The cluster lab is protected");
        site.run(&["untaint", CLUSTER]).ok();

        site.claim_volume_on("lab-general-2");
        site.run(&["destroy", "-auto-approve", &format!("-target={POOL}")])
            .fails_with("local (claim shop/db)");
        apply(&format!("-replace={POOL}")).fails_with("local (claim shop/db)");
        assert_eq!(site.names("general").len(), 2);
        site.delete_volume();

        site.run(&["taint", POOL]).ok();
        site.try_apply()
            .says("This plan replaces the whole pool")
            .fails_with("disruption budget web");
        site.run(&["untaint", POOL]).ok();
    });
    site.undisturbed_by(|| drop(site.apply()));
}

fn a_cluster_outlives_no_pool(site: &Site) {
    site.set("cluster.deletion_protection", false);
    site.apply();
    site.undisturbed_by(|| {
        let replaced = site.run(&["apply", "-auto-approve", &format!("-replace={CLUSTER}")]);
        replaced.fails_with("The cluster still has these node pools: general");
    });
    // No budget holds now, and each replica's node goes.
    site.claim_volume_on(&site.names("general")[0]);
    let old = site.vms();
    site.recovers_by(|| {
        drop(site.run(&["apply", "-auto-approve", &format!("-replace={POOL}")]).ok())
    });
    let is_new = |name: &String| {
        old.iter().all(|(.., vm)| vm.config["smbios1"] != site.vm(name).1.config["smbios1"])
    };
    assert!(site.names("general").iter().all(is_new));

    // With every VM gone, a repair cannot succeed, and the destroy must.
    site.set("cluster.deletion_protection", true);
    site.apply();
    site.delete_by_hand("lab-cp-1");
    site.try_apply().fails().says("The VMs of all control planes were deleted");
    site.set("cluster.deletion_protection", false);
    site.try_apply().ok();
    site.destroy();
    site.assert_nothing_is_left();
}
