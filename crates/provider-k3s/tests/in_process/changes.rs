//! What a plan says of a change to a cluster that runs.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use slipway_driver::{Project, Ran};

use crate::{cluster_of, project};

const PROXY: &str = "http://127.0.0.1:1";

fn config(yaml: &str) -> String {
    format!("config = {yaml:?}")
}

/// Plans a cluster with no nodes, which was made with `before`.
fn plan_cluster(before: &str, after: &str) -> Ran {
    let (project, hcl, _silent) = project();
    project.write(&cluster_of(&hcl).replace("# cluster", before));
    project.apply();
    project.write(&cluster_of(&hcl).replace("# cluster", after));
    project.run(&["plan"])
}

fn plan_new(place: &str, arguments: &str) -> Ran {
    let (project, hcl, _silent) = project();
    project.write(&hcl.replace(&format!("# {place}"), arguments));
    project.run(&["plan"])
}

/// A server and an agent that are in the state, with these further attributes. No host answers.
fn running(servers: &str, attributes: &Value) -> Project {
    let (project, hcl, _silent) = project();
    let mut hcl = hcl.replace("[\"127.79.0.11\"]", servers).replace("\" }", "\", port = 1 }");
    project.write(cluster_of(&hcl));
    project.apply();
    let mut state = project.state_file();
    for (role, name, host) in [("server", "a", "127.79.0.11"), ("agent", "b", "127.79.0.21")] {
        let mut node = json!({
            "cluster": project.state("k3s_cluster.this")["handle"],
            "name": name,
            "ssh": { "host": host, "port": 1 },
            "version": "v1.34.3+k3s1",
            "airgap": false,
            "drain_on_upgrade": true,
            "drain_timeout": "5m",
            "drift": [],
        });
        for (key, value) in attributes.as_object().unwrap() {
            node[key] = value.clone();
            hcl = hcl.replace(&format!("# {role}"), &format!("{key} = {value}\n# {role}"));
        }
        state["resources"].as_array_mut().unwrap().push(json!({
            "mode": "managed",
            "type": format!("k3s_{role}"),
            "name": name,
            "instances": [{ "schema_version": 0, "attributes": node }],
        }));
    }
    project.put("terraform.tfstate", &state.to_string());
    project.write(&hcl);
    project.run(&["plan"]).ok().never_says("restart");
    project
}

fn plan_node(place: &str, arguments: &str) -> Ran {
    let project = running("[\"127.79.0.11\"]", &json!({}));
    project.edit(&format!("# {place}"), arguments);
    project.run(&["plan"])
}

#[test]
fn secrets_encryption_cannot_be_switched_or_get_another_cipher() {
    let on = config("secrets-encryption: true");
    let secretbox = config("secrets-encryption: true\nsecrets-encryption-provider: secretbox");
    for (before, after) in [("", &*on), (&on, ""), (&on, &secretbox)] {
        plan_cluster(before, after)
            .fails_with("k3s secrets-encrypt")
            .says("import it from a server");
    }
}

#[test]
fn the_pod_network_keeps_its_backend() {
    plan_cluster("", &config("flannel-backend: wireguard-native")).fails_with("`flannel-backend`");
}

#[test]
fn writing_out_a_default_is_no_change() {
    let range = "service-cidr: 10.9.0.0/16";
    let defaults = "cluster-dns: 10.9.0.10\nflannel-backend: vxlan\nsecrets-encryption: false";
    plan_cluster(&config(range), &config(&format!("{range}\n{defaults}"))).ok();
}

#[test]
fn the_agents_token_cannot_change() {
    let tokens = |server, agent| format!("token = \"{server}\"\nagent_token = \"{agent}\"");
    for (before, after) in [
        (tokens("a", "b"), tokens("a", "c")),
        (tokens("a", "a"), tokens("a", "b")),
        (tokens("a", "a"), tokens("b", "a")),
    ] {
        plan_cluster(&before, &after).fails_with("cred/passwd");
    }
    plan_cluster(&tokens("a", "b"), &tokens("c", "b")).ok().says("k3s token rotate");
}

#[test]
fn agents_that_share_the_servers_token_follow_its_rotation() {
    let (project, hcl, _silent) = project();
    project.write(&cluster_of(&hcl).replace("# cluster", "token = \"a\"\nagent_token = \"a\""));
    project.apply();
    project.edit("\"a\"\nagent_token = \"a\"", "\"b\"");
    project.apply();
    assert_eq!(project.state("k3s_cluster.this")["agent_token"], "b");
}

