//! What needs no host: the plan's refusals, and credentials.

use std::fs;

use crate::support::{Cli, World};

const HCL: &str = r#"
resource "k3s_cluster" "this" {
  name     = "lab"
  endpoint = "https://NET.10:6443"
  servers  = ["NET.11"]
  # cluster
}

resource "k3s_server" "a" {
  cluster = k3s_cluster.this.handle
  name    = "a"
  ssh     = { host = "NET.11" }
  # server
}

resource "k3s_agent" "b" {
  cluster = k3s_cluster.this.handle
  name    = "b"
  ssh     = { host = "NET.21" }
  # agent
}"#;

#[test]
fn what_k3s_would_ignore_or_choke_on_is_refused_by_the_plan() {
    let world = World::start();
    let project = world.project(Cli::Tofu, HCL);
    project.run(&["plan"]).ok();
    for (place, argument, refusal) in [
        ("server", r#"config = "tls_san: [a]""#, "Did you mean `tls-san`?"),
        ("server", r#"config = "cluster-cidr: 10.9.0.0/16""#, "must be equal on all servers"),
        ("server", r#"config = "cluster-init: true""#, "cannot be set here"),
        ("server", r#"config = "data-dir: /var/lib""#, "a folder of its own"),
        ("server", r#"labels = { a = "it's \"$(id)\"\nb" }"#, "Kubernetes does not take"),
        ("server", r#"manifests = { my_app = "" }"#, "cannot name a manifest"),
        ("server", r#"version = "1.34""#, "is not a k3s version"),
        ("agent", r#"config = "disable: [traefik]""#, "an agent would ignore it"),
        ("agent", r#"taints = ["a=b:Never"]"#, "is not a taint"),
        ("agent", r#"registries = "mirror: {}""#, "but not \"mirror\""),
        ("agent", r#"environment = { K3S_TOKEN = "a" }"#, "would bypass the checks"),
        ("cluster", r#"token = "abcdef.0123456789abcdef""#, "for a bootstrap token"),
        ("cluster", r#"datastore_endpoint = "postgres://u:MARKER@:/x@db/k3s""#, "urlencode"),
        ("cluster", r#"datastore_endpoint = "mysql://u:MARKER@db:3306/k3s""#, "is not a URL"),
    ] {
        project.write(&HCL.replace(&format!("# {place}"), argument));
        let ran = project.run(&["plan"]).fails_with(refusal);
        // The CLI itself quotes the line of the configuration.
        assert!(ran.stderr.matches("MARKER").count() <= 1, "{}", ran.stderr);
    }
    project.write(
        &HCL.replace("# server", "config = \"brand-new: a\"\nextra_config_keys = [\"brand-new\"]"),
    );
    project.run(&["plan"]).ok();
}

#[test]
fn a_kubeconfig_renews_itself_and_the_ephemeral_one_is_not_stored() {
    let cluster = HCL.split("resource \"k3s_server\"").next().unwrap();
    let kubeconfigs = r#"
        resource "k3s_kubeconfig" "a" {
          cluster = k3s_cluster.this.handle
          wait    = "1s"
        }
        ephemeral "k3s_kubeconfig" "b" {
          cluster = k3s_cluster.this.handle
          user    = "passing"
        }
        resource "terraform_data" "use" {
          provisioner "local-exec" {
            command     = "printenv FILE >kubeconfig"
            environment = { FILE = ephemeral.k3s_kubeconfig.b.kubeconfig_raw }
          }
        }"#;
    for cli in Cli::BOTH {
        let world = World::start();
        let project = world.project(cli, &format!("{cluster}{kubeconfigs}"));
        project.try_apply().fails_with("The kubeconfig does not work");
        project.edit("\"1s\"", "\"0s\"");
        project.try_apply().ok();
        project.kubectl("config current-context").says("passing@lab");
        assert!(
            !fs::read_to_string(project.path("terraform.tfstate")).unwrap().contains("passing")
        );

        let mut params = rcgen::CertificateParams::default();
        params.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(20);
        let ending = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
        project.edit_state(|kind, attributes| {
            if kind == "k3s_kubeconfig" {
                attributes["client_certificate"] = ending.as_str().into();
            }
        });
        project.try_apply().ok().says("The kubeconfig will be renewed").says("1 changed");
        project.try_apply().ok().says("0 changed");

        project.edit("# cluster", "config = \"service-cidr: 10.9.0.0/16\"");
        project.run(&["plan"]).fails_with("k3s cannot change `service-cidr`");
    }
}
