//! Two resources with one file. The driver has no `lifecycle`, so the tests with real CLIs have
//! the creates that come before a delete.

use std::time::Duration;

use crate::block;
use crate::hcl::{download, on_local};
use crate::site::Site;
use crate::web::Web;

const FILE: &str = "local:iso/a.iso";

fn upload(name: &str, data: &str) -> String {
    on_local(
        "file",
        name,
        &block("source_raw", &format!(r#"data = "{data}"; file_name = "a.iso""#)),
    )
}

fn let_a_second_pass(site: &Site) {
    site.world.wait(async { tokio::time::sleep(Duration::from_secs(1)).await });
}

#[test]
fn a_destroy_leaves_the_file_that_another_project_has_stored_since() {
    let site = Site::start();
    let url = Web::start(&site.world).publish("a.iso", b"one");
    for hcl in [upload("a", "one"), download("a", "iso", &url, "")] {
        let (first, second) = (site.project(&hcl), site.project(&upload("b", "two")));
        first.apply();
        let_a_second_pass(&site);
        second.apply();
        first.destroy().says("local:iso/a.iso was left in place");
        assert_eq!(site.bytes_of(FILE), b"two");
        site.clean_up(&second);
    }
}

#[test]
fn a_plan_lets_no_resource_overwrite_or_delete_the_file_of_another() {
    let site = Site::start();
    let project = site.project(&(upload("a", "one") + &upload("b", "two")));
    let refused = |phrase| site.assert_refused(&project, &["apply", "-auto-approve"], phrase);
    refused("Two resources manage the file local:iso/a.iso");
    project.write(&upload("a", "one"));
    project.apply();
    project.write(&(upload("a", "one") + &upload("b", "two")));
    refused("different sources");

    let_a_second_pass(&site);
    project.edit("two", "one");
    project.apply();
    project.run(&["apply", "-auto-approve", "-replace=proxmox_file.b"]).ok();
    project.write(&(upload("a", "one") + &upload("b", "one").replace("a.iso", "b.iso")));
    refused("would delete the file of the one that stays");
    project.write(&upload("a", "one"));
    refused("would delete the file of the one that stays");
    project.write(&upload("b", "one"));
    project.apply();
    assert_eq!(site.bytes_of(FILE), b"one");
    site.clean_up(&project);
}

#[test]
fn one_name_on_two_nodes_is_one_file_only_on_a_shared_storage() {
    let site = Site::start();
    let project =
        site.project(&(upload("a", "one") + &upload("b", "two").replace("pve01", "pve02")));
    project.apply();
    site.clean_up(&project);
    project.edit("\"local\"", "\"shared\"");
    project.run(&["plan"]).fails_with("Two resources manage the file shared:iso/a.iso");
}

#[test]
fn a_download_that_was_overwritten_by_hand_is_downloaded_again() {
    let site = Site::start();
    let url = Web::start(&site.world).publish("a.iso", b"one");
    let project = site.project(&download("a", "iso", &url, ""));
    project.apply();
    site.add_file("pve01", FILE, b"by hand").unwrap();
    project.apply().says("plan downloads");
    assert_eq!(site.bytes_of(FILE), b"one");
    site.clean_up(&project);
}
