//! State that the official provider 1.31.0 has really made, and the way back to it.

use slipway_lab::Options;

use crate::lifecycle::every_type;
use crate::support::Cli;
use crate::support::cloud::Site;

const OFFICIAL: &str = "registry.terraform.io/hashicorp/openstack";
const OURS: &str = "slipway/openstack";

#[test]
#[ignore = "needs root"]
fn the_official_providers_state_moves_here_and_back_with_no_change() {
    let site = Site::start();
    let before = site.inventory();
    let mut project = every_type(&site, Cli::Terraform, "t");
    project.add_mirror(&Options::default().tools.join("peers/plugins"));
    // The official provider would replace this rule at every apply, since Neutron reads its ports back as none.
    project.edit("= 65535", "= 22");
    project.edit("\"6\"", "\"tcp\"");
    // And it would try to remove a property that Glance has added.
    project
        .edit("disk.raw\"", "disk.raw\"\nlifecycle { ignore_changes = [properties[\"stores\"]] }");
    let switch = |from, to| {
        project.edit(from, to);
        project.run(&["state", "replace-provider", "-auto-approve", from, to]).ok();
        project.run(&["init", "-upgrade"]).ok();
    };
    project.edit(OURS, OFFICIAL);
    project.init();
    project.apply();

    switch(OFFICIAL, OURS);
    project.assert_settled().never_says("Warning");
    project.edit("name      = \"t-one\"", "name      = \"t-two\"");
    project.apply().says("0 added, 1 changed, 0 destroyed");

    switch(OURS, OFFICIAL);
    // This old release does not mark a private key as sensitive, which the CLI shows as an update.
    let back = project.plan();
    assert_eq!(back.changes(), ["openstack_compute_keypair_v2.a: update"]);
    for change in back.json["resource_changes"].as_array().unwrap() {
        assert_eq!(change["change"]["before"], change["change"]["after"]);
    }
    switch(OFFICIAL, OURS);
    project.destroy();
    assert_eq!(site.inventory(), before);
}
