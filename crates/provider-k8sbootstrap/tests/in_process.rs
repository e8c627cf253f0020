//! Servers that are not the cluster's, and what they get to hear.

// The checkout's suites use the rest of it.
#[allow(dead_code)]
#[path = "../../../tests/support/web.rs"]
mod web;

use aws_lc_rs::digest::{SHA256, digest};
use slipway_driver::{Clock, Project, Ran};
use slipway_provider_k8sbootstrap::K8sBootstrap;
use web::{Authority, Web};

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
    let project = Project::new(&Clock::real()).with::<K8sBootstrap>();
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
