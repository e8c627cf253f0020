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

#[test]
fn by_default_a_server_that_cannot_be_verified_gets_no_token_and_the_error_has_the_line_to_add() {
    let project = Project::new(&Clock::real()).with::<K8sBootstrap>();
    let authority = Authority::generate();
    let web = server(&authority);
    web.publish("cacerts", authority.pem().as_bytes());

    let token = format!("token = \"{TOKEN}\"");
    let refusal = read(&project, &web, &token).fails_with("The token was not sent").diagnostics();
    read(&project, &web, &format!("{token}\ninsecure = true")).fails_with("cannot verify the CA");
    assert!(!web.heard().contains("marker"));

    let line = refusal.lines().find(|line| line.trim().starts_with("ca_hash = ")).unwrap();
    read(&project, &web, &format!("{token}\n{line}")).ok().never_says("Warning");
    assert_eq!(project.output("ca"), authority.pem());
}

mod conformance {
    use super::*;

    /// Its modules are not among the reference files, so only its data source runs.
    #[test]
    #[ignore = "needs CONFORMANCE_DIR"]
    fn a_real_users_data_source_works_with_the_line_that_the_manual_adds() {
        const LINE: &str = "trust_on_first_use = true";
        assert!(include_str!("../../../docs/switching.md").contains(LINE));
        let folder = std::env::var("CONFORMANCE_DIR").expect("this test needs CONFORMANCE_DIR");
        let theirs = std::fs::read_to_string(format!("{folder}/reference/k3s-openstack-ha.tf"));
        let theirs = theirs.unwrap();
        let block = theirs[theirs.find("data \"k8sbootstrap_auth\"").unwrap()..].split('}').next();

        let authority = Authority::generate();
        let web = server(&authority);
        web.publish("cacerts", authority.pem().as_bytes());
        let block = (block.unwrap().replace("module.secgroup", ""))
            .replace("module.server1.k3s_external_url", &format!("{:?}", web.origin));
        let project = Project::new(&Clock::real()).with::<K8sBootstrap>();
        project.put("token.tf", &format!("locals {{ token = {TOKEN:?} }}"));

        project.write(&format!("{block}}}"));
        project.try_apply().fails_with(LINE);
        assert!(!web.heard().contains("marker"));
        project.write(&format!("{block}{LINE}\n}}"));
        project.try_apply().ok().says("CA was not verified").says("ca_hash = ");
        assert!(web.heard().contains(TOKEN));
    }
}
