//! How the provider's process starts and ends.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::fixture::{COOKIE, NOTES, Started, bare, eventually, files, read, with_both, write};
use crate::support::Cli;

const NOTE: &str = "resource \"notes_note\" \"a\" {\nname = \"a\"\nbody = \"one\"\n}";

#[test]
fn in_debug_mode_one_process_serves_run_after_run() {
    for cli in Cli::BOTH {
        let mut project = bare(cli);
        fs::create_dir(project.path("tmp")).unwrap();
        let mut command = Command::new(&*NOTES);
        command.arg("--debug").current_dir(project.path("")).env("TMPDIR", project.path("tmp"));
        let mut provider = Started::new(&mut command);
        // The line is for a shell to read.
        let script = format!("{}; printf %s \"$TF_REATTACH_PROVIDERS\"", provider.first_line);
        project.set_env("TF_REATTACH_PROVIDERS", project.exec("sh", &["-c", &script]).ok().stdout);

        write(&project, "resource \"notes_fault\" \"m\" {\nname = \"m\"\nkind = \"wait\"\n}");
        let apply = project.start_apply();
        eventually(|| project.path("notes/m.fault").exists());
        apply.signal("INT");
        apply.finish().says("interrupted while waiting");

        // The interruption does not carry over.
        write(&project, NOTE);
        project.apply();
        assert_eq!(read(&project, "notes/a.txt"), "one");

        project.exec("sh", &["-c", &format!("kill -INT {}", provider.child.id())]).ok();
        assert!(provider.child.wait().unwrap().success());
        assert_eq!(files(&project, "tmp"), [""; 0]);
    }
}

#[test]
fn a_run_ends_the_provider_politely_and_leaves_no_socket() {
    with_both(NOTE, |mut project| {
        fs::create_dir(project.path("tmp")).unwrap();
        project.set_env("TMPDIR", project.path("tmp"));
        project.set_env("TF_LOG", "warn");
        project.try_apply().ok().never_says("failed to exit gracefully");
        assert_eq!(files(&project, "tmp"), [""; 0]);
    });
}

#[test]
fn it_works_with_a_temporary_folder_too_deep_for_a_socket_and_without_tls() {
    with_both(NOTE, |mut project| {
        let deep = project.path(&"deep/".repeat(30));
        fs::create_dir_all(&deep).unwrap();
        project.set_env("TMPDIR", deep);
        project.set_env("TF_DISABLE_PLUGIN_TLS", "1");
        project.apply();
    });
}

#[test]
fn an_unusable_temporary_directory_is_named_as_the_cause() {
    with_both(NOTE, |mut project| {
        // Root can write to a read-only directory, so a file stands in for one.
        project.put("file", "");
        for unusable in ["missing", "file"] {
            project.set_env("TMPDIR", unusable);
            project.run(&["validate"]).fails().says("Set TMPDIR to a directory that exists");
        }
    });
}

#[test]
fn the_provider_ends_when_its_cli_is_killed() {
    let mut cli = Command::new("sh");
    let cli = Started::new(cli.args(["-c", "\"$0\" & wait"]).arg(&*NOTES).envs([COOKIE]));
    let socket = cli.first_line.split('|').nth(3).unwrap().to_owned();
    assert!(Path::new(&socket).exists());
    drop(cli);
    eventually(|| !Path::new(&socket).exists());
}

#[test]
fn a_cli_without_protocol_6_is_told_so() {
    let mut command = Command::new(&*NOTES);
    let ended = command.envs([COOKIE, ("PLUGIN_PROTOCOL_VERSIONS", "4,5")]).output().unwrap();
    assert!(String::from_utf8_lossy(&ended.stderr).contains("needs plugin protocol 6"));
    assert_eq!((ended.status.code(), ended.stdout.len()), (Some(1), 0));
}
