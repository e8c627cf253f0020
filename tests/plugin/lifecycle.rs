use std::fs;

use serde_json::json;

use crate::fixture::{files, read, with_both, write};

const WHOLE: &str = r#"
resource "notes_note" "a" {
  name     = "plans"
  body     = "Grüße, \"world\"\n"
  keep_for = "1h30m"
  tags     = ["work", "home"]
  weight   = 123456789012345678901234567890.25
  extra    = { list = [1, "two", null], flag = true, tenth = 0.1 }
  style    = { size = 12 }
  media    = { print = { colour = "grey" }, screen = {} }
  section { heading = "Intro" }
  section { heading = "End" }
  link { target = "x" }
  link {
    target   = "y"
    relation = "answers"
  }
  author { name = "A" }
  reviewer { name = "B" }
}
output "weight" { value = tostring(notes_note.a.weight) }"#;

#[test]
fn a_resource_with_every_kind_of_field_is_created_updated_and_destroyed() {
    with_both(WHOLE, |project| {
        project.apply();
        assert_eq!(read(&project, "notes/plans.txt"), "Grüße, \"world\"\n");
        assert!(read(&project, "notes/plans.json").contains(r#""keep_for":"5400s""#));
        assert_eq!(project.output("weight"), "123456789012345678901234567890.25");
        let state = project.state("notes_note.a");
        let expected = json!({
            "id": "plans.txt", "format": "text", "priority": 3, "shelf": "p", "revision": 1,
            "keep_for": "1h30m", "tags": ["home", "work"], "title": null,
            "style": { "colour": "black", "size": 12, "licence": null },
            "media": {
                "print": { "colour": "grey", "size": null, "licence": null },
                "screen": { "colour": "black", "size": null, "licence": null },
            },
            "section": [
                { "heading": "Intro", "language": "en", "anchor": "#intro", "passphrase": null },
                { "heading": "End", "language": "en", "anchor": "#end", "passphrase": null },
            ],
            "link": [
                { "target": "x", "relation": "see", "file": "x.txt" },
                { "target": "y", "relation": "answers", "file": "y.txt" },
            ],
            "author": { "name": "A", "role": "staff" },
            "reviewer": [{ "name": "B", "role": "staff" }],
        });
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(&state[name], value, "{name}");
        }
        assert_eq!(state["extra"]["value"]["list"], json!([1, "two", null]));

        project.edit("1h30m", "90m");
        project.assert_settled();

        project.edit("section { heading = \"Intro\" }", "");
        project.edit("link { target = \"x\" }", "link { target = \"z\" }");
        project.edit("{ size = 12 }", "{ colour = \"red\" }");
        let plan = project.plan();
        assert_eq!(plan.changes(), ["notes_note.a: update"]);
        let change = &plan.json["resource_changes"][0]["change"];
        assert_eq!(change["after"]["id"], "plans.txt");
        assert_eq!(change["after"]["section"][0]["anchor"], "#end");
        assert_eq!(change["after_unknown"]["revision"], true);
        project.run(&["apply", "saved.plan"]).ok();
        project.assert_settled();

        write(&project, r#"resource "notes_note" "a" { name = "plans" }"#);
        project.apply();
        let state = project.state("notes_note.a");
        assert_eq!(
            json!([state["body"], state["style"], state["link"], state["author"], state["extra"]]),
            json!(["", null, [], null, null])
        );
        // Only the private state counts the writes.
        assert_eq!(state["revision"], 3);

        project.destroy();
        assert_eq!(files(&project, "notes"), [""; 0]);
    });
}

#[test]
fn drift_is_repaired_and_a_lost_object_is_made_again() {
    with_both("resource \"notes_note\" \"a\" {\nname = \"a\"\nbody = \"ours\"\n}", |project| {
        project.apply();
        project.put("notes/a.txt", "theirs");
        project.apply().says("0 added, 1 changed");
        assert_eq!(read(&project, "notes/a.txt"), "ours");
        fs::remove_file(project.path("notes/a.txt")).unwrap();
        project.apply().says("1 added, 0 changed");
    });
}

#[test]
fn a_declaration_or_the_hook_replaces_and_the_plan_names_the_cause() {
    let hcl = r#"
        resource "notes_note" "a" {
          name   = "first"
          format = "markdown"
          section { heading = "One" }
        }"#;
    with_both(hcl, |project| {
        project.apply();
        for (old, new, cause) in [
            ("\"first\"", "\"second\"", json!(["name"])),
            ("\"markdown\"", "\"text\"", json!(["format"])),
            (
                "{ heading = \"One\" }",
                "{\nheading = \"One\"\nlanguage = \"fr\"\n}",
                json!(["section", 0, "language"]),
            ),
        ] {
            project.edit(old, new);
            let plan = project.plan();
            assert_eq!(plan.changes(), ["notes_note.a: delete, create"]);
            assert_eq!(plan.json["resource_changes"][0]["change"]["replace_paths"], json!([cause]));
            project.run(&["apply", "saved.plan"]).ok();
        }
        // The new object has neither the outputs nor the private state of the old one.
        let state = project.state("notes_note.a");
        assert_eq!((&state["shelf"], &state["revision"]), (&json!("s"), &json!(1)));
        assert_eq!(files(&project, "notes"), ["second.json", "second.txt"]);

        project.edit("section {", "section { heading = \"New\" }\nsection {");
        project.apply().says("0 added, 1 changed");
        project.edit("\"fr\"", "\"de\"");
        project.edit("section { heading = \"New\" }", "");
        project.apply().says("1 added, 0 changed, 1 destroyed");
    });
}

#[test]
fn an_update_that_only_the_hook_calls_for_may_change_volatile_outputs() {
    with_both(r#"resource "notes_note" "a" { name = "a" }"#, |project| {
        project.apply();
        project.edit("folder = \"notes\"", "folder = \"notes\"\nsigner = \"clerk\"");
        project.apply().says("0 added, 1 changed");
        let state = project.state("notes_note.a");
        assert_eq!((&state["signed_by"], &state["revision"]), (&json!("clerk"), &json!(2)));
    });
}

#[test]
fn any_input_may_be_unknown_in_a_plan() {
    let hcl = r#"
        resource "terraform_data" "later" {
          input = { word = "w", other = "v", n = 2, words = ["p", "q"], style = { size = 9 } }
        }
        locals { later = terraform_data.later.output }
        resource "notes_note" "parts" {
          name     = "parts"
          body     = local.later.word
          priority = local.later.n
          tags     = [local.later.word, local.later.other, "w"]
          extra    = [local.later.n]
          style    = { size = local.later.style.size }
          media    = { print = { size = local.later.style.size } }
          section { heading = local.later.word }
          section { heading = local.later.other }
          link { target = local.later.word }
          link { target = local.later.other }
          link { target = "w" }
          author { name = local.later.word }
        }
        resource "notes_note" "wholes" {
          name  = local.later.word
          shelf = local.later.word
          tags  = local.later.words
          extra = local.later
          style = local.later.style
          dynamic "section" {
            for_each = local.later.words
            content { heading = section.value }
          }
          dynamic "link" {
            for_each = local.later.words
            content { target = link.value }
          }
          dynamic "author" {
            for_each = slice(local.later.words, 0, 1)
            content { name = author.value }
          }
          dynamic "reviewer" {
            for_each = slice(local.later.words, 0, 1)
            content { name = reviewer.value }
          }
        }"#;
    with_both(hcl, |project| {
        project.apply();
        let (parts, wholes) =
            (project.state("notes_note.parts"), project.state("notes_note.wholes"));
        assert_eq!(parts["tags"], json!(["v", "w"]));
        assert_eq!(parts["link"].as_array().unwrap().len(), 2);
        assert_eq!(wholes["section"][1]["anchor"], "#q");

        project.edit("other = \"v\"", "other = \"u\"");
        let changes = project.plan().changes();
        assert_eq!(changes[..2], ["notes_note.parts: update", "notes_note.wholes: delete, create"]);
        project.apply();
        assert_eq!(project.state("notes_note.parts")["section"][1]["anchor"], "#u");
    });
}

#[test]
fn the_providers_own_settings_may_be_unknown_in_a_plan() {
    let hcl = r#"
        resource "terraform_data" "later" { input = { folder = "notes", signer = "one" } }
        provider "notes" {
          folder = terraform_data.later.output.folder
          signer = terraform_data.later.output.signer
        }
        resource "notes_note" "a" { name = "a" }"#;
    with_both(hcl, |project| {
        project.apply();
        project.edit("\"one\"", "\"two\"");
        project.apply().says("Warning: Not refreshed");
        assert_eq!(project.state("notes_note.a")["signed_by"], "two");

        project.edit("\"two\"", "\"three\"");
        project.put("search.tf", r#"data "notes_search" "s" { containing = "" }"#);
        project.run(&["plan"]).fails_with("The provider is not configured yet");
        let waits = "containing = \"\"\ndepends_on = [terraform_data.later]";
        project.put("search.tf", &format!("data \"notes_search\" \"s\" {{\n{waits}\n}}"));
        project.apply();
        project.destroy();
    });
}

#[test]
fn what_the_configuration_never_set_can_be_left_alone() {
    let hcl = r#"
        resource "notes_board" "a" {
          name   = "a"
          colour = "red"
          pin { note = "ours" }
        }
        resource "notes_board" "b" {
          name    = "b"
          copy_of = notes_board.a.name
        }"#;
    with_both(hcl, |project| {
        project.apply();
        assert_eq!(project.state("notes_board.b")["colour"], "red");
        let pinned = read(&project, "notes/a.board").replace("[{", r#"[{"note":"theirs"},{"#);
        project.put("notes/a.board", &pinned);
        project.assert_settled();

        project.edit("colour = \"red\"", "");
        project.edit("\"ours\"", "\"newer\"");
        project.apply().says("0 added, 1 changed");
        let state = project.state("notes_board.a");
        assert_eq!(state["colour"], "green");
        assert_eq!(state["pin"], json!([{ "note": "newer" }, { "note": "theirs" }]));

        project.run(&["state", "rm", "notes_board.b"]).ok();
        project.run(&["import", "notes_board.b", "b"]).ok();
        project.assert_settled();

        // An update that only the hook calls for must record `copy_of`, or a replacement follows.
        project.edit("folder = \"notes\"", "folder = \"notes\"\nsigner = \"clerk\"");
        let plan = project.run(&["plan", "-json"]).ok().stdout;
        assert_eq!(plan.lines().filter(|line| line.contains("taken down")).count(), 2);
        project.apply().says("0 added, 2 changed, 0 destroyed");
        assert_eq!(project.state("notes_board.b")["copy_of"], "a");
    });
}

#[test]
fn a_value_beyond_grpcs_usual_limit_passes_both_ways() {
    let hcl = "resource \"notes_note\" \"a\" {\nname = \"a\"\nbody = sensitive(file(\"big\"))\n}";
    with_both(hcl, |project| {
        let big = "x".repeat(5 << 20);
        project.put("big", &big);
        project.apply();
        assert!(read(&project, "notes/a.txt") == big);
    });
}
