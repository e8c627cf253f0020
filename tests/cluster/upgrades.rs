//! Versions, extensions, patches, and the other settings that keep the machines.

use serde_json::json;

use crate::distribution::{Distribution, K3S_CONTROLLERS, on_both};
use crate::site::{CLUSTER, Site, says_in_order};
use crate::story::step;
use crate::support::Cli;

on_both!(changes_in_place_reach_the_control_plane_first_and_then_the_pools);

fn changes_in_place_reach_the_control_plane_first_and_then_the_pools(on: Distribution) {
    let site = Site::planned(on, Cli::Terraform, 3, Some(2));
    site.set("cluster.kubernetes_version", "v1.33.4");
    site.set("cluster.manifests", json!({ "settings": manifest("1") }));
    let site = site.running().deployed();
    let machines = || Vec::from_iter(site.vms().into_iter().map(|(name, id, _)| (name, id)));
    let before = machines();
    step(&site, a_pinned_pool_stays_behind_and_then_follows);
    step(&site, no_version_goes_back_or_runs_ahead);
    match on {
        Distribution::Talos => step(&site, talos_and_an_extension_reach_the_control_plane_first),
        Distribution::K3s => step(&site, each_pool_has_its_own_k3s_config),
    }
    step(&site, the_other_settings_restart_nothing);
    step(&site, a_registrys_login_restarts_each_node);
    step(&site, a_short_lived_kubeconfig_opens_the_cluster_and_is_stored_nowhere);
    assert_eq!(machines(), before);
    if on == Distribution::K3s {
        step(&site, a_new_template_replaces_the_control_plane_first);
    }
}

/// With a byte-order mark and CRLF, as Notepad saves it.
fn manifest(value: &str) -> String {
    format!(
        "\u{feff}apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {{name: settings}}\r\ndata: {{a: '{value}'}}\r\n"
    )
}

fn a_pinned_pool_stays_behind_and_then_follows(site: &Site) {
    site.set("cluster.kubernetes_version", "v1.34.3");
    site.set("pool.kubernetes_version", "v1.33.4");
    site.undisturbed_by(|| {
        drop(site.apply().says("Update lab-cp-1: Kubernetes from v1.33.4 to v1.34.3"))
    });
    let kubelets = || {
        let versions = site.nodes("status.nodeInfo.kubeletVersion");
        Vec::from_iter(versions.iter().map(|it| it.replace("+k3s1", "")))
    };
    assert_eq!(kubelets(), [["v1.34.3"; 3].as_slice(), &["v1.33.4"; 2]].concat());
    assert_eq!(
        std::fs::read_dir(site.path("etcd-snapshots"))
            .unwrap()
            .flatten()
            .filter(|it| it.path().extension().is_some())
            .count(),
        1
    );

    site.unset("pool.kubernetes_version");
    site.undisturbed_by(|| drop(site.apply()));
    assert_eq!(kubelets(), ["v1.34.3"; 5]);
}

fn no_version_goes_back_or_runs_ahead(site: &Site) {
    for (path, wrong, right, error) in [
        ("pool.kubernetes_version", "v1.33.4", json!(null), "lab-general-1 cannot move to v1.33.4"),
        ("pool.kubernetes_version", "v1.35.0", json!(null), "may not be newer"),
        ("cluster.kubernetes_version", "v1.33.4", json!("v1.34.3"), "is a downgrade"),
        ("cluster.name", "other", json!("lab"), "The name of a cluster cannot change"),
        (
            "cluster.network.vip",
            "NET.9",
            json!("NET.10"),
            "The virtual address of a cluster cannot change",
        ),
        (
            "cluster.endpoint",
            "https://NET.9:6443",
            json!(null),
            "The endpoint of a cluster cannot change",
        ),
        ("pool.name", "other", json!("general"), "The name of a pool cannot change"),
    ] {
        site.set(path, wrong);
        site.run(&["plan"]).fails_with(error);
        site.set(path, right);
    }
}

