//! State that we did not write: imported, older, newer, or another provider's.

use serde_json::{Value, json};

use crate::fixture::{read, with_both, write};
use crate::support::{Cli, Project};

const NOTE: &str = "resource \"notes_note\" \"a\" {\nname = \"a\"\nbody = \"kept\"\n}\n";

fn put_state(project: &Project, instance: Value) {
    let host = if project.cli == Cli::Tofu { "opentofu.org" } else { "terraform.io" };
    let resource = json!({
        "mode": "managed", "type": "notes_note", "name": "a", "instances": [instance],
        "provider": format!("provider[\"registry.{host}/slipway/notes\"]"),
    });
    let state = json!({ "version": 4, "serial": 1, "lineage": "l", "resources": [resource] });
    project.put("terraform.tfstate", &state.to_string());
}

#[test]
fn an_object_is_imported_by_command_or_by_block() {
    with_both(NOTE, |project| {
        project.run(&["import", "notes_note.a", "a"]).fails_with("There is no a.txt.");
        project.put("notes/a.txt", "kept");
        project.run(&["import", "notes_note.a", "a"]).ok();
        project.assert_settled();

        project.put("notes/b.txt", "found");
        project.put("import.tf", "import {\nto = notes_note.b\nid = \"b\"\n}");
        project.run(&["plan", "-generate-config-out=generated.tf"]).ok();
        assert!(read(&project, "generated.tf").contains("\"found\""));
        project.apply().says("1 imported, 0 added, 0 changed");

        project.put(
            "import.tf",
            "resource \"notes_fault\" \"m\" {\nname = \"m\"\nkind = \"nothing\"\n}",
        );
        project.run(&["import", "notes_fault.m", "m"]).fails_with("Import is not supported");
    });
}

#[test]
fn older_state_is_upgraded_and_newer_state_is_refused() {
    with_both(NOTE, |project| {
        project.put("notes/a.txt", "kept");
        let old = json!({ "name": "a", "text": "kept", "retired": true });
        put_state(&project, json!({ "schema_version": 0, "attributes": old }));
        // Without a refresh, the plan shows what the upgrade alone made.
        project.run(&["plan", "-refresh=false"]).ok().never_says("kept").never_says("priority");
        project.apply().says("0 added, 0 changed");
        assert_eq!(project.instance("notes_note.a")["schema_version"], 1);

        put_state(&project, json!({ "schema_version": 2, "attributes": { "name": "a" } }));
        project.run(&["plan"]).fails_with("newer");
        put_state(&project, json!({ "schema_version": 1, "attributes": { "name": ["a"] } }));
        project.run(&["plan"]).fails_with("cannot be read at `name`").never_says("name = ");
    });
}

#[test]
fn what_a_peer_left_beside_the_attributes_does_no_harm() {
    with_both(NOTE, |project| {
        project.put("notes/a.txt", "kept");
        // `{"schema_version":"1"}`, as HashiCorp's older SDK writes it.
        let private = "eyJzY2hlbWFfdmVyc2lvbiI6IjEifQ==";
        let instance = json!({
            "schema_version": 1, "attributes": { "name": "a", "theirs": 1 }, "private": private,
            "identity_schema_version": 0, "identity": { "id": "a" },
        });
        put_state(&project, instance);
        project.apply().says("0 added, 0 changed");
        assert_eq!(project.instance("notes_note.a")["private"], private);
    });
}

#[test]
fn an_object_moves_in_from_another_provider_and_between_its_names() {
    let other =
        "resource \"local_file\" \"a\" {\nfilename = \"notes/a.txt\"\ncontent = \"kept\"\n}";
    let moved = |from: &str, to: &str| format!("moved {{\nfrom = {from}.a\nto = {to}.a\n}}\n");
    with_both(other, |project| {
        project.apply();
        let board = "resource \"notes_board\" \"a\" { name = \"a\" }\n";
        write(&project, &format!("{board}{}", moved("local_file", "notes_board")));
        project.run(&["plan"]).fails_with("a `local_file` cannot be moved to a `notes_board`");

        write(&project, &format!("{NOTE}{}", moved("local_file", "notes_note")));
        project.apply().says("0 added, 0 changed, 0 destroyed");
        project.edit("\"kept\"", "\"edited\"");
        project.apply();

        write(
            &project,
            &(NOTE.replace("notes_note", "notes_memo") + &moved("notes_note", "notes_memo")),
        );
        project.apply().says("0 added, 1 changed, 0 destroyed");
        assert_eq!(project.addresses(), ["notes_memo.a"]);
        // The count of writes is private state, so that moved too.
        assert_eq!(project.state("notes_memo.a")["revision"], 2);
    });
}

#[test]
fn a_move_from_a_type_that_is_not_implemented_says_so() {
    with_both(NOTE, |project| {
        project.apply();
        let state = read(&project, "terraform.tfstate");
        project.put("terraform.tfstate", &state.replace("notes_note", "notes_shelf"));
        let board = "resource \"notes_board\" \"a\" { name = \"a\" }";
        write(
            &project,
            &format!("{board}\nmoved {{\nfrom = notes_shelf.a\nto = notes_board.a\n}}"),
        );
        let ran = project.run(&["plan"]).fails_with("Slipway does not implement `notes_shelf`");
        ran.says("docs/switching.md");
    });
}
