//! The `openstack` provider, through the real CLIs, against a real control plane.

#[path = "../support/mod.rs"]
mod support;

mod acceptance;
mod access;
mod engine;
mod examples;
mod faults;
mod groups;
mod lifecycle;
mod servers;
mod switching;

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