#[test]
fn networks_that_cannot_work_together_are_refused() {
    for (yaml, refusal) in [
        ("cluster-cidr: 10.42.0.0/16\nservice-cidr: fd00:43::/112", "same IP families"),
        ("service-cidr: fd00:43::/112", "same IP families"),
        ("cluster-cidr: 10.42.0.0/16,fd00:42::/56", "same IP families"),
        ("service-cidr: 10.43.0.0/16,10.44.0.0/16", "one network of each"),
        ("cluster-cidr: 10.0.0.0/8", "overlap"),
        ("cluster-dns: 10.44.0.10", "outside `service-cidr`"),
        ("service-cidr: 10.43.0.0/29", "outside `service-cidr`"),
        ("cluster-cidr: 10.42.0.0/16, fd00:42::/56", "no space"),
    ] {
        plan_new("cluster", &config(yaml)).fails_with(refusal);
    }
    for yaml in [
        "cluster-cidr: 10.42.0.0/16,fd00:42::/56\nservice-cidr: [10.43.0.0/16, 'fd00:43::/112']",
        "cluster-dns: 10.44.0.10\ndisable: [coredns]",
    ] {
        plan_new("cluster", &config(yaml)).ok();
    }
}

#[test]
fn stored_networks_still_plan_and_those_that_never_ran_can_be_corrected() {
    let plan = |stored: &str, written: &str| {
        let (project, hcl, _silent) = project();
        project.write(&cluster_of(&hcl).replace("# cluster", &config("debug: true")));
        project.apply();
        project.edit_state(|_, cluster| cluster["config"] = stored.into());
        project.edit("debug: true", written);
        project.run(&["plan"])
    };
    plan("{cluster-dns: 10.44.0.10}", "{cluster-dns: 10.44.0.10, debug: true}").ok();
    plan("service-cidr: fd00:43::/112", "service-cidr: 10.9.0.0/16").ok();
}

#[test]
fn a_server_ca_needs_the_root_of_its_chain() {
    let params = |name: &str| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let key = || KeyPair::generate().unwrap();
    let root = CertifiedIssuer::self_signed(params("root"), key()).unwrap();
    let middle = CertifiedIssuer::signed_by(params("middle"), key(), &root).unwrap();
    let own = CertifiedIssuer::signed_by(params("own"), key(), &middle).unwrap();
    let plan = |chain: &[String]| {
        let ca = json!({ "certificate": chain.concat(), "key": own.key().serialize_pem() });
        let all = json!({ "server": ca, "client": ca, "etcd_server": ca });
        plan_new("cluster", &format!("certificate_authorities = {all}"))
    };
    plan(&[own.pem(), middle.pem()]).fails_with("root");
    plan(&[own.pem(), middle.pem(), root.pem()]).ok();
}

#[test]
fn what_stops_a_kubelet_is_refused_in_its_arguments_too() {
    let plan = |argument: &str| plan_new("agent", &config(&format!("kubelet-arg: ['{argument}']")));
    plan("node-labels=a=b,node-role.kubernetes.io/worker=true").fails_with("`labels` argument");
    plan("--node-labels=a=b c").fails_with("Kubernetes does not accept");
    plan("register-with-taints=a=b").fails_with("is not a taint");
    plan("hostname-override=other").fails_with("`name` argument");
    plan("node-labels=kubernetes.io/arch=amd64,a=b").ok();
}

#[test]
fn a_node_keeps_its_data_folder() {
    for place in ["server", "agent", "cluster"] {
        plan_node(place, &config("data-dir: /srv/k3s")).fails_with("`data-dir`");
    }
    plan_node("agent", &config("data-dir: /var/lib/rancher/k3s/")).ok();
}

#[test]
fn a_member_of_etcd_keeps_its_address() {
    for yaml in ["node-ip: 127.79.0.12", "flannel-iface: eth1"] {
        plan_node("server", &config(yaml)).fails_with("etcd");
        plan_node("agent", &config(yaml)).ok();
    }
    plan_node("server", &config("node-ip: 127.79.0.11\nflannel-iface: eth1")).ok();
}

#[test]
fn a_component_keeps_the_arguments_that_say_where_its_data_is() {
    for (yaml, name) in [
        ("kube-apiserver-arg: [etcd-prefix=/other]", "`etcd-prefix`"),
        ("etcd-arg: [--data-dir=/srv/etcd]", "`data-dir`"),
        ("kubelet-arg: [root-dir=/srv/kubelet]", "`root-dir`"),
    ] {
        plan_node("server", &config(yaml)).fails_with(name);
    }
}

#[test]
fn agents_restart_for_the_cluster_settings_that_they_read() {
    for (yaml, restarts_agent) in [
        ("disable-network-policy: true", true),
        ("disable-kube-proxy: true", true),
        ("egress-selector-mode: cluster", true),
        ("kube-apiserver-arg: [tls-min-version=VersionTLS13]", true),
        ("egress-selector-mode: agent\nembedded-registry: false", false),
        ("disable: [traefik]\nkube-apiserver-arg: [v=2]", false),
    ] {
        let plan = plan_node("cluster", &config(yaml)).ok().says("settings of node a change");
        assert_eq!(plan.text().contains("settings of node b change"), restarts_agent, "{yaml}");
    }
}

