//! Servers that are not the cluster's, and what they get to hear.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::web::{Authority, Web};
use crate::support::{Cli, Project, Ran, World};

const TOKEN: &str = "abcdef.marker0123456789";
const REVIEWS: &str = "apis/authentication.k8s.io/v1/selfsubjectreviews";

fn server(authority: &Authority) -> Web {
    let web = Web::with_tls(authority.server(false));
    web.publish(REVIEWS, b"{}");
    web.publish("readyz", b"ok");
    web
}

fn read(project: &Project, web: &Web, arguments: &str) -> Ran {
    let common = format!("server = \"{}\"", web.origin);
    let output = "output \"ca\" { value = data.k8sbootstrap_auth.a.ca_crt }";
    project.write(&format!(
        "data \"k8sbootstrap_auth\" \"a\" {{\n{common}\n{arguments}\n}}\n{output}"
    ));
    project.try_apply().never_says("marker")
}

#[test]
fn only_a_verified_server_sees_the_token() {
    let world = World::start();
    let project = world.project(Cli::Tofu, "provider \"k8sbootstrap\" {}");
    let (real, own) = (Authority::generate(), Authority::generate());
    let (genuine, impostor) = (server(&real), server(&own));
    genuine.publish("cacerts", real.pem().as_bytes());
    let hash = hex::encode(digest(&SHA256, real.pem().as_bytes()));
    project.put("ca.pem", &format!("\u{feff}{}", real.pem().replace('\n', "\r\n")));

    for trust in [
        format!("token = \"{TOKEN}\"\nca_certificate = file(\"ca.pem\")"),
        format!("token = \"{TOKEN}\"\nca_hash = \"{hash}\""),
        format!("token = \"K10{hash}::{TOKEN}\\n\""),
    ] {
        for shown in [own.pem(), real.pem(), real.pem() + &own.pem(), own.pem() + &real.pem()] {
            impostor.publish("cacerts", shown.as_bytes());
            read(&project, &impostor, &trust).fails_with("The token was not sent");
        }
        read(&project, &genuine, &trust).ok().never_says("Warning");
        assert_eq!(project.output("ca"), real.pem());
    }
    assert!(impostor.heard().contains("/cacerts") && genuine.heard().contains(TOKEN));

    genuine.redirect(REVIEWS, &format!("{}/{REVIEWS}", impostor.origin));
    read(&project, &genuine, &format!("token = \"K10{hash}::{TOKEN}\"\ntimeout = 6"))
        .fails_with("redirects are not followed");
    assert!(!impostor.heard().contains("marker"));
}

#[test]
fn without_insecure_the_systems_roots_vouch_and_the_secret_is_the_last_resort() {
    let world = World::start();
    let mut project = world.project(Cli::Terraform, "provider \"k8sbootstrap\" {}");
    let (public, inner) = (Authority::generate(), Authority::generate());
    project.put("roots.pem", &public.pem());
    project.set_env("SSL_CERT_FILE", project.path("roots.pem"));
    let arguments = format!("token = \"{TOKEN}\"\ninsecure = false");

    let impostor = server(&inner);
    read(&project, &impostor, &arguments).fails_with("The token was not sent");
    assert!(!impostor.heard().contains("marker"));

    let web = server(&public);
    let chain = BASE64_STANDARD.encode(inner.issue().0.pem() + &inner.pem());
    let secret = json!({"data": {"tls.crt": chain}}).to_string();
    web.publish("api/v1/namespaces/kube-system/secrets/k3s-serving", secret.as_bytes());
    web.publish("cacerts", public.pem().as_bytes());
    read(&project, &web, &arguments).ok();
    assert!(!web.heard().contains("k3s-serving"));
    web.withdraw("cacerts");
    read(&project, &web, &arguments).ok();
    assert_eq!(project.output("ca"), inner.pem());
}

/// The peer's state is ours, cut down to the peer's schema.
#[test]
fn the_peers_state_plans_no_change() {
    let world = World::start();
    let project = world.project(Cli::Tofu, "provider \"k8sbootstrap\" {}");
    let authority = Authority::generate();
    let web = server(&authority);
    web.publish("cacerts", authority.pem().as_bytes());
    project.put(
        "offline.tf",
        r#"data "k8sbootstrap_kubeconfig" "b" {
             server = data.k8sbootstrap_auth.a.server
             token  = data.k8sbootstrap_auth.a.token
             ca_crt = data.k8sbootstrap_auth.a.ca_crt
           }
           output "kubeconfig" { value = nonsensitive(data.k8sbootstrap_kubeconfig.b.kubeconfig) }"#,
    );
    read(&project, &web, "token = \"abcdef.0123456789abcdef\"").ok();
    project.edit_state(|_, attributes| {
        for ours in ["ca_certificate", "ca_hash", "trust_on_first_use", "trusted_by"] {
            attributes.as_object_mut().unwrap().remove(ours);
        }
    });
    for owners in [["slipway", "nimbolus"], ["nimbolus", "slipway"]] {
        let [from, to] = owners.map(|owner| format!("{owner}/k8sbootstrap"));
        project.run(&["state", "replace-provider", "-auto-approve", &from, &to]).ok();
    }
    project.assert_settled();

    // Go's client writes the peer's file, so a change of layout would show as a diff.
    project.save_output("kubeconfig");
    let rewritten = project.kubectl("config view --raw").stdout;
    assert_eq!(
        project.output("kubeconfig").as_str().unwrap().replace("preferences: {}\n", ""),
        rewritten
    );
}
