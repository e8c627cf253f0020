//! Every type, from create to destroy, as a plain member.

use serde_json::json;
use slipway_lab::cloud::Method;
use slipway_lab::cloud::Service::{Cinder, Glance, Neutron, Nova};

use crate::support::cloud::Site;
use crate::support::{Cli, Project, World};

pub fn every_type(world: &World, cli: Cli, prefix: &str) -> Project {
    let project = world.project(cli, &include_str!("every_type.tf").replace("PREFIX", prefix));
    project.put("disk.raw", &"x".repeat(4096));
    project
}

pub fn update(project: &Project) {
    for (old, new) in [
        ("one\"", "two\""),
        ("{ one =", "{ two ="),
        ("= 1\n  enable", "= 2\n  enable"),
        ("0.53", "0.54"),
        ("0.200", "0.199"),
    ] {
        project.edit(old, new);
    }
    // A rule cannot be changed.
    project.apply().says("1 added, 9 changed, 1 destroyed");
}

/// Forgets every resource, and takes each back by its ID.
pub fn import(project: &Project) {
    let addresses = project.addresses();
    let block = |address: &String| {
        format!("import {{\nto = {address}\nid = {:?}\n}}\n", project.id(address))
    };
    project.put("imports.tf", &addresses.iter().map(block).collect::<String>());
    let held = project.path("held.tfstate");
    std::fs::rename(project.path("terraform.tfstate"), &held).unwrap();
    let planned = project.run(&["plan"]);
    // Before any check can fail, so that what was made can still be destroyed.
    std::fs::rename(held, project.path("terraform.tfstate")).unwrap();
    std::fs::remove_file(project.path("imports.tf")).unwrap();
    // The updates record what an import cannot learn, such as tags, user data and a port's blocks.
    planned
        .ok()
        .says(&format!("{} to import, 0 to add, 6 to change, 0 to destroy", addresses.len()));
}

#[test]
#[ignore = "needs root"]
fn a_router_gets_its_gateway_later() {
    let hcl = r#"data "openstack_networking_network_v2" "public" { name = "public" }
        resource "openstack_networking_router_v2" "a" { name = "a" }"#;
    let site = Site::start();
    let project = site.project(Cli::Terraform, hcl);
    project.try_apply().ok();
    project.edit(
        "name = \"a\"",
        "external_network_id = data.openstack_networking_network_v2.public.id",
    );
    project.try_apply().ok().says("0 added, 1 changed");
    assert!(
        project.state("openstack_networking_router_v2.a")["external_fixed_ip"][0]["ip_address"]
            .is_string()
    );
    project.destroy();
}

#[test]
#[ignore = "needs root"]
fn every_type_is_made_changed_repaired_imported_and_destroyed() {
    let site = Site::start();
    let (before, member) = (site.inventory(), site.member());
    let project = every_type(&site, Cli::Tofu, "t");
    let id = |name: &str| project.id(&format!("openstack_{name}"));
    project.apply().never_says("Warning");
    update(&project);
    let server = format!("servers/{}", id("compute_instance_v2.a"));
    let volume = format!("volumes/{}", id("blockstorage_volume_v3.a"));
    let image = format!("images/{}", id("images_image_v2.a"));
    let made = &member.get(Nova, &server)["server"];
    assert_eq!(
        json!([made["name"], made["metadata"], made["tags"]]),
        json!(["t-two", {"two": "1"}, ["two"]])
    );
    let made = &member.get(Cinder, &volume)["volume"];
    assert_eq!(
        json!([made["size"], made["status"], made["metadata"]["one"]]),
        json!([2, "in-use", null])
    );
    let made = member.get(Glance, &image);
    assert_eq!(json!([made["a/b~c"], made["size"], made["one"]]), json!(["two", 4096, null]));
    import(&project);

    let converged = site.inventory();
    for kind in ["network", "subnet", "router", "port"] {
        let path = format!("{kind}s/{}", id(&format!("networking_{kind}_v2.a")));
        member.call(Neutron, Method::PUT, &path, json!({kind: {"name": "by-hand"}}));
    }
    let group = format!("security-groups/{}", id("networking_secgroup_v2.a"));
    member.call(Neutron, Method::PUT, &group, json!({"security_group": {"name": "by-hand"}}));
    for name in ["a", "b"] {
        let path = format!("floatingips/{}", id(&format!("networking_floatingip_v2.{name}")));
        member.call(
            Neutron,
            Method::PUT,
            &path,
            json!({"floatingip": {"port_id": null, "description": "by hand"}}),
        );
    }
    let detach = format!("routers/{}/remove_router_interface", id("networking_router_v2.a"));
    member.call(Nova, Method::PUT, &server, json!({"server": {"name": "by-hand"}}));
    member.call(Cinder, Method::PUT, &volume, json!({"volume": {"name": "by-hand"}}));
    member.call(
        Glance,
        Method::PATCH,
        &image,
        json!([{"op": "replace", "path": "/name", "value": "by-hand"}]),
    );
    member
        .delete(Neutron, &format!("security-group-rules/{}", id("networking_secgroup_rule_v2.a")));
    member.delete(Nova, "os-keypairs/t");
    member.delete(
        Nova,
        &format!("{server}/os-volume_attachments/{}", id("blockstorage_volume_v3.a")),
    );
    member.until(Cinder, &volume, |it| it["volume"]["status"] == "available");
    member.call(Neutron, Method::PUT, &detach, json!({"subnet_id": id("networking_subnet_v2.a")}));
    project.apply().says("5 added, 11 changed, 0 destroyed");
    assert_eq!(site.inventory(), converged);

    member.delete(Nova, &format!("os-server-groups/{}", id("compute_servergroup_v2.a")));
    assert!(
        project.plan().changes().contains(&"openstack_compute_servergroup_v2.a: create".into())
    );
    project.destroy();
    assert_eq!(site.inventory(), before);
}
