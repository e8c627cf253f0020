use serde_json::json;

use crate::fixture::{with_both, write};

#[test]
fn a_data_source_is_read_in_the_plan_or_once_its_inputs_are_known() {
    let hcl = r#"
        resource "notes_note" "new" {
          name = "new"
          body = "new.txt and milk"
        }
        data "notes_search" "now" { containing = "eggs" }
        data "notes_search" "later" { containing = notes_note.new.id }
        output "now" { value = data.notes_search.now }
        output "later" { value = data.notes_search.later.found[*].name }"#;
    with_both(hcl, |project| {
        project.put("notes/old.txt", "eggs");
        assert_eq!(
            project.plan().changes(),
            ["data.notes_search.later: read", "notes_note.new: create"]
        );
        project.apply();
        let found = json!([{ "name": "old", "length": 4 }]);
        assert_eq!(
            project.output("now"),
            json!({ "containing": "eggs", "limit": 10, "found": found })
        );
        assert_eq!(project.output("later"), json!(["new"]));
    });
}

#[test]
fn a_function_returns_its_result_or_blames_an_argument() {
    let hcl = r#"
        locals {
          odd = {
            numbers = [0.1, -7, 1e40, 18446744073709551615, 1 / 3]
            set     = toset(["a"])
            map     = tomap({ "é" = [] })
            nothing = tostring(null)
            untyped = null
          }
        }
        output "three" { value = provider::notes::excerpt("a b c d", 3) }
        output "default" { value = provider::notes::excerpt("a b c d", null) }
        output "same" { value = provider::notes::echo(local.odd) == local.odd }"#;
    with_both(hcl, |project| {
        project.apply();
        assert_eq!(project.output("three"), json!(["a", "b", "c"]));
        assert_eq!(project.output("default"), json!(["a", "b"]));
        assert_eq!(project.output("same"), true);

        for (arguments, error) in [
            ("\"a\", 10", "\"words\" parameter: It must be from 1 to 9, not 10."),
            ("\"a\", 1.5", "\"words\" parameter: 1.5 is not a whole number"),
            ("\"\", 1", "\"text\" parameter: The text is empty."),
            ("null, 1", "\"text\" parameter: argument must not be null."),
        ] {
            write(
                &project,
                &format!("output \"a\" {{ value = provider::notes::excerpt({arguments}) }}"),
            );
            project.run(&["plan"]).fails_with(error).never_says("..");
        }
    });
}
