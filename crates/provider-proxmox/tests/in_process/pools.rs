//! The names of pools, and tokens that have their privileges on one.

use serde_json::json;
use slipway_lab_proxmox::{Effect, Fault, Grant, Version};

use crate::fronts::{clones, telmate, under_both_names};
use crate::site::Site;
use crate::vm;

fn pool(name: &str) -> String {
    format!("resource \"proxmox_pool\" \"it\" {{ pool_id = \"{name}\" }}\n")
}

#[test]
fn a_pool_that_is_in_use_is_renamed_with_all_its_members_also_after_a_failure() {
    for failing in [None, Some("PUT"), Some("DELETE")] {
        let site = Site::start();
        let project = site.project(&(pool("old") + &vm("a", "pool_id = proxmox_pool.it.id")));
        project.apply();
        site.by_hand("PUT", "/pools", &[("poolid", "old"), ("vms", "9000"), ("storage", "local")]);
        project.edit("\"old\"", "\"new\"");
        project.run(&["plan"]).ok().says("backup job");
        if let Some(method) = failing {
            site.inject(Fault::on(method, "/pools", Effect::Status(500, "out of order".into())));
            project.try_apply().fails_with("out of order");
        }
        project.apply();
        assert_eq!(site.by_hand("GET", "/pools", &[]), json!([{ "poolid": "new" }]));
        assert_eq!(project.state("proxmox_pool.it")["members"].as_array().unwrap().len(), 3);
        assert_eq!(site.vm(100).unwrap().starts, 1);
    }
}

#[test]
fn the_plan_says_how_to_rename_a_pool_that_has_permissions_or_pools_of_its_own() {
    for has_grant in [true, false] {
        let site = Site::start();
        let project = site.project(&(pool("old") + &vm("a", "pool_id = proxmox_pool.it.id")));
        project.apply();
        match has_grant {
            true => drop(site.add_user("team@pve", &[Grant::all("/pool/old")])),
            false => drop(site.by_hand("POST", "/pools", &[("poolid", "old/inner")])),
        }
        project.edit("\"old\"", "\"new\"");
        project.run(&["plan"]).ok().says("Add a second pool");
        site.assert_refused(&project, &["apply", "-auto-approve"], "Move the pool's members");
    }
}

#[test]
fn a_rename_does_not_take_over_anothers_pool() {
    let site = Site::start();
    let project = site.project(&(pool("old") + &vm("a", "pool_id = proxmox_pool.it.id")));
    project.apply();
    site.by_hand("POST", "/pools", &[("poolid", "new")]);
    project.edit("\"old\"", "\"new\"");
    for _ in 0..2 {
        site.assert_refused(&project, &["apply", "-auto-approve"], "already exists");
    }
}

#[test]
fn only_proxmox_8_takes_a_pool_whose_name_starts_with_a_digit() {
    Site::with(|options| options.version = Version::V8).project(&pool("1st")).apply();
    let site = Site::start();
    let project = site.project(&pool("first"));
    project.apply();
    for name in ["1st", "lab/_a"] {
        project.write(&pool(name));
        site.assert_refused(&project, &["plan"], "start with a letter");
    }
}

#[test]
fn a_token_with_its_role_on_a_pool_creates_a_vm_with_tags() {
    let site = Site::start();
    site.by_hand("POST", "/pools", &[("poolid", "team")]);
    let grants = ["/pool/team", "/storage", "/sdn", "/vms/9000"].map(Grant::all);
    let token = site.add_token("team@pve!a", &grants);
    let (ours, theirs) = ("pool_id = \"team\"\ntags = [\"web\"]", r#"pool = "team"; tags = "web""#);
    let blank = under_both_names(&vm("a", ours)).into_iter().chain([telmate(theirs)]);
    for hcl in blank.chain(clones(ours, theirs)) {
        let mut project = site.project(&hcl);
        project.set_env("PROXMOX_VE_API_TOKEN", &token);
        project.apply();
        site.assert_config(100, "tags: web");
        site.clean_up(&project);
    }
}
