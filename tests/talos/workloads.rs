//! What upgrades and patches do to the things that run in a cluster, under the real controller
//! manager and scheduler.

use serde_json::{Value, json};

use crate::cluster::{Cluster, NODES, resource};
use crate::story::step;
use crate::support::Cli;

const PATCHES: &str = r#"config_patches = [file("${each.key}.yaml")]"#;
const INSTALLER: &str = "\"ghcr.io/siderolabs/installer:v1.12.6\"";
const MARKS: &str = "machine:
  nodeLabels: {node-role.kubernetes.io/worker: '', pool: a}
  nodeTaints: {gpu: 'true:PreferNoSchedule'}
  nodeAnnotations: {from: talos}";

#[test]
fn upgrades_pull_first_and_spare_what_runs_in_the_cluster() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11, 21]);
    cluster.world.lab().talos().run_controllers();
    cluster.add(&format!("{PATCHES}\ndrain_timeout = \"30s\""));
    cluster.put("11.yaml", &manifests("day0"));
    cluster.put("21.yaml", MARKS);
    let cluster = cluster.bootstrapped();
    step(&cluster, a_workers_labels_and_taints_follow_its_config);
    step(&cluster, a_missing_installer_evicts_nothing_and_cordons_nothing);
    step(&cluster, a_drain_ends_though_its_pods_come_back_and_spares_a_bare_pod);
    step(&cluster, an_upgrade_of_talos_alone_leaves_the_manifests);
    step(&cluster, a_missing_image_of_kubernetes_changes_nothing);
    step(&cluster, a_new_kubernetes_syncs_the_manifests_past_objects_that_cannot_be_patched);
    step(&cluster, a_sync_that_was_cut_short_is_made_by_the_next_apply);
}

/// A patch with a ConfigMap, a Job and an immutable ConfigMap. The last two change with `edition`.
fn manifests(edition: &str) -> String {
    let config_map = |name: &str, value: &str, immutable: bool| {
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name },
            "immutable": immutable, "data": { "value": value },
        })
    };
    let pod =
        json!({ "restartPolicy": "Never", "containers": [{ "name": "c", "image": edition }] });
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "installer" },
        "spec": { "template": { "spec": pod } },
    });
    let objects = [job, config_map("frozen", edition, true), config_map("settings", "day0", false)];
    let contents = objects.map(|it| it.to_string()).join("\n---\n");
    json!({ "cluster": { "inlineManifests": [{ "name": "own", "contents": contents }] } })
        .to_string()
}

fn get(cluster: &Cluster, object: &str) -> Value {
    serde_json::from_str(&cluster.kubectl(&format!("get {object} -o json")).stdout).unwrap()
}

