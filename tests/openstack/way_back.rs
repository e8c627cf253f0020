//! The cloud and the state hold what the official provider would have put there, since that is what
//! it compares with the configuration on the way back.

use serde_json::{Value, json};
use slipway_driver::Project;
use slipway_lab::cloud::Service::{Neutron, Nova};

use crate::support::cloud::Site;
use crate::{in_process, server};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcH me\n";
const SPELLINGS: &str = r#"
data "openstack_networking_network_v2" "public" { name = "public" }

data "openstack_compute_flavor_v2" "any_disk" {
  name = "m1.small"
  disk = 0
}

resource "openstack_networking_floatingip_v2" "a" {
  pool       = "public"
  subnet_ids = [data.openstack_networking_network_v2.public.id, data.openstack_networking_network_v2.public.subnets[0]]
}

resource "openstack_networking_secgroup_v2" "a" { name = "a" }

resource "openstack_networking_secgroup_rule_v2" "a" {
  for_each          = { all = "0.0.0.0/0", host = "192.0.2.7/24", capitals = "2001:DB8::/32" }
  security_group_id = openstack_networking_secgroup_v2.a.id
  direction         = "ingress"
  ethertype         = each.key == "capitals" ? "IPv6" : "IPv4"
  protocol          = "17"
  remote_ip_prefix  = each.value
}

resource "openstack_networking_network_v2" "a" { transparent_vlan = false }

resource "openstack_networking_subnet_v2" "a" {
  network_id = openstack_networking_network_v2.a.id
  cidr       = "fd00:7::/64"
  ip_version = 6
}

resource "openstack_networking_port_v2" "a" {
  network_id = openstack_networking_subnet_v2.a.network_id
  fixed_ip { ip_address = "fd00:7::b" }
  fixed_ip { ip_address = "fd00:7::a" }
}
"#;

#[test]
#[ignore = "needs root"]
fn what_is_written_is_sent_and_what_the_cloud_shows_is_stored() {
    let site = Site::start();
    let key = format!(
        "resource \"openstack_compute_keypair_v2\" \"a\" {{\nname = \"a\"\npublic_key = {KEY:?}\n}}\n"
    );
    let on_port = server("a", "network { port = openstack_networking_port_v2.a.id }");
    let (member, project) = (site.member(), in_process(&site, &(key + &on_port + SPELLINGS)));
    project.try_apply().ok();
    let server = project.state("openstack_compute_instance_v2.a");
    let shown = member.get(Nova, &format!("servers/{}", server["id"].as_str().unwrap()));
    let updated = shown["server"]["updated"].as_str().unwrap();
    assert_eq!(server["updated"], updated.replace('T', " ").replace('Z', " +0000 UTC"));
    assert_eq!([&server["access_ip_v6"], &server["network"][0]["fixed_ip_v6"]], ["fd00:7::b"; 2]);

    assert_eq!(member.get(Nova, "os-keypairs/a")["keypair"]["public_key"], KEY);
    for (name, range) in
        [("all", "0.0.0.0/0"), ("host", "192.0.2.7/24"), ("capitals", "2001:db8::/32")]
    {
        let stored = project.state(&format!("openstack_networking_secgroup_rule_v2.a[{name:?}]"));
        let path = format!("security-group-rules/{}", stored["id"].as_str().unwrap());
        for rule in [stored, member.get(Neutron, &path)["security_group_rule"].take()] {
            assert_eq!([&rule["protocol"], &rule["remote_ip_prefix"]], ["17", range]);
        }
    }

    let addresses = || project.state("openstack_networking_port_v2.a")["all_fixed_ips"].take();
    assert_eq!(addresses(), json!(["fd00:7::a", "fd00:7::b"]));
    // State that has them in another order, or an address in brackets, stays as it is.
    let (reversed, bracketed) = (json!(["fd00:7::b", "fd00:7::a"]), "[fd00:7::b]");
    project.edit_state(|kind, object| match kind {
        "openstack_networking_port_v2" => object["all_fixed_ips"] = reversed.clone(),
        "openstack_compute_instance_v2" => object["network"][0]["fixed_ip_v6"] = bracketed.into(),
        _ => {}
    });
    project.apply().says("0 added, 0 changed");
    assert_eq!(addresses(), reversed);
    assert_eq!(project.state("openstack_compute_instance_v2.a")["access_ip_v6"], bracketed);
    project.destroy();
}

const IMPORTED: &str = r#"
data "openstack_networking_network_v2" "lab" { name = "lab" }
data "openstack_images_image_v2" "lab" { name = "lab-image" }

