//! Plans from stored state.

use slipway_driver::{Clock, Project};
use slipway_provider_k3s::K3s;

use crate::{Offline, SERVER};

const DISK: &str =
    "block_device {\nsource_type = \"blank\"\ndestination_type = \"local\"\nvolume_size = 1\n}";

#[test]
fn what_would_wipe_a_servers_disk_is_a_replacement_and_the_rest_is_not() {
    let (replaced, updated) = (Some("delete, create"), Some("update"));
    for (more, action) in [
        ("", None),
        ("availability_zone = \"nova:compute1\"", None),
        ("user_data = \"#cloud-config\"", replaced),
        ("key_pair = \"k\"", replaced),
        ("network { name = \"more\" }", replaced),
        (DISK, replaced),
        ("user_data = \"#cloud-config\"\nuser_data_replace_on_change = false", updated),
        ("power_state = \"shutoff\"", updated),
        ("tags = [\"a\"]", updated),
    ] {
        let offline = Offline::with_stored_server(more);
        offline.project.put("provider.tf", "provider \"openstack\" { max_retries = 0 }");
        let expected = Vec::from_iter(action.map(|action| format!("{SERVER}: {action}")));
        assert_eq!(offline.project.plan().changes(), expected, "{more}");
    }
}

#[test]
fn new_user_data_from_k3s_cloud_init_replaces_a_server_only_when_asked_to() {
    let renderer = Project::new(&Clock::paused()).with::<K3s>();
    renderer.write(
        r#"resource "k3s_cluster" "a" {
             name     = "lab"
             endpoint = "https://127.0.0.1:6443"
           }
           data "k3s_cloud_init" "a" {
             cluster = k3s_cluster.a.handle
             role    = "agent"
             version = "v1.34.3+k3s1"
           }
           output "user_data" { value = data.k3s_cloud_init.a.user_data }"#,
    );
    renderer.apply();
    for (choice, action) in
        [(None, None), (Some(false), Some("update")), (Some(true), Some("delete, create"))]
    {
        let choice = choice.map(|it| format!("user_data_replace_on_change = {it}"));
        let more = format!("user_data = file(\"data\")\n{}", choice.as_deref().unwrap_or_default());
        let offline = Offline::with_stored_server(&more);
        offline.project.put("provider.tf", "provider \"openstack\" { max_retries = 0 }");
        offline.project.put("data", renderer.output("user_data").as_str().unwrap());
        offline.project.edit_state(|_, server| server["user_data"] = "0".repeat(40).into());
        let expected = Vec::from_iter(action.map(|action| format!("{SERVER}: {action}")));
        assert_eq!(offline.project.plan().changes(), expected, "{more}");
        let warns = offline.plan_without_refresh().text().contains("keeps its old user data");
        assert_eq!(warns, choice.is_none());
    }
}

#[test]
fn a_status_that_no_action_ends_is_left_alone() {
    for (status, wanted, changes) in [
        ("rescue", "active", 0),
        ("error", "shutoff", 0),
        ("shelved", "shelved_offloaded", 0),
        ("shelved", "active", 1),
        ("suspended", "active", 1),
    ] {
        let offline = Offline::with_stored_server(&format!("power_state = {wanted:?}"));
        offline.project.put("provider.tf", "provider \"openstack\" { max_retries = 0 }");
        offline.project.edit_state(|_, server| server["power_state"] = status.into());
        assert_eq!(offline.project.plan().changes().len(), changes, "{status} to {wanted}");
    }
}

#[test]
fn a_volume_cannot_shrink() {
    let kind = "openstack_blockstorage_volume_v3";
    let offline = Offline::with_stored(kind, &format!("resource {kind:?} \"a\" {{ size = 1 }}"));
    offline.project.edit_state(|_, volume| {
        (volume["size"], volume["image_id"]) = (2.into(), "".into());
    });
    offline.plan_without_refresh().fails_with("The volume has 2 GiB, and cannot shrink");
}
