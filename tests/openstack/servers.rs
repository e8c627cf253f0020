//! What replaces a server, what does not, and how its failures read.

use serde_json::json;
use slipway_lab::cloud::Service::{Cinder, Glance, Nova};
use slipway_lab::cloud::{CloudEffect, CloudFault, Method};

use crate::support::cloud::Site;
use crate::support::{Cli, is_soak};
use crate::{in_process, server};

const A: &str = "openstack_compute_instance_v2.a";
const REPLACED: [&str; 1] = ["openstack_compute_instance_v2.a: delete, create"];

fn add_flavor(site: &Site, name: &str, disk: u32) -> String {
    let flavor = json!({"name": name, "vcpus": 1, "ram": 512, "disk": disk});
    site.admin().create(Nova, "flavors", "flavor", flavor)
}

#[test]
#[ignore = "needs root"]
fn another_image_replaces_a_server_and_a_retired_one_does_not() {
    let site = Site::start();
    let name = site.own("old");
    let (image, flavor) = (site.admin().add_image(&name), add_flavor(&site, &name, 1));
    let lookups = format!(
        "data \"openstack_images_image_v2\" \"a\" {{ name = {name:?} }}\n\
         data \"openstack_compute_flavor_v2\" \"a\" {{ name = {name:?} }}\n"
    );
    let by_id = "image_id = data.openstack_images_image_v2.a.id\nflavor_id = data.openstack_compute_flavor_v2.a.id";
    let by_name = server("b", &format!("image_name = {name:?}\nflavor_name = {name:?}"));
    let project = in_process(&site, &(lookups + &server("a", by_id)));
    let by_name = in_process(&site, &by_name);
    project.apply();
    by_name.apply();

    site.admin().delete(Glance, &format!("images/{image}"));
    site.admin().delete(Nova, &format!("flavors/{flavor}"));
    by_name.assert_settled();
    site.admin().add_image(&name);
    add_flavor(&site, &name, 1);
    project.assert_settled().says("The cloud has retired the");
    by_name.assert_settled();

    project.edit(
        &format!("image_v2\" \"a\" {{ name = {name:?}"),
        "image_v2\" \"a\" { name = \"lab-image\"",
    );
    assert_eq!(project.plan().changes(), REPLACED);
    by_name.destroy();
}

#[test]
#[ignore = "needs root"]
fn user_data_can_be_for_the_first_boot_only_and_no_status_stops_a_plan() {
    let site = Site::start();
    let project = in_process(&site, &server("a", "user_data = file(\"data\")\n# more"));
    project.put("data", &"MARKER ".repeat(7021));
    let too_long = CloudEffect::EditRequest(|body| {
        body["server"]["user_data"] =
            body["server"]["user_data"].as_str().unwrap().repeat(2)[..66_000].into()
    });
    site.openstack().front.inject(CloudFault::once(Nova, Method::POST, "/servers", too_long));
    project.try_apply().fails_with("Nova answered 400").never_says("MARKER").never_says("TUFSS0VS");

    project.put("data", "#cloud-config\n# für $(x)\n");
    project.apply();
    let path = format!("servers/{}", project.id(A));
    let sent = &site.admin().get(Nova, &path)["server"]["OS-EXT-SRV-ATTR:user_data"];
    assert_eq!(sent, "I2Nsb3VkLWNvbmZpZwojIGbDvHIgJCh4KQo=");
    project.put("data", "#cloud-config\n");
    assert_eq!(project.plan().changes(), REPLACED);
    project.edit("# more", "user_data_replace_on_change = false");
    project.apply().says("0 destroyed");

    let import =
        format!("provider \"openstack\" {{}}\nimport {{\nto = {A}\nid = {:?}\n}}", project.id(A));
    for cli in Cli::BOTH.into_iter().take(if is_soak() { 2 } else { 1 }) {
        let reader = site.project(cli, &import);
        reader.run(&["plan", "-generate-config-out=a.tf"]).ok();
        reader.apply().says("1 imported, 0 added, 0 changed");
    }

    site.member().call(Nova, Method::POST, &format!("{path}/action"), json!({"rescue": {}}));
    site.member().until(Nova, &path, |it| it["server"]["status"] == "RESCUE");
    project.assert_settled().says("has the status RESCUE");
    project.destroy();
}

