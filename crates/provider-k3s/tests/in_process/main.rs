//! What needs no host: the plan's refusals, and credentials. The rest is tested in the checkout's
//! `tests/k3s`.

mod changes;

use std::net::TcpListener;

use slipway_driver::{Clock, Project};
use slipway_provider_k3s::K3s;

const HCL: &str = r#"
resource "k3s_cluster" "this" {
  name     = "lab"
  endpoint = "https://SILENT"
  servers  = ["127.79.0.11"]
  # cluster
}

resource "k3s_server" "a" {
  cluster = k3s_cluster.this.handle
  name    = "a"
  ssh     = { host = "127.79.0.11" }
  # server
}

resource "k3s_agent" "b" {
  cluster = k3s_cluster.this.handle
  name    = "b"
  ssh     = { host = "127.79.0.21" }
  # agent
}"#;

/// Its endpoint and its mirror are a socket that never answers.
fn project() -> (Project, String, TcpListener) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let mut project = Project::new(&Clock::paused()).with::<K3s>();
    for name in ["K3S_RELEASE_URL", "K3S_CHANNEL_URL"] {
        project.set_env(name, format!("http://{address}"));
    }
    (project, HCL.replace("SILENT", &address), silent)
}

#[test]
fn what_k3s_would_ignore_or_choke_on_is_refused_by_the_plan() {
    let (project, hcl, _silent) = project();
    project.write(&hcl);
    project.run(&["plan"]).ok();
    for (place, argument, refusal) in [
        ("server", r#"config = "tls_san: [a]""#, "Did you mean `tls-san`?"),
        ("server", r#"config = "cluster-cidr: 10.9.0.0/16""#, "must be equal on all servers"),
        ("server", r#"config = "cluster-init: true""#, "cannot be set here"),
        ("server", r#"config = "data-dir: /var/lib""#, "a directory used only by k3s"),
        ("server", r#"labels = { a = "it's \"$(id)\"\nb" }"#, "Kubernetes does not accept"),
        ("server", r#"manifests = { my_app = "" }"#, "cannot name a manifest"),
        ("server", r#"version = "1.34""#, "is not a k3s version"),
        ("agent", r#"config = "disable: [traefik]""#, "an agent would ignore it"),
        ("agent", r#"taints = ["a=b:Never"]"#, "is not a taint"),
        ("agent", r#"registries = "mirror: {}""#, "but not `mirror`"),
        ("agent", r#"registries = "configs: {a: {auth: {password:MARKER}}}""#, "line 1, column 22"),
        ("server", r#"config = "{vpn-auth: a,MARKER}""#, "quotes around a value that has a comma"),
        ("server", r#"config = "vpn-auth: !MARKER""#, "unknown YAML tag"),
        ("cluster", r#"config = "write-kubeconfig-mode: 420""#, "probably mean \"0644\""),
        ("agent", r#"environment = { K3S_TOKEN = "a" }"#, "would bypass the checks"),
        ("cluster", r#"token = "abcdef.0123456789abcdef""#, "for a bootstrap token"),
        ("cluster", r#"datastore_endpoint = "postgres://u:MARKER@:/x@db/k3s""#, "urlencode"),
        ("cluster", r#"datastore_endpoint = "mysql://u:MARKER@db:3306/k3s""#, "is not a URL"),
    ] {
        project.write(&hcl.replace(&format!("# {place}"), argument));
        project.run(&["plan"]).fails_with(refusal).never_says("MARKER");
    }
    project.write(
        &hcl.replace("# server", "config = \"brand-new: a\"\nextra_config_keys = [\"brand-new\"]"),
    );
    project.run(&["plan"]).ok();
}

#[test]
fn a_kubeconfig_is_tried_and_renews_itself() {
    let (project, hcl, _silent) = project();
    let kubeconfig = r#"
        resource "k3s_kubeconfig" "a" {
          cluster = k3s_cluster.this.handle
          wait    = "1s"
        }"#;
    project.write(&[cluster_of(&hcl), kubeconfig].concat());
    project.try_apply().fails_with("The kubeconfig does not work");
    project.edit("\"1s\"", "\"0s\"");
    project.try_apply().ok();

    let mut params = rcgen::CertificateParams::default();
    params.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(20);
    let ending = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
    project.edit_state(|kind, attributes| {
        if kind == "k3s_kubeconfig" {
            attributes["client_certificate"] = ending.as_str().into();
        }
    });
    project.try_apply().ok().says("renews the kubeconfig").says("1 changed");
    project.try_apply().ok().says("0 changed");
}

#[test]
fn a_cluster_keeps_its_service_range() {
    let (project, hcl, _silent) = project();
    project.write(cluster_of(&hcl));
    project.apply();
    project.edit("# cluster", "config = \"service-cidr: 10.9.0.0/16\"");
    project.run(&["plan"]).fails_with("k3s cannot change `service-cidr`");
}

#[test]
fn user_data_yields_a_token_that_pins_the_clusters_ca() {
    let (project, hcl, _silent) = project();
    let user_data = r#"
        data "k3s_cloud_init" "a" {
          cluster         = k3s_cluster.this.handle
          role            = "server"
          version         = "v1.34.3+k3s1"
          bootstrap_token = { token = "abcdef.0123456789abcdef" }
        }
        output "token" { value = data.k3s_cloud_init.a.full_token }
        output "expected" { value = "K10${k3s_cluster.this.ca_hash}::abcdef.0123456789abcdef" }"#;
    project.write(&[cluster_of(&hcl), user_data].concat());
    project.apply();
    assert_eq!(project.output("token"), project.output("expected"));
}

fn cluster_of(hcl: &str) -> &str {
    hcl.split_once("resource \"k3s_server\"").unwrap().0
}
