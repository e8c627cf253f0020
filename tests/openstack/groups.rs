//! Security groups, their rules, and the ports that use them.

use std::time::Instant;

use serde_json::json;
use slipway_lab::cloud::Method;
use slipway_lab::cloud::Service::Neutron;

use crate::in_process;
use crate::support::cloud::Site;

const HCL: &str = r#"
data "openstack_networking_network_v2" "lab" { name = "lab" }

resource "openstack_networking_secgroup_v2" "a" {
  name = "a"
  timeouts { delete = "25s" }
  rule { remote_group_id = "self" }
  rule {
    protocol       = "TCP"
    port_range_min = 22
    port_range_max = 22
  }
}

resource "openstack_networking_secgroup_rule_v2" "like_a_default" {
  security_group_id = openstack_networking_secgroup_v2.a.id
  direction         = "egress"
  ethertype         = "IPv4"
  remote_ip_prefix  = "0.0.0.0/0"
}

resource "openstack_networking_port_v2" "a" {
  network_id                = data.openstack_networking_network_v2.lab.id
  security_group_ids        = [openstack_networking_secgroup_v2.a.id]
  tolerated_security_groups = ["lb-*"]
}"#;

#[test]
#[ignore = "needs root"]
fn groups_and_rules_that_were_changed_by_hand_are_drift() {
    let site = Site::start();
    let (member, project) = (site.member(), in_process(&site, HCL));
    project.apply();
    let group = project.id("openstack_networking_secgroup_v2.a");
    let port = format!("ports/{}", project.id("openstack_networking_port_v2.a"));
    let rules = || {
        let listed =
            member.get(Neutron, &format!("security-group-rules?security_group_id={group}"));
        listed["security_group_rules"].as_array().unwrap().len()
    };
    assert_eq!(rules(), 4);

    let add =
        |name| member.create(Neutron, "security-groups", "security_group", json!({"name": name}));
    let (tolerated, foreign) = (add("lb-1"), add("open"));
    let set = |groups: &[&String]| {
        member.call(Neutron, Method::PUT, &port, json!({"port": {"security_groups": groups}}))
    };
    set(&[&group, &tolerated]);
    project.assert_settled();
    set(&[&foreign, &tolerated]);
    let rule = json!({"security_group_id": group, "direction": "ingress", "protocol": "udp"});
    member.create(Neutron, "security-group-rules", "security_group_rule", rule);
    project.apply().says("0 added, 2 changed");
    let held = member.get(Neutron, &port)["port"]["security_groups"].to_string();
    assert_eq!([&group, &tolerated, &foreign].map(|id| held.contains(id)), [true, true, false]);
    assert_eq!(rules(), 4);

    let network = project.state("openstack_networking_port_v2.a")["network_id"].take();
    let user = json!({"network_id": network, "name": "by-hand", "security_groups": [group]});
    let user = member.create(Neutron, "ports", "port", user);
    let started = Instant::now();
    project.run(&["destroy", "-auto-approve"]).fails_with(&format!("{user} (by-hand)"));
    assert!(started.elapsed().as_secs() >= 25, "its user had the whole timeout to go");
    member.delete(Neutron, &format!("ports/{user}"));
    project.destroy();
}
