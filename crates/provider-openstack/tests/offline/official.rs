//! HCL and state that mean here what they mean to the official provider.

use serde_json::{Value, json};

use crate::{Offline, SERVER, server};

/// Its refresh gives up at once.
fn stored(kind: &str, body: &str) -> Offline {
    let offline = Offline::with_stored(kind, &format!("resource {kind:?} \"a\" {{\n{body}\n}}"));
    offline.project.put("provider.tf", "provider \"openstack\" { max_retries = 0 }");
    offline
}

fn stored_server(more: &str) -> Offline {
    let offline = stored("openstack_compute_instance_v2", "");
    offline.project.write(&server(more));
    offline
}

fn planned(offline: &Offline) -> Value {
    offline.project.plan().json["resource_changes"][0]["change"].take()
}

#[test]
fn a_key_that_the_official_provider_managed_goes_when_it_is_no_longer_written() {
    let image = r#"name = "a"
        container_format = "bare"
        disk_format      = "raw"
        local_file_path  = "disk.raw""#;
    for (kind, body, map, the_clouds) in [
        ("openstack_blockstorage_volume_v3", "size = 1", "metadata", "readonly"),
        ("openstack_images_image_v2", image, "properties", "os_hash_algo"),
    ] {
        let offline = stored(kind, &format!("{body}\n{map} = {{ one = \"1\" }}"));
        let held = json!({"one": "1", "two": "2", the_clouds: "3"});
        offline.project.edit_state(|_, object| object[map] = held.clone());
        assert_eq!(planned(&offline)["after"][map], held);
        offline.project.forget_private_state();
        assert_eq!(planned(&offline)["after"][map], json!({"one": "1", the_clouds: "3"}));
        offline.project.edit(&format!("{map} = {{ one = \"1\" }}"), "");
        assert_eq!(planned(&offline)["after"][map], held);
    }
}

#[test]
fn only_another_path_of_a_personality_replaces_a_server() {
    let offline = stored_server("personality {\nfile = \"/a\"\ncontent = \"new\"\n}");
    let files = json!([{"file": "/a", "content": "old"}]);
    offline.project.edit_state(|_, server| server["personality"] = files.clone());
    offline.project.assert_settled().says("keeps its old files");
    offline.project.edit("/a", "/b");
    assert_eq!(planned(&offline)["actions"], json!(["delete", "create"]));
}

#[test]
fn another_spelling_or_an_empty_hint_changes_no_server() {
    for more in ["power_state = \"ACTIVE\"", "scheduler_hints { group = null }", "user_data = \"\""]
    {
        stored_server(more).project.assert_settled();
    }
    let Offline { project, .. } = Offline::new(&server("power_state = \"off\""));
    project.run(&["validate"]).fails_with("is not one of");
}

#[test]
fn an_empty_list_takes_a_servers_groups_away_unless_they_are_a_ports() {
    let offline = stored_server("security_groups = []");
    offline.project.edit_state(|_, server| server["security_groups"] = json!(["web"]));
    let groups = || planned(&offline)["after"]["security_groups"].take();
    assert_eq!(groups(), json!(["web"]));
    offline.project.forget_private_state();
    assert_eq!(groups(), json!([]));
    let port = offline.project.state(SERVER)["network"][0]["port"].take();
    offline.project.edit("name = \"lab\"", &format!("port = {port}"));
    assert_eq!(groups(), json!(["web"]));
}

#[test]
fn an_empty_description_leaves_a_groups_alone() {
    for more in ["", "description = \"\""] {
        let offline = stored("openstack_networking_secgroup_v2", &format!("name = \"a\"\n{more}"));
        offline.project.edit_state(|_, group| group["description"] = "kept".into());
        assert_eq!(planned(&offline)["after"]["description"], "kept");
    }
}

#[test]
fn empty_user_data_is_stored_by_its_digest() {
    let digest = |more| planned(&Offline::new(&server(more)))["after"]["user_data"].take();
    assert_eq!(digest("user_data = \"\""), "da39a3ee5e6b4b0d3255bfef95601890afd80709");
    assert_eq!(digest(""), "");
}

#[test]
fn another_subnet_does_not_cost_a_floating_ip_its_address() {
    let offline = stored("openstack_networking_floatingip_v2", "subnet_id = \"new\"");
    offline.project.edit_state(|_, address| address["subnet_id"] = "old".into());
    assert_eq!(planned(&offline)["actions"], json!(["update"]));
    offline.plan_without_refresh().says("The address stays");
}

#[test]
fn only_an_empty_list_clears_a_subnets_service_types() {
    for (body, after) in [("", json!(["compute:nova"])), ("service_types = []", json!([]))] {
        let offline =
            stored("openstack_networking_subnet_v2", &format!("network_id = \"n\"\n{body}"));
        offline.project.edit_state(|_, subnet| {
            (subnet["network_id"], subnet["service_types"]) = ("n".into(), json!(["compute:nova"]));
        });
        assert_eq!(planned(&offline)["after"]["service_types"], after);
    }
}

#[test]
fn what_is_taken_out_of_a_port_leaves_its_state_and_moves_no_address() {
    let offline = stored("openstack_networking_port_v2", "network_id = \"n\"\nbinding {}");
    let (blocks, profile) = (json!([{"subnet_id": "s", "ip_address": ""}]), r#"{"a":1}"#);
    offline.project.edit_state(|_, port| {
        (port["network_id"], port["fixed_ip"]) = ("n".into(), blocks.clone());
        port["binding"][0]["profile"] = profile.into();
    });
    let addresses = offline.project.state("openstack_networking_port_v2.a")["all_fixed_ips"].take();
    let after = || {
        let port = planned(&offline)["after"].take();
        json!([port["fixed_ip"], port["binding"][0]["profile"], port["all_fixed_ips"]])
    };
    // State from a release that kept the blocks plans no change to them.
    assert_eq!(after(), json!([blocks, profile, addresses]));
    offline.project.forget_private_state();
    assert_eq!(after(), json!([[], "{}", addresses]));
}

#[test]
fn what_is_pointless_gets_a_warning() {
    let hints = "scheduler_hints { query = \"a\" }\nscheduler_hints { query = \"b\" }";
    let image = r#"name = "a"
        container_format      = "bare"
        disk_format           = "raw"
        web_download          = true
        image_source_password = "secret""#;
    for (kind, body, warning) in [
        ("blockstorage_volume_v3", "size = 1\nsource_replica = \"a\"", "has no effect"),
        ("blockstorage_volume_v3", &format!("size = 1\n{hints}"), "Only one"),
        ("networking_port_v2", "network_id = \"n\"\nfixed_ip {}", "gets no address"),
        ("images_image_v2", image, "has no effect"),
    ] {
        let offline = Offline::new(&format!("resource \"openstack_{kind}\" \"a\" {{\n{body}\n}}"));
        offline.project.run(&["validate"]).ok().says(warning);
    }
}