resource "openstack_blockstorage_volume_v3" "a" {
  size     = 1
  image_id = data.openstack_images_image_v2.lab.id
}

resource "openstack_networking_secgroup_v2" "a" {
  name                 = "a"
  delete_default_rules = true
}

resource "openstack_networking_port_v2" "a" {
  network_id = data.openstack_networking_network_v2.lab.id
  tags       = ["a"]
  # more
}
"#;

#[test]
#[ignore = "needs root"]
fn a_floating_ip_keeps_leading_to_the_second_address_of_a_port() {
    let hcl = r#"data "openstack_networking_network_v2" "lab" { name = "lab" }
        resource "openstack_networking_port_v2" "a" {
          network_id = data.openstack_networking_network_v2.lab.id
          fixed_ip { ip_address = "10.77.0.7" }
          fixed_ip { ip_address = "10.77.0.8" }
        }
        resource "openstack_networking_floatingip_v2" "a" {
          pool        = "public"
          description = "one"
          port_id     = openstack_networking_port_v2.a.id
          fixed_ip    = "10.77.0.8"
        }"#;
    let site = Site::start();
    let project = in_process(&site, hcl);
    project.try_apply().ok();
    project.edit("one", "two");
    project.apply().says("0 added, 1 changed");
    project.destroy();
}

#[test]
#[ignore = "needs root"]
fn an_imported_servers_interfaces_are_recorded_in_the_written_order() {
    let (site, address) = (Site::start(), "openstack_compute_instance_v2.a");
    let blocks = ["7", "8"]
        .map(|host| format!("network {{\nname = \"lab\"\nfixed_ip_v4 = \"10.77.0.{host}\"\n}}\n"));
    let project = in_process(&site, &server("a", &blocks.concat()));
    project.try_apply().ok();
    let found = import_again(&project, address)["network"].take();
    // Whichever order the import has found, the other one is written.
    let [first, second] = if found[0]["fixed_ip_v4"] == "10.77.0.7" { [1, 0] } else { [0, 1] };
    project.write(&server("a", &format!("{}{}user_data = \"\"", blocks[first], blocks[second])));
    project.apply().says("0 added, 1 changed, 0 destroyed");
    let recorded = project.state(address);
    assert_eq!(recorded["network"], json!([found[1], found[0]]));
    assert_eq!(recorded["access_ip_v4"], found[1]["fixed_ip_v4"]);
    assert_ne!(recorded["user_data"], "");
    project.destroy();
}

/// Returns the state that the import gives.
fn import_again(project: &Project, address: &str) -> Value {
    let id = project.id(address);
    project.run(&["state", "rm", address]).ok();
    project.run(&["import", address, &id]).ok();
    project.state(address)
}

#[test]
#[ignore = "needs root"]
fn after_an_import_and_its_apply_the_state_holds_just_what_is_written() {
    let [volume, group, port] =
        ["blockstorage_volume_v3", "networking_secgroup_v2", "networking_port_v2"]
            .map(|kind| format!("openstack_{kind}.a"));
    let site = Site::start();
    let project = in_process(&site, IMPORTED);
    project.try_apply().ok();
    let (made, made_port) = (project.state(&volume), project.state(&port));
    assert_eq!(import_again(&project, &volume), made);
    import_again(&project, &group);
    let found = import_again(&project, &port);
    assert_eq!(
        json!([found["security_group_ids"], found["fixed_ip"], found["tags"]]),
        json!([[], [], []])
    );
    project.apply().says("0 added, 2 changed, 0 destroyed");
    assert_eq!(project.state(&port), made_port);
    assert_eq!(project.state(&group)["delete_default_rules"], true);

    import_again(&project, &volume);
    project.edit("size     = 1", "size = 1\nvolume_retype_policy = \"on-demand\"");
    assert_eq!(project.plan().changes(), [format!("{volume}: update")]);
    project.edit("volume_retype_policy = \"on-demand\"", "");
    project.edit("image_id = data.openstack_images_image_v2.lab.id", "");
    project.edit("# more", &format!("fixed_ip {{ ip_address = {} }}", found["all_fixed_ips"][0]));
    let plan = project.plan();
    assert_eq!(plan.changes(), [format!("{volume}: update"), format!("{port}: update")]);
    let changes = plan.json["resource_changes"].as_array().unwrap();
    let planned = &changes.iter().find(|it| it["address"] == port).unwrap()["change"]["after"];
    assert_eq!(planned["all_fixed_ips"], found["all_fixed_ips"]);
    project.try_apply().ok();
    assert_eq!(project.state(&volume)["image_id"], "");
    project.destroy();
}
