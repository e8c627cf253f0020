//! The cloud-init password in its write-only form.

use crate::site::Site;
use crate::{block, clone, vm};

fn account(arguments: &str) -> String {
    block("initialization.user_account", arguments)
}

fn telmate(arguments: &str) -> String {
    let arguments = arguments.replace("password", "cipassword");
    let base = r#"name = "a"; target_node = "pve01"; clone = "debian-template"; ciuser = "ops""#;
    block(r#"resource "proxmox_vm_qemu" "a""#, &format!("{base}; {arguments}"))
}

/// Hashes, which the server stores as they are.
const WRITE_ONLY: &str = r#"password_wo = "$5$a$MARKER1"; password_wo_version = 1"#;

#[test]
fn it_is_written_when_its_version_changes_and_never_stored() {
    let kinds: [fn(&str) -> String; 3] =
        [|it| vm("a", &account(it)), |it| clone("a", &account(it)), telmate];
    for kind in kinds {
        let site = Site::start();
        let project = site.project(&kind(WRITE_ONLY));
        let holds = |password: &str, starts| {
            site.assert_config(100, &format!("cipassword: {password}"));
            assert_eq!(site.vm(100).unwrap().starts, starts);
            assert!(!project.state_file().to_string().contains("MARKER"));
        };
        project.apply();
        holds("$5$a$MARKER1", 1);

        project.edit("MARKER1", "MARKER2");
        project.assert_settled();
        project.edit("name = \"a\"", "name = \"b\"");
        project.apply();
        holds("$5$a$MARKER1", 1);

        project.edit("version = 1", "version = 2");
        project.apply().says("plan restarts");
        holds("$5$a$MARKER2", 2);

        site.set_by_hand(100, &[("delete", "cipassword")]);
        project.apply();
        holds("$5$a$MARKER2", 3);

        project.write(&kind(""));
        project.apply();
        holds("", 4);

        project.write(&kind(r#"password = "$5$a$MARKER0""#));
        project.apply();
        project.write(&kind(WRITE_ONLY));
        project.apply();
        holds("$5$a$MARKER1", 6);
    }
}

#[test]
fn it_is_written_after_an_import_and_clears_a_password_that_came_with_a_move() {
    let site = Site::start();
    let project = site.project(&telmate(r#"password = "$5$a$MARKER0""#));
    project.apply();
    let moved = block("moved", "from = proxmox_vm_qemu.a; to = proxmox_vm.a");
    project.write(&(vm("a", &account(WRITE_ONLY)) + &moved));
    project.apply();
    assert!(!project.state_file().to_string().contains("MARKER"));
    site.assert_config(100, "cipassword: $5$a$MARKER1");

    project.run(&["state", "rm", "proxmox_vm.a"]).ok();
    project.run(&["import", "proxmox_vm.a", "100"]).ok();
    project.edit("MARKER1", "MARKER2");
    project.apply().says("plan restarts");
    site.assert_config(100, "cipassword: $5$a$MARKER2");
}

#[test]
fn what_would_be_ignored_or_give_it_away_is_refused() {
    let site = Site::start();
    let project = site.project("");
    let inline = format!("network_data = \"n\"; {}", block("user_account", WRITE_ONLY));
    for (hcl, phrase) in [
        (vm("a", &account(r#"password_wo = "x""#)), "Set both"),
        (vm("a", &account("password_wo_version = 1")), "Set both"),
        (
            vm("a", &account(r#"password_wo = ""; password_wo_version = 1"#)),
            "The password is empty",
        ),
        (telmate(&format!(r#"password = "x"; {WRITE_ONLY}"#)), "Set either `cipassword`"),
        (vm("a", &block("initialization", &inline)), "With inline data"),
    ] {
        project.write(&hcl);
        project.run(&["validate"]).fails_with(phrase);
    }
}
