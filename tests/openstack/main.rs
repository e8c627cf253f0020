//! The `openstack` provider against a real control plane, which all tests share. The real CLIs
//! judge the main paths, and the rest runs in this process. What needs no cloud is in
//! crates/provider-openstack/tests.

#[path = "../support/mod.rs"]
mod support;

mod acceptance;
mod access;
mod engine;
mod examples;
mod faults;
mod groups;
mod guests;
mod lifecycle;
mod servers;
mod switching;
mod way_back;

use slipway_driver::{Clock, Project};
use slipway_provider_openstack::OpenStack;

use crate::support::cloud::Site;

/// A project that needs no CLI, logged in to the site.
fn in_process(site: &Site, hcl: &str) -> Project {
    let mut project = Project::new(&Clock::real()).with::<OpenStack>();
    for (name, value) in site.openstack().tenant.env(&site.openstack().front) {
        project.set_env(name, value);
    }
    project.write(hcl);
    project
}

/// `openstack_compute_instance_v2.NAME`, which is named so, on the project's network.
fn server(name: &str, body: &str) -> String {
    let unless_set = |prefix, line| if body.contains(prefix) { "" } else { line };
    let image = unless_set("image", "image_name = \"lab-image\"");
    let flavor = unless_set("flavor", "flavor_name = \"m1.small\"");
    let network = unless_set("network", "network { name = \"lab\" }");
    format!(
        "resource \"openstack_compute_instance_v2\" \"{name}\" {{\nname = \"{name}\"\n{image}\n{flavor}\n{network}\n{body}\n}}\n"
    )
}