fn edit_settings(cluster: &Cluster) {
    cluster.kubectl(r#"patch configmap settings -p {"data":{"value":"day400"}}"#);
}

fn a_workers_labels_and_taints_follow_its_config(cluster: &Cluster) {
    let marks = || {
        let node = get(cluster, "node n21");
        let taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
        let labels = ["node-role.kubernetes.io/worker", "pool"];
        let labels = labels.map(|key| node["metadata"]["labels"][key].clone());
        json!([labels, taints.iter().find(|it| it["key"] == "gpu")])
    };
    let all = json!([["", "a"], { "key": "gpu", "value": "true", "effect": "PreferNoSchedule" }]);
    assert_eq!(marks(), all);
    // Only Talos writes annotations, and only once Kubernetes takes all that it sends.
    cluster.kubectl("wait node/n21 --for=jsonpath={.metadata.annotations.from}=talos");

    cluster.kubectl("taint node n21 gpu-");
    assert_eq!(cluster.plan().changes(), [format!("{}: update", resource(21))]);
    cluster.try_apply().ok().says("taint gpu");
    assert_eq!(marks(), all);

    cluster.put("21.yaml", "machine: {nodeLabels: {pool: b}}");
    cluster.apply();
    assert_eq!(marks(), json!([[null, "b"], null]));
}

fn a_missing_installer_evicts_nothing_and_cordons_nothing(cluster: &Cluster) {
    cluster.deploy_on("n21");
    let before = cluster.deployed_pod();

    let factory = cluster.world.lab().factory().url().replace("http://", "");
    let missing = format!("{factory}/installer/{}:v1.12.7", "0".repeat(64));
    let on_worker = format!("each.key == \"21\" ? {missing:?} : {INSTALLER}");
    cluster.edit(INSTALLER, &on_worker);
    let ran = cluster.try_apply();
    cluster.edit(&on_worker, INSTALLER);
    assert_eq!((cluster.deployed_pod(), cluster.nodes("spec.unschedulable")), (before, vec![]));
    ran.fails_with(&format!("cannot pull {missing}"));
}

fn a_drain_ends_though_its_pods_come_back_and_spares_a_bare_pod(cluster: &Cluster) {
    cluster.run_pod_on("n21");
    edit_settings(cluster);
    let before = cluster.deployed_pod();
    cluster.edit("v1.12.6", "v1.12.7");
    cluster
        .apply()
        .says("not evicted: default/web.")
        .never_says("syncs Talos's bootstrap manifests");
    assert_ne!(cluster.deployed_pod(), before);
    cluster.kubectl("get pod web");
}

fn an_upgrade_of_talos_alone_leaves_the_manifests(cluster: &Cluster) {
    assert_eq!(cluster.machine(11).installed_release().unwrap().to_string(), "v1.12.7");
    assert_eq!(get(cluster, "configmap settings")["data"]["value"], "day400");
}

fn a_missing_image_of_kubernetes_changes_nothing(cluster: &Cluster) {
    let configs = || [11, 21].map(|host| cluster.config_of(host));
    let (before, fleet) = (configs(), cluster.world.lab().talos());
    fleet.remove_image("kube-proxy:v1.34.3");
    for (version, image) in [("v1.34.99", "kubelet"), ("v1.34.3", "kube-proxy")] {
        cluster.edit("v1.33.4", version);
        let ran = cluster.try_apply();
        cluster.edit(version, "v1.33.4");
        assert!(configs() == before, "a node has got the config for {version}");
        ran.fails().says("cannot pull").says(&format!("{image}:{version}"));
    }
    fleet.restore_image("kube-proxy:v1.34.3");
    cluster.assert_settled().never_says("is not healthy");
}

/// The lab lacks this release, and runs another in its place.
fn a_new_kubernetes_syncs_the_manifests_past_objects_that_cannot_be_patched(cluster: &Cluster) {
    cluster.kubectl("wait job/installer --for=condition=Complete");
    cluster.put("11.yaml", &manifests("day400"));
    let mirror = "machine: {registries: {mirrors: {ghcr.io: {endpoints: ['https://r.example']}}}}";
    cluster.put("21.yaml", mirror);
    cluster.edit("v1.33.4", "v1.34.1-fat");
    let ran = cluster.apply().says("These objects differ now: ConfigMap settings.");
    ran.says("ConfigMap frozen from Talos's bootstrap manifests was not updated").says("immutable");
    assert_eq!(get(cluster, "configmap settings")["data"]["value"], "day0");
    let job = get(cluster, "job installer");
    assert_eq!(job["spec"]["template"]["spec"]["containers"][0]["image"], "day400");
    cluster.kubectl("get -n kube-system daemonset kube-proxy -o yaml").says("proxy:v1.34.1");

    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), ["v1.34.1"; 2]);
    assert!(cluster.config_of(21).contains("kubelet:v1.34.1-fat"));
    let console = cluster.machine(11).console().join("\n");
    assert!(console.contains("lacks Kubernetes v1.34.1, and runs v1.34.3"), "{console}");
}

fn a_sync_that_was_cut_short_is_made_by_the_next_apply(cluster: &Cluster) {
    edit_settings(cluster);
    cluster.kubectl("annotate node n11 slipway/manifests-due=v1.34.1");
    let is_seen = || cluster.talosctl(11, &["get", "nodestatus", "-oyaml"]).stdout.contains("-due");
    cluster.world.wait(crate::support::until("the mark", is_seen));
    cluster.apply().says("syncs Talos's bootstrap manifests");
    assert_eq!(get(cluster, "configmap settings")["data"]["value"], "day0");
}