fn each_pool_has_its_own_k3s_config(site: &Site) {
    let lives = site.lives();
    site.set("pool.k3s", json!({ "config": "kubelet-arg: [max-pods=77]" }));
    site.undisturbed_by(|| drop(site.apply()));
    for ((name, old), (_, new)) in lives.iter().zip(site.lives()) {
        let is_worker = name.contains("general");
        assert_eq!(
            (*old != new, site.config_of(name).contains("max-pods=77")),
            (is_worker, is_worker)
        );
    }
    site.set("cluster.k3s.config", format!("{K3S_CONTROLLERS}\ncluster-cidr: 10.9.0.0/16"));
    site.run(&["plan"]).fails_with("cluster-cidr");
    site.set("cluster.k3s.config", K3S_CONTROLLERS);
}

fn a_new_template_replaces_the_control_plane_first(site: &Site) {
    let call = |path, params| site.world.wait(site.proxmox().call("POST", path, params)).unwrap();
    call(
        "/nodes/pve01/qemu/9000/clone",
        &[("newid", "9001"), ("name", "debian-next"), ("full", "1")],
    );
    call("/nodes/pve01/qemu/9001/template", &[]);
    site.proxmox().refresh_statistics();
    site.set("cluster.k3s.template", "debian-next");
    let earlier = site.proxmox().requests().len();
    site.undisturbed_by(|| {
        let applied =
            site.exec("env", &["TF_LOG_PROVIDER=info", "terraform", "apply", "-auto-approve"]).ok();
        let log = &applied.stderr;
        assert!(log.rfind("node lab-cp-").unwrap() < log.find("node lab-general-").unwrap());
    });
    site.assert_settled();
    assert_eq!(site.names("cp"), ["lab-cp-4", "lab-cp-5", "lab-cp-6"]);
    assert_eq!(site.names("general"), ["lab-general-3", "lab-general-4"]);
    let requests = site.proxmox().requests().split_off(earlier);
    let mut clones = requests.iter().filter(|it| it.path.ends_with("/clone"));
    assert!(clones.all(|it| it.path.ends_with("/9001/clone")));
}

fn talos_and_an_extension_reach_the_control_plane_first(site: &Site) {
    for (wrong, error) in [("v1.12.5", "is a downgrade"), ("v1.14.0", "skips a minor release")] {
        site.set("cluster.talos.version", wrong);
        site.run(&["plan"]).fails_with(error);
    }
    site.set("cluster.talos.version", "v1.12.7");
    site.set("pool.talos", json!({ "extensions": ["siderolabs/iscsi-tools"] }));
    site.undisturbed_by(|| {
        let applied =
            site.exec("env", &["TF_LOG_PROVIDER=info", "terraform", "apply", "-auto-approve"]).ok();
        let applied = applied.says("its OS from v1.12.6 to v1.12.7, with a drain and a reboot");
        let log = &applied.stderr;
        assert!(log.rfind("node lab-cp-").unwrap() < log.find("node lab-general-").unwrap());
        says_in_order(&applied, &["node lab-general-1: Updated", "node lab-general-2: Updating"]);
    });
    site.assert_settled();
    assert_eq!(site.nodes("status.nodeInfo.osImage"), ["Talos", "(v1.12.7)"].repeat(5));
    assert!(
        site.machine("lab-general-2").has_extension("iscsi-tools")
            && !site.machine("lab-cp-1").has_extension("iscsi-tools")
    );
}

