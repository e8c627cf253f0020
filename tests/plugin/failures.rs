//! Whatever goes wrong in an apply, the state holds what exists.

use serde_json::json;

use crate::fixture::{eventually, files, with_both, write};
use crate::support::Project;

fn fault(kind: &str) -> String {
    format!("resource \"notes_fault\" \"m\" {{\nname = \"m\"\nkind = \"{kind}\"\nsizes = [1]\n}}\n")
}

#[track_caller]
fn assert_half_made(project: &Project) {
    let instance = project.instance("notes_fault.m");
    assert_eq!(instance["status"], "tainted");
    assert_eq!(instance["attributes"]["id"], "m.fault");
    assert_eq!(instance["attributes"]["stage"], "begun");
}

#[test]
fn a_failed_create_saves_its_checkpoint_and_nothing_else() {
    with_both("", |project| {
        for (kind, error) in [("refusal", "Nothing was made."), ("rollback", "The file is gone.")] {
            write(&project, &fault(kind));
            project.try_apply().fails_with(error);
            assert_eq!(project.addresses(), [""; 0]);
        }
        write(&project, &fault("failure"));
        project.try_apply().fails_with("Failed half-way");
        assert_half_made(&project);
        project.destroy().never_says("No private state");
        assert_eq!(files(&project, "notes"), [""; 0]);
    });
}

/// The CLIs' doing, and a trap for whoever writes a `delete`.
#[test]
fn replacing_a_tainted_object_deletes_it_without_its_private_state() {
    with_both(&fault("failure"), |project| {
        project.try_apply().fails_with("Failed half-way");
        write(&project, &fault("nothing"));
        project.apply().says("1 added, 0 changed, 1 destroyed").says("No private state");
        project.edit("name = \"m\"", "name = \"n\"");
        project.apply().says("1 added, 0 changed, 1 destroyed").never_says("No private state");
    });
}

#[test]
fn a_failed_update_saves_its_checkpoint_or_else_the_prior_state() {
    with_both(&fault("nothing"), |project| {
        project.apply();
        for (kind, error, saved) in [
            ("refusal", "Refused", ["nothing", "done"]),
            ("failure", "Failed half-way", ["failure", "begun"]),
        ] {
            write(&project, &fault(kind));
            project.try_apply().fails_with(error);
            let state = project.state("notes_fault.m");
            assert_eq!([&state["kind"], &state["stage"]], saved);
            assert_eq!(project.instance("notes_fault.m")["status"], json!(null));
        }
    });
}

#[test]
fn a_panic_is_one_error_and_the_other_work_goes_on() {
    let others = r#"
        resource "notes_note" "n" {
          count = 12
          name  = "n${count.index}"
        }"#;
    with_both(&(fault("panic") + others), |project| {
        let ran = project.try_apply().fails_with("Bug in the provider");
        ran.says("the ink ran out").says("notes/fault.rs:");
        assert_half_made(&project);
        assert_eq!(project.addresses().len(), 13);
    });
}

#[test]
fn a_result_that_strays_from_the_plan_is_named_and_saved() {
    with_both(&fault("stray"), |project| {
        project
            .try_apply()
            .fails_with("would be [1], and after the apply it is [2]")
            .says("sizes = [1]");
        assert_eq!(project.state("notes_fault.m")["sizes"], json!([2]));
    });
}

#[test]
fn a_planned_destroy_can_be_refused_or_noted_for_the_delete() {
    with_both(&fault("nothing"), |project| {
        project.apply();
        write(&project, "");
        project.put("notes/protected", "");
        project.run(&["plan"]).fails_with("The folder is protected.");
        std::fs::remove_file(project.path("notes/protected")).unwrap();
        project.apply().says("The plan saw this destroy.").never_says("No private state");
    });
}

#[test]
fn ctrl_c_ends_a_refresh_that_hangs_and_keeps_the_state() {
    with_both(&fault("nothing"), |project| {
        project.apply();
        project.put("notes/stall", "");
        // An `apply` passes Ctrl-C on only once its plan is made.
        let plan = project.spawn(project.cli.program(), &["plan"]);
        eventually(|| project.path("notes/stalled").exists());
        plan.signal("INT");
        assert_eq!(plan.finish().code, Some(1));
        assert_eq!(project.state("notes_fault.m")["stage"], "done");
    });
}

fn stopping_a_create_leaves_the_object_in_state(signal: &str) {
    with_both(&fault("wait"), |project| {
        let apply = project.start_apply();
        eventually(|| project.path("notes/m.fault").exists());
        apply.signal(signal);
        apply.finish().says("interrupted while waiting for the ink to dry; last seen: wet");
        assert_half_made(&project);
        project.destroy();
        assert_eq!(files(&project, "notes"), [""; 0]);
    });
}

#[test]
fn ctrl_c_during_a_create_leaves_the_object_in_state() {
    stopping_a_create_leaves_the_object_in_state("INT");
}

/// How `timeout` and CI runners cancel a job.
#[test]
fn sigterm_to_the_process_group_does_too() {
    stopping_a_create_leaves_the_object_in_state("TERM");
}
