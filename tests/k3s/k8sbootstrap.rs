//! What `k8sbootstrap` needs a process of its own for: the system's roots, and a switch of provider.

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

/// That provider's state is ours, cut down to its schema.
#[test]
fn the_state_of_nimbolus_provider_plans_no_change() {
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
    read(&project, &web, "token = \"abcdef.0123456789abcdef\"\ntrust_on_first_use = true").ok();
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

    // Go's client writes that provider's file, so a change of layout would show as a diff.
    project.save_output("kubeconfig");
    let rewritten = project.kubectl("config view --raw").stdout;
    assert_eq!(
        project.output("kubeconfig").as_str().unwrap().replace("preferences: {}\n", ""),
        rewritten
    );
}