fn the_other_settings_restart_nothing(site: &Site) {
    let lives = site.lives();
    site.world.wait(site.proxmox().call("POST", "/pools", &[("poolid", "k8s")])).unwrap();
    site.by_hand(
        "lab-general-1",
        "PUT",
        "/config",
        &[("description", "Notes that overwrite the mark")],
    );
    site.set("cluster.proxmox", json!({ "tags": ["Prod"], "pool_id": "k8s" }));
    site.set("cluster.manifests", json!({ "settings": manifest("2") }));
    site.by_hand(
        "lab-general-2",
        "PUT",
        "/config",
        &[("tags", "zone-by-hand;slipway.lab.general")],
    );
    // k3s reads the like of these only as it starts.
    let mut settings = Vec::new();
    if site.distribution == Distribution::Talos {
        site.set("cluster.network.dns_servers", json!(["NET.53"]));
        let mirrors = json!({ "registry.example": { "mirrors": ["https://mirror.example"] } });
        site.set("cluster.registries", mirrors);
        let patch = "machine: {sysctls: {vm.max_map_count: '262144'}}";
        site.set("cluster.talos.config_patches", json!([patch]));
        let dns = site.world.lab().address(53).to_string();
        settings = vec!["262144".into(), "mirror.example".into(), dns];
    }
    site.set("pool.labels", json!({ "node-role.kubernetes.io/worker": "", "tier": "general" }));
    site.set("pool.taints", json!(["slow:PreferNoSchedule"]));
    let announcement = site.distribution.either("This plan syncs the manifests", "Update lab-cp-1");
    site.undisturbed_by(|| drop(site.apply().says(announcement)));

    assert_eq!(site.lives(), lives);
    for (name, _, vm) in site.vms() {
        assert_eq!(
            (vm.pool.as_deref(), vm.config["tags"].split(';').next()),
            (Some("k8s"), Some("prod"))
        );
        assert!(settings.iter().all(|it| site.config_of(&name).contains(it)), "{name}");
    }
    assert!(
        site.vm("lab-general-1").1.config["description"]
            .starts_with("Notes that overwrite the mark\n\nslipway-mark: ")
    );
    site.kubectl("wait configmap/settings --for=jsonpath={.data.a}=2 --timeout=30s");
    assert!(site.vm("lab-general-2").1.config["tags"].contains("zone-by-hand"));
    assert_eq!(site.nodes("metadata.labels.tier"), ["general"; 2]);
    site.kubectl("get node lab-general-2 -o jsonpath={.spec.taints}").says(r#""key":"slow""#);
}

fn a_short_lived_kubeconfig_opens_the_cluster_and_is_stored_nowhere(site: &Site) {
    let hcl = format!(
        r#"ephemeral "slipway_kubeconfig" "short" {{
             cluster  = {CLUSTER}.handle
             lifetime = "10m"
           }}
           resource "terraform_data" "user" {{
             provisioner "local-exec" {{
               command     = "printenv TEXT >short && printenv CERTIFICATE >short.pem"
               environment = {{ TEXT = ephemeral.slipway_kubeconfig.short.kubeconfig, CERTIFICATE = ephemeral.slipway_kubeconfig.short.client_certificate }}
             }}
           }}"#
    );
    site.put("short.tf", &hcl);
    site.apply();
    site.kubectl("--kubeconfig short get node lab-cp-1");
    let certificate = std::fs::read_to_string(site.path("short.pem")).unwrap();
    let (_, end) = slipway_talos_config::certificate_validity(&certificate).unwrap();
    assert!(end < std::time::SystemTime::now() + std::time::Duration::from_secs(601));
    let body = certificate.lines().rev().nth(4).unwrap();
    assert!(!site.state_file().to_string().contains(body));
}

fn a_registrys_login_restarts_each_node(site: &Site) {
    let lives = site.lives();
    site.put("password", "S3cret: \"of a registry\"");
    site.set(
        "cluster.registries",
        json!({ "registry.example": { "username": "ci", "password": "${file(\"password\")}" } }),
    );
    site.undisturbed_by(|| drop(site.traced("apply").never_says("S3cret")));
    assert!(lives.iter().zip(site.lives()).all(|((_, old), (_, new))| new != *old));
    assert!(site.config_of("lab-general-1").contains("of a registry"));
}
