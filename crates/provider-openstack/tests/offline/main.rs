//! What the provider does without a cloud. tests/openstack has the rest.

mod official;
mod outages;
mod plans;
mod settings;
mod validation;

use std::fs;

use serde_json::{Value, json};
use slipway_driver::{Clock, Project, Ran};
use slipway_provider_openstack::OpenStack;
use tokio::net::TcpSocket;

const SERVER: &str = "openstack_compute_instance_v2.a";

/// A project whose Keystone is a port that we hold, and on which nothing listens.
struct Offline {
    project: Project,
    clock: Clock,
    keystone: TcpSocket,
}

impl Offline {
    fn new(hcl: &str) -> Self {
        let (clock, keystone) = (Clock::paused(), TcpSocket::new_v4().unwrap());
        keystone.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let mut project = Project::new(&clock).with::<OpenStack>();
        project.set_env("OS_AUTH_URL", format!("http://{}/v3", keystone.local_addr().unwrap()));
        project.set_env("OS_TOKEN", "token");
        project.write(hcl);
        Self { project, clock, keystone }
    }

    /// Its state holds `KIND.a`, as a release has stored it.
    fn with_stored(kind: &str, hcl: &str) -> Self {
        let states = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/release/states");
        let instance = fs::read_to_string(format!("{states}/{kind}.v0.json")).unwrap();
        let instance: Value = serde_json::from_str(&instance).unwrap();
        let resource =
            json!({"mode": "managed", "type": kind, "name": "a", "instances": [instance]});
        let offline = Self::new(hcl);
        offline.project.put("terraform.tfstate", &json!({"resources": [resource]}).to_string());
        offline
    }

    /// `hcl` is added to the arguments from which the stored server was made.
    fn with_stored_server(hcl: &str) -> Self {
        Self::with_stored("openstack_compute_instance_v2", &server(hcl))
    }

    fn plan_without_refresh(&self) -> Ran {
        self.project.run(&["plan", "-refresh=false"])
    }
}

fn server(more: &str) -> String {
    format!(
        r#"resource "openstack_compute_instance_v2" "a" {{
          name        = "a"
          image_name  = "lab-image"
          flavor_name = "m1.small"
          network {{ name = "lab" }}
          {more}
        }}"#
    )
}