#[test]
fn one_warning_says_all_that_happens_to_a_node() {
    let project = running("[\"127.79.0.11\"]", &json!({}));
    project.edit_state(|kind, attributes| {
        if kind == "k3s_server" {
            attributes["version"] = "v1.33.1+k3s1".into();
            attributes["drift"] = json!(["the service is not enabled at boot"]);
        }
    });
    project.edit("# server", &format!("version = \"v1.34.3+k3s1\"\n{}", config("debug: true")));
    let plan = (project.run(&["plan"]).ok())
        .says("upgrades k3s on a")
        .says("from v1.33.1+k3s1 to v1.34.3+k3s1. It is drained first.")
        .says("skips a recommended patch release")
        .says("Changed in `config`: debug.")
        .says("not enabled at boot");
    assert_eq!(plan.text().matches("Applying this plan").count(), 1);
}

#[test]
fn behind_a_proxy_only_a_server_that_is_not_exempt_restarts_the_others() {
    let three = r#"["127.79.0.11", "127.79.0.12", "127.79.0.13"]"#;
    let proxy = json!({ "proxy": { "url": PROXY, "no_proxy": ["127.80.0.0/16", ".lab.test"] } });
    for (last, restarts) in [
        ("", false),
        (", \"127.79.0.14\"", false),
        (", \"127.80.1.1\", \"n.lab.test\"", false),
        (", \"127.81.0.14\"", true),
    ] {
        let project = running(three, &proxy);
        project.edit(", \"127.79.0.13\"", last);
        let plan = project.run(&["plan"]).ok();
        assert_eq!(plan.text().contains("restarts k3s on"), restarts, "{last}");
    }
}

#[test]
fn behind_a_proxy_a_server_whose_address_is_unknown_may_restart_the_others() {
    for (attributes, restarts) in [(json!({ "proxy": { "url": PROXY } }), true), (json!({}), false)]
    {
        let project = running("[\"127.79.0.11\"]", &attributes);
        project.edit("\"127.79.0.11\"]", "\"127.79.0.11\", terraform_data.new.output]");
        let address = "resource \"terraform_data\" \"new\" { input = \"127.81.0.14\" }";
        project.edit("resource \"k3s_agent\"", &format!("{address}\nresource \"k3s_agent\""));
        assert_eq!(project.run(&["plan"]).ok().text().contains("restarts k3s on"), restarts);
    }
}

#[test]
fn networks_that_seem_never_to_have_run_lift_no_other_guard() {
    let stored = "cluster-cidr: fd00:42::/56";
    for (added, refusal) in [
        ("secrets-encryption: true", "k3s secrets-encrypt"),
        ("cluster-domain: lab.test", "`cluster-domain`"),
    ] {
        let (project, hcl, _silent) = project();
        project.write(&cluster_of(&hcl).replace("# cluster", &config("debug: true")));
        project.apply();
        project.edit_state(|_, cluster| cluster["config"] = stored.into());
        project.edit("debug: true", &format!("{{{stored}, {added}}}"));
        project.run(&["plan"]).fails_with(refusal);
    }
}

#[test]
fn a_refusal_names_the_way_out_for_a_cluster_that_has_no_server_yet() {
    for after in [&config("flannel-backend: none"), "agent_token = \"b\""] {
        plan_cluster("", after).fails_with("If no server has ever run").says("`state rm`");
    }
}

#[test]
fn a_cluster_that_is_imported_under_another_id_replaces_no_node() {
    let project = running("[\"127.79.0.11\"]", &json!({}));
    let id = project.state("k3s_cluster.this")["handle"]["id"].as_str().unwrap().to_owned();
    project.edit_state(|kind, attributes| {
        if kind == "k3s_cluster" {
            attributes["handle"]["id"] = "0".repeat(64).into();
        }
    });
    project.run(&["plan"]).fails().says(&format!("import it as `[user@]host,{id}`"));
}

#[test]
fn a_plan_warns_of_another_database_and_not_of_another_login() {
    let mysql = "mysql://k3s:old@tcp(db:3306)/k3s";
    let postgres = "postgres://k3s:old@db:5432/k3s";
    for (before, after, is_elsewhere) in [
        (mysql, "mysql://other:MARKER@?/@tcp(db:3306)/k3s?tls=true", false),
        (mysql, "mysql://k3s:MARKER@tcp(db:3306)/k8s", true),
        (mysql, "mysql://k3s:old@tcp(replica:3306)/k3s", true),
        (mysql, postgres, true),
        (postgres, "postgresql://k3s:MARKER@db:5432/k3s?sslmode=require", false),
        (postgres, "postgres://k3s:old@db:5433/k3s", true),
        ("https://a:2379", "https://b:2379", true),
    ] {
        let [before, after] = [before, after].map(|it| format!("datastore_endpoint = {it:?}"));
        let plan = plan_cluster(&before, &after).ok().never_says("MARKER").text();
        assert_eq!(plan.contains("moves the servers to another database"), is_elsewhere, "{after}");
    }
}
