//! Logins, TLS, versions and pages, and `slipway doctor`.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use slipway_driver::Project;
use slipway_lab::cloud::Service::{Cinder, Glance, Keystone, Neutron, Nova};
use slipway_lab::cloud::{CloudEffect, CloudFault, Front, FrontOptions, Method};

use crate::support::Cli;
use crate::support::cloud::Site;
use crate::support::web::{Authority, Web};
use crate::{in_process, server};

const GROUP: &str = "resource \"openstack_networking_secgroup_v2\" \"a\" { name = \"a\" }";

fn configure(project: &Project, settings: &str) {
    project.put("provider.tf", &format!("provider \"openstack\" {{\n{settings}\n}}"));
}

#[test]
#[ignore = "needs root"]
fn every_login_works_and_what_is_written_wins() {
    let site = Site::start();
    let (tenant, front) = (&site.openstack().tenant, &site.openstack().front);
    let mut project = in_process(&site, GROUP);
    project.apply();

    let path = format!("users/{}/application_credentials", tenant.user_id);
    let made = site.member().create(
        Keystone,
        &path,
        "application_credential",
        json!({"name": "ci", "secret": "MARKER"}),
    );
    project.set_env("OS_PASSWORD", "MARKER of another");
    project.run(&["plan"]).fails_with("Keystone answered 401").never_says("MARKER");
    for settings in [
        format!("token = {:?}", tenant.api.token()),
        format!("application_credential_id = {made:?}\napplication_credential_secret = \"MARKER\""),
        "application_credential_name = \"ci\"\napplication_credential_secret = \"MARKER\"".into(),
    ] {
        configure(&project, &settings);
        project.assert_settled().never_says("Warning");
    }

    let other = site.wait(site.openstack().cloud.add_tenant()).unwrap();
    let roles = site.admin().get(Keystone, "roles?name=member");
    let grant = format!(
        "projects/{}/users/{}/roles/{}",
        other.project_id,
        tenant.user_id,
        roles["roles"][0]["id"].as_str().unwrap()
    );
    site.admin().call(Keystone, Method::PUT, &grant, json!(null));
    let auth = json!({"auth_url": front.origin(Keystone), "username": tenant.name, "project_id": other.project_id});
    project.put(
        ".config/openstack/clouds.yaml",
        &json!({"clouds": {"lab": {"auth": auth}}}).to_string(),
    );
    project.put(
        ".config/openstack/secure.yaml",
        "clouds:\r\n  lab:\r\n    auth: {password: password-of-the-lab}\r\n",
    );
    project.set_env("OS_CLOUD", "lab");
    configure(&project, &format!("tenant_name = {:?}", tenant.name));
    project.assert_settled().never_says("Warning");
    configure(&project, "");
    project.run(&["plan"]).fails_with(&format!("It belongs to the project {}", tenant.project_id));

    configure(&project, &format!("tenant_name = {:?}\nendpoint_type = \"internal\"", tenant.name));
    project.run(&["plan"]).fails_with("Available endpoints: public in RegionOne");
}

#[test]
#[ignore = "needs root"]
fn tls_is_verified_and_a_token_follows_no_redirect() {
    let site = Site::start();
    let authority = Authority::generate();
    let options = FrontOptions {
        address: Ipv4Addr::LOCALHOST,
        latency: Duration::ZERO,
        request_log: site.lab().request_log(),
        tls: Some(Arc::new(authority.server(true))),
    };
    let front = site.wait(Front::start(&site.openstack().cloud, options)).unwrap();
    let mut project = in_process(&site, GROUP);
    let (certificate, key) = authority.issue();
    project.put("ca.pem", &authority.pem().replace('\n', "\r\n"));
    project.put("client.pem", &certificate.pem());
    project.put("client.key", &key.serialize_pem());
    project.set_env("OS_AUTH_URL", front.origin(Keystone));
    project.try_apply().fails_with("Set `cacert_file`");
    assert!(site.requests().is_empty());

    let tls = r#"
        cacert_file = "${path.module}/ca.pem"
        cert        = "${path.module}/client.pem"
        key         = file("client.key")
    "#;
    configure(&project, tls);
    project.apply();

    let (moved, elsewhere) = (Web::start(), Web::start());
    let path = format!("v2.0/security-groups/{}", project.id("openstack_networking_secgroup_v2.a"));
    moved.redirect(&path, &elsewhere.publish(&path, b"{}"));
    configure(&project, &format!("{tls}\nendpoint_overrides = {{ network = {:?} }}", moved.origin));
    project.run(&["plan"]).fails_with("does not follow redirects with credentials");
    assert_eq!(elsewhere.heard(), "");
}

