//! Faults from a proxy, interruptions and outages.

use std::time::Duration;

use slipway_lab::cloud::Service::{Cinder, Glance, Keystone, Neutron, Nova};
use slipway_lab::cloud::{CloudEffect, CloudFault, Method};

use crate::lifecycle::every_type;
use crate::support::cloud::Site;
use crate::support::sweep::{FaultKind, HOLD, Step, Subject, sweep};
use crate::support::{Cli, Project};
use crate::{in_process, server};

#[test]
#[ignore = "needs root"]
fn transient_faults_make_no_duplicate_and_leak_no_secret() {
    let site = Site::start();
    let (front, before) = (&site.openstack().front, site.inventory());
    let mut project = every_type(&site, Cli::Tofu, "t");
    project.edit("#cloud-config\\n", "#cloud-config MARKER");
    let creates = [
        (Keystone, "/tokens"),
        (Glance, "/images"),
        (Cinder, "/volumes"),
        (Nova, "/servers"),
        (Nova, "/os-keypairs"),
        (Nova, "/os-server-groups"),
        (Nova, "/os-volume_attachments"),
        (Neutron, "/networks"),
        (Neutron, "/subnets"),
        (Neutron, "/routers"),
        (Neutron, "/ports"),
        (Neutron, "/floatingips"),
        (Neutron, "/security-groups"),
        (Neutron, "/security-group-rules"),
    ];
    let refusals = [CloudEffect::Status(408), CloudEffect::Status(429)];
    let doubts = [
        CloudEffect::LostReply,
        CloudEffect::StatusAfter(502),
        CloudEffect::StatusAfter(504),
        CloudEffect::Late(Duration::from_secs(6)),
    ];
    for (index, (service, path)) in creates.into_iter().enumerate() {
        front.inject(CloudFault::once(service, Method::POST, path, refusals[index % 2]));
        front.inject(CloudFault::once(service, Method::POST, path, doubts[index % 4]));
    }
    front.inject(CloudFault::once(Neutron, Method::POST, "/ports", CloudEffect::Status(503)));
    front.inject(CloudFault::once(
        Neutron,
        Method::PUT,
        "/add_router_interface",
        CloudEffect::LostReply,
    ));
    front.inject(CloudFault::once(Glance, Method::PUT, "/file", CloudEffect::LostReply));
    project.set_env("TF_LOG_PROVIDER", "trace");
    let log = project
        .try_apply()
        .ok()
        .says("trying again")
        .never_says("PRIVATE KEY")
        .never_says("gAAAAA")
        .stderr;
    assert!(!log.contains("MARKER"));
    project.set_env("TF_LOG_PROVIDER", "");
    project.assert_settled();
    assert!(front.clear_faults().is_empty());
    // The router has a port, and the three attachments and the rule are not listed.
    assert_eq!(
        site.inventory().len(),
        before.len() + project.addresses().len() - 4,
        "{:?}",
        site.inventory()
    );

    for service in [Nova, Neutron, Cinder, Glance] {
        front.inject(CloudFault {
            times: 3,
            ..CloudFault::once(service, Method::DELETE, "", CloudEffect::LostReply)
        });
    }
    project.destroy();
    assert_eq!(site.inventory(), before);
}

struct Server {
    project: Project,
    site: Site,
    at_first: Vec<String>,
}

impl Subject for Server {
    const REQUESTS: [usize; 3] = [10, 8, 5];

    fn project(&self) -> &Project {
        &self.project
    }

    fn prepare(&self, step: Step) -> &'static str {
        let changes = "metadata = { a = \"b\" }\ntags = [\"c\"]\npower_state = \"shutoff\"";
        self.project.write(&server("a", if step == Step::Create { "" } else { changes }));
        if step == Step::Destroy { "destroy" } else { "apply" }
    }

    fn inject(&self, kind: FaultKind, nth: usize) {
        let effect = match kind {
            FaultKind::Error | FaultKind::ErrorPage => CloudEffect::Status(500),
            FaultKind::LostReply => CloudEffect::LostReply,
            FaultKind::CtrlC => CloudEffect::SlowReply(HOLD),
        };
        self.site.openstack().front.inject(CloudFault::at(nth, effect));
    }

    fn has_struck(&self) -> bool {
        !self.site.openstack().front.has_faults()
    }

    fn clear(&self) {
        self.site.openstack().front.clear_faults();
    }

    fn assert_converged(&self, step: Step) {
        match step {
            Step::Destroy => assert_eq!(self.site.inventory(), self.at_first),
            _ => {
                let listed = self.site.member().get(Nova, "servers")["servers"].take();
                assert_eq!(listed.as_array().unwrap().len(), 1);
            }
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_mangled_reply_to_a_create_makes_nothing_twice_and_to_a_refresh_loses_nothing() {
    let site = Site::start();
    let (front, before) = (&site.openstack().front, site.inventory());
    let network = "resource \"openstack_networking_network_v2\" \"a\" { name = \"a\" }";
    let project = in_process(&site, &format!("provider \"openstack\" {{}}\n{network}"));
    for effect in
        [CloudEffect::StatusAfter(200), CloudEffect::CutOff, CloudEffect::Endless(1 << 20)]
    {
        project.edit("openstack\" {}", "openstack\" { max_retries = 0 }");
        front.inject(CloudFault::once(Neutron, Method::POST, "/networks", effect));
        project.try_apply().ok();
        assert_eq!(site.inventory().len(), before.len() + 1, "{effect:?}");

        front.inject(CloudFault::always(Neutron, effect));
        project.assert_settled().says("did not answer a refresh").never_says("<html>");
        assert_eq!(front.clear_faults().len(), 1);
        project.edit("openstack\" { max_retries = 0 }", "openstack\" {}");
        project.destroy();
    }
    assert_eq!(site.inventory(), before);
}

#[test]
#[ignore = "needs root"]
fn a_killed_create_is_named_and_an_outage_deletes_nothing() {
    let site = Site::start();
    let front = &site.openstack().front;
    let project = site.project(Cli::Terraform, &server("a", ""));
    front.inject(CloudFault::once(
        Nova,
        Method::POST,
        "/servers",
        CloudEffect::SlowReply(Duration::from_secs(600)),
    ));
    let running = project.start_apply();
    site.member().until(Nova, "servers/detail", |it| it["servers"][0]["status"] == "ACTIVE");
    running.kill();

    let id = site.member().get(Nova, "servers")["servers"][0]["id"].as_str().unwrap().to_owned();
    project.try_apply().fails_with(&format!("terraform import ADDRESS {id}"));
    project.run(&["import", "openstack_compute_instance_v2.a", &id]).ok();
    project.assert_settled();

    project.put("provider.tf", "provider \"openstack\" { max_retries = 1 }");
    for status in [404, 503] {
        front.inject(CloudFault::always(Nova, CloudEffect::Status(status)));
        project.assert_settled().says("did not answer a refresh");
        front.clear_faults();
    }
    project.destroy();
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_server_converges_whichever_request_fails() {
        let site = Site::start();
        let project = site.project(Cli::Tofu, &server("a", ""));
        sweep(&Server { project, at_first: site.inventory(), site }, 1);
    }
}