#[test]
#[ignore = "needs root"]
fn a_failed_boot_a_silent_resize_and_a_quota_each_name_their_cause() {
    let site = Site::start();
    let giant = site.own("giant");
    add_flavor(&site, &giant, 100_000_000);
    let project = in_process(&site, &server("a", &format!("flavor_name = {giant:?}\n# more")));
    project
        .try_apply()
        .fails_with("No valid host was found")
        .says("server a (")
        .says("request req-");

    project.edit(&giant, "m1.small");
    project.apply().says("1 added, 0 changed, 1 destroyed");
    project.edit("m1.small", &giant);
    project.try_apply().fails_with("did not carry it out");
    assert_eq!(project.state(A)["flavor_name"], "m1.small");
    project.edit(&giant, "m1.medium");
    project.edit("# more", "power_state = \"shutoff\"");
    project.apply().says("Applying this plan restarts server");
    let resized = &site.member().get(Nova, &format!("servers/{}", project.id(A)))["server"];
    assert_eq!(
        json!([resized["status"], resized["flavor"]["original_name"]]),
        json!(["SHUTOFF", "m1.medium"])
    );

    let quota = format!("os-quota-sets/{}", site.openstack().tenant.project_id);
    site.admin().call(Nova, Method::PUT, &quota, json!({"quota_set": {"cores": 2}}));
    let volume = "resource \"openstack_blockstorage_volume_v3\" \"b\" { size = 5000 }";
    project.put("more.tf", &(server("b", "") + volume));
    let seen = site.requests().len();
    project
        .try_apply()
        .fails()
        .says("Quota exceeded for cores")
        .says("gigabytes quota")
        .says("reached this quota");
    let writes = site
        .requests()
        .into_iter()
        .skip(seen)
        .filter(|it| it["method"] == "POST" && it["service"] != "keystone");
    assert_eq!(writes.count(), 2);
    let doctor = site.empty_project(Cli::Tofu).exec(env!("CARGO_BIN_EXE_slipway"), &["doctor"]);
    doctor.says("ERROR quota: cores: 2 of 2 are used").says("openstack quota set --cores");
    project.destroy();
}

#[test]
#[ignore = "needs root"]
fn a_replaced_server_gets_its_volumes_back() {
    let site = Site::start();
    let before = site.inventory();
    let volumes = r#"
        data "openstack_images_image_v2" "a" { name = "lab-image" }
        resource "openstack_blockstorage_volume_v3" "boot" {
          size     = 1
          image_id = data.openstack_images_image_v2.a.id
        }
        resource "openstack_blockstorage_volume_v3" "data" { size = 1 }
        resource "openstack_compute_volume_attach_v2" "data" {
          instance_id = openstack_compute_instance_v2.a.id
          volume_id   = openstack_blockstorage_volume_v3.data.id
        }
    "#;
    let boot = r#"block_device { # and no image
        uuid                  = openstack_blockstorage_volume_v3.boot.id
        source_type           = "volume"
        destination_type      = "volume"
        delete_on_termination = true
    }"#;
    let project = site.project(Cli::Terraform, &(volumes.to_owned() + &server("a", boot)));
    project.apply();
    project
        .run(&["apply", "-auto-approve", &format!("-replace={A}")])
        .ok()
        .says("A volume was kept");
    project.assert_settled();
    for name in ["boot", "data"] {
        let path =
            format!("volumes/{}", project.id(&format!("openstack_blockstorage_volume_v3.{name}")));
        assert_eq!(
            site.member().get(Cinder, &path)["volume"]["attachments"][0]["server_id"],
            project.id(A)
        );
    }
    project.edit("{ size = 1 }", "{ size = 2 }");
    project.run(&["plan"]).fails_with("enable_online_resize");
    project.edit("{ size = 2 }", "{ size = 1 }");
    project.destroy();
    assert_eq!(site.inventory(), before);
}