#[test]
#[ignore = "needs root"]
fn an_older_cloud_small_pages_and_an_expired_token_change_nothing() {
    let site = Site::start();
    let front = &site.openstack().front;
    let name = site.own("twin");
    let images = [0, 1, 2].map(|_| site.admin().add_image(&name));
    let networks = [0, 1, 2]
        .map(|_| site.member().create(Neutron, "networks", "network", json!({"name": name})));
    let project = in_process(&site, &server("a", ""));
    front.inject(CloudFault::always(Neutron, CloudEffect::PageSize(1)));
    front.inject(CloudFault::once(Glance, Method::GET, "/images", CloudEffect::Status(401)));
    front.inject(CloudFault::always(Glance, CloudEffect::PageSize(1)));
    front.inject(CloudFault::always(Nova, CloudEffect::OlderRelease(38)));
    project.try_apply().ok();
    assert_eq!(site.requests().iter().filter(|it| it["service"] == "keystone").count(), 2);
    project.assert_settled();

    let group = "resource \"openstack_compute_servergroup_v2\" \"b\" {\nname = \"b\"\npolicies = [\"anti-affinity\"]\nrules { max_server_per_host = 2 }\n}";
    let twins = server("b", &format!("image_name = {name:?}"))
        + &server("c", &format!("network {{ name = {name:?} }}"));
    project.put("more.tf", &(twins + group));
    let refused = project
        .try_apply()
        .fails()
        .says("needs microversion 2.64 of Nova's API, but this cloud supports only up to 2.38");
    assert!(
        images.iter().chain(&networks).all(|id| refused.stderr.contains(id)),
        "{}",
        refused.stderr
    );
    project.destroy();
}

#[test]
#[ignore = "needs root"]
fn the_doctor_says_how_far_it_got_and_changes_nothing() {
    let site = Site::start();
    let doctor = |name: &str, value: &str| {
        let mut project = site.empty_project(Cli::Tofu);
        project.set_env("PROXMOX_VE_ENDPOINT", "");
        project.set_env("PM_API_URL", "");
        project.set_env(name, value);
        project.put("clouds.yaml", "clouds: {here: {region_name: Nowhere}}");
        project.put("secure.yaml", "clouds: {here: {auth: {password: MARKER}}}");
        project.exec(env!("CARGO_BIN_EXE_slipway"), &["doctor"])
    };
    doctor("OS_INTERFACE", "public")
        .ok()
        .says("ok credentials: project lab-")
        .says("Glance answers")
        .says("free: instances 10, cores 20");
    site.openstack().front.inject(CloudFault::always(Cinder, CloudEffect::Status(500)));
    for (name, value, fault) in [
        ("OS_PASSWORD", "MARKER", "ERROR credentials: Keystone answered 401"),
        ("OS_CLOUD", "here", "ERROR credentials: Keystone answered 401"),
        ("OS_CLOUD", "absent", "ERROR settings"),
        (
            "OS_REGION_NAME",
            "Elsewhere",
            "Available endpoints: public in RegionOne. Check OS_REGION_NAME",
        ),
        ("OS_INTERFACE", "public", "ERROR catalog: Cinder answered 500"),
    ] {
        assert_eq!(doctor(name, value).says(fault).never_says("MARKER").code, Some(1));
    }
    assert!(site.requests().iter().all(|it| it["method"] == "GET" || it["service"] == "keystone"));
}
