use serde_json::Value;

use crate::fixture::{with_both, write};

/// The arguments of a note, the line that the CLI must point at, and what it must say.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("format = \"html\"", "format", "\"html\" is not one of `text` or `markdown`."),
    ("priority = 6", "priority", "It must be from 1 to 5, not 6."),
    ("priority = 1.5", "priority", "1.5 is not a whole number"),
    ("keep_for = \"soon\"", "keep_for", "\"soon\" is not a duration"),
    ("tags = [\"a\", null]", "tags", "null is not one"),
    ("tags = [\"a\", \"b\", \"c\", \"d\"]", "tags", "at most 3 elements, not 4"),
    ("style = { size = 1 }", "style", "Invalid value for style.size"),
    ("media = { print = { size = 1 } }", "media", "Invalid value for media[\"print\"].size"),
    ("media = { print = null }", "media", "An element may not be null."),
    ("section {\nheading = null\n}", "heading", "section[0].heading"),
    (
        "section { heading = \"A\" }\nsection { heading = \"A\" }",
        "heading",
        "Two `section` blocks have the heading \"A\".",
    ),
    // The CLIs never point at a whole block.
    ("reviewer { name = \"B\" }", "resource", "A note with a reviewer needs an author."),
    ("link {\ntarget = null\n}", "target = null", "link.target"),
    ("author {\nname = null\n}", "name = null", "author.name"),
    ("title = \"T\"", "title", "Use a `section`."),
];

#[test]
fn each_mistake_gets_one_message_on_its_attribute() {
    let note = |(at, (arguments, ..)): (usize, &(&str, &str, &str))| {
        format!("resource \"notes_note\" \"n{at}\" {{\nname = \"a\"\n{arguments}\n}}\n")
    };
    with_both(&MISTAKES.iter().enumerate().map(note).collect::<String>(), |project| {
        let report: Value =
            serde_json::from_str(&project.run(&["validate", "-json"]).stdout).unwrap();
        for (at, (arguments, line, message)) in MISTAKES.iter().enumerate() {
            let context = format!("resource \"notes_note\" \"n{at}\"");
            let all = report["diagnostics"].as_array().unwrap().iter();
            let own: Vec<_> = all.filter(|d| d["snippet"]["context"] == *context).collect();
            let [found] = own[..] else { panic!("{arguments}: not one message in {own:#?}") };
            let said = [&found["summary"], &found["detail"]].map(|s| s.as_str().unwrap()).join(" ");
            assert!(said.contains(message), "{arguments}: {said}");
            assert!(found["snippet"]["code"].as_str().unwrap().contains(line), "{found:#}");
            assert_eq!(found["severity"] == "warning", *line == "title", "{found:#}");
        }
    });
}

#[test]
fn a_value_that_is_known_late_is_checked_before_it_is_used() {
    let hcl = r#"
        resource "terraform_data" "later" { input = "../a" }
        resource "notes_note" "a" { name = terraform_data.later.output }"#;
    with_both(hcl, |project| {
        project.try_apply().fails_with("\"../a\" is not made of letters and digits.");
        assert_eq!(project.addresses(), ["terraform_data.later"]);
    });
}

#[test]
fn the_settings_of_providers_and_lookups_are_checked_too() {
    with_both("", |project| {
        write(&project, "data \"notes_search\" \"a\" {\ncontaining = \"\"\nlimit = 0\n}");
        project.run(&["validate"]).fails_with("It must be from 1 to 100, not 0.").says("limit = 0");

        write(&project, r#"resource "notes_note" "a" { name = "a" }"#);
        project.edit("folder = \"notes\"", "folder = \"main.tf\"");
        project
            .run(&["plan"])
            .fails_with("Cannot use the notes folder")
            .says("folder = \"main.tf\"");
    });
}

#[test]
fn a_mistake_that_looks_like_a_mocked_value_is_refused_by_the_plan() {
    for (argument, message) in [
        ("format = \"richtext\"", "\"richtext\" is not one of `text` or `markdown`."),
        ("keep_for = \"Forever\"", "\"Forever\" is not a duration"),
    ] {
        let hcl = format!("resource \"notes_note\" \"a\" {{\nname = \"a\"\n{argument}\n}}");
        with_both(&hcl, |project| {
            project.run(&["validate"]).ok();
            project.run(&["plan"]).fails_with(message).says(argument);
        });
    }
}
