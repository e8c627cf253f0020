use crate::fixture::{read, with_both, write};
use crate::support::Project;

const SECRET: &str = "correct-horse-battery";
const TOKEN: &str = "token-0123456789abcdef";

#[track_caller]
fn assert_kept_nowhere(project: &Project, secret: &str) {
    let plan = project.plan();
    assert!(!plan.json["planned_values"].to_string().contains(secret));
    assert!(!plan.json["resource_changes"].to_string().contains(secret));
    plan.ran.never_says(secret);
    project.run(&["apply", "saved.plan"]).ok().never_says(secret);
    assert!(!read(project, "terraform.tfstate").contains(secret));
    project.assert_settled();
}

#[test]
fn a_write_only_value_reaches_the_provider_but_not_plan_or_state() {
    let hcl = r#"
        resource "notes_note" "a" {
          name               = "a"
          passphrase         = "first-passphrase"
          passphrase_version = 1
        }"#;
    with_both(hcl, |project| {
        assert_kept_nowhere(&project, "first-passphrase");
        assert_eq!(read(&project, "notes/a.lock"), "first-passphrase");

        project.edit("first-passphrase", SECRET);
        project.assert_settled();
        project.edit("version = 1", "version = 2");
        assert_kept_nowhere(&project, SECRET);
        assert_eq!(read(&project, "notes/a.lock"), SECRET);
    });
}

#[test]
fn write_only_values_may_be_objects_or_lie_in_them() {
    let hcl = r#"
        resource "notes_note" "a" {
          name   = "a"
          deputy = { passphrase = "hush-1" }
          style  = { licence = "hush-2" }
          media  = { print = { licence = "hush-3" } }
          section {
            heading    = "One"
            passphrase = "hush-4"
          }
        }"#;
    with_both(hcl, |project| {
        for edit in ["", "priority = 1"] {
            project.edit("name   = \"a\"", &format!("name   = \"a\"\n{edit}"));
            assert_kept_nowhere(&project, "hush-");
            let written = read(&project, "notes/a.json");
            assert_eq!(written.matches("hush-").count(), 4, "{written}");
            assert!(written.contains(r#""access":"read""#), "{written}");
        }
    });
}

#[test]
fn a_secret_string_is_hidden_in_the_plan() {
    with_both("resource \"notes_note\" \"a\" {\nname = \"a\"\nhint = \"hush\"\n}", |project| {
        project.apply().says("hint = (sensitive value)").never_says("hush");
        assert_eq!(project.state("notes_note.a")["hint"], "hush");
    });
}

#[test]
fn an_ephemeral_value_feeds_a_write_only_argument() {
    let hcl = r#"
        ephemeral "notes_passphrase" "old" { note = "old" }
        resource "notes_note" "a" {
          name       = "a"
          passphrase = ephemeral.notes_passphrase.old.value
        }"#;
    with_both(hcl, |project| {
        project.run(&["plan"]).fails_with("The note has no passphrase.");
        project.put("notes/old.lock", SECRET);
        assert_kept_nowhere(&project, SECRET);
        assert_eq!(read(&project, "notes/a.lock"), SECRET);
    });
}

#[test]
fn a_secret_that_the_provider_quotes_is_hidden_in_errors_and_logs() {
    let hcl = r#"
        variable "secret" { ephemeral = true }
        variable "token" { ephemeral = true }
        provider "notes" {
          folder = "notes"
          token  = var.token
        }
        resource "notes_fault" "m" {
          for_each = toset(["blab", "panic"])
          name     = each.key
          kind     = each.key
          secret   = var.secret
        }
        resource "notes_note" "a" {
          name       = "a"
          passphrase = var.secret
        }"#;
    with_both(hcl, |mut project| {
        project.set_env("TF_LOG", "trace");
        project.set_env("TF_VAR_token", TOKEN);
        project.set_env("TF_VAR_secret", SECRET);
        let ran = project.try_apply().never_says(SECRET).never_says(TOKEN);
        ran.says("Wrong: (sensitive value) and (sensitive value).").says("the ink ran out");
        assert_eq!(read(&project, "notes/a.lock"), SECRET);

        project.set_env("TF_LOG", "");
        project.set_env("TF_VAR_secret", "x\"y zzy");
        project.run(&["plan"]).fails_with("(sensitive value) is not one word.").never_says("zzy");
    });
}

#[test]
fn the_log_has_the_lines_of_the_level_asked_for() {
    with_both("", |mut project| {
        for (at, (general, provider, info, debug)) in [
            ("", "", false, false),
            ("warn", "", false, false),
            ("INFO", "", true, false),
            ("debug", "", true, true),
            ("", "info", true, false),
            ("trace", "off", false, false),
        ]
        .into_iter()
        .enumerate()
        {
            project.set_env("TF_LOG", general);
            project.set_env("TF_LOG_PROVIDER", provider);
            write(&project, &format!("resource \"notes_note\" \"a\" {{ name = \"n{at}\" }}"));
            let log = project.try_apply().ok().stderr;
            // The CLI's own level comes first on the line, and ours follows the provider's name.
            let has = |level: &str, text: &str| {
                let at_level = |line: &str| line.split_whitespace().nth(1) == Some(level);
                log.lines().any(|line| at_level(line) && line.ends_with(text))
            };
            let heard = (
                has("[INFO]", &format!("writing n{at}")),
                has("[INFO]", "to the folder"),
                has("[DEBUG]", "has 0 bytes"),
            );
            assert_eq!(heard, (info, info, debug), "TF_LOG={general} TF_LOG_PROVIDER={provider}");
        }
    });
}
