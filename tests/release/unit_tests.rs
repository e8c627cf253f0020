//! A library with no unit tests says `test = false`, which spares it a second build.

use std::fs;
use std::process::Command;

use crate::support::in_checkout;

#[test]
fn no_library_holds_a_test_that_is_never_built() {
    let folders = ["crates", "lab"].map(|it| fs::read_dir(in_checkout(it)).unwrap());
    let mut unbuilt: Vec<_> = folders.into_iter().flatten().map(|it| it.unwrap().path()).collect();
    unbuilt.retain(|folder| {
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        let library = manifest.split("\n[").find(|table| table.starts_with("lib]"));
        library.is_some_and(|table| table.lines().any(|line| line == "test = false"))
    });
    assert!(!unbuilt.is_empty());

    let mut grep = Command::new("grep");
    grep.args(["-rlE", r"#\[(cfg\(test\)|(tokio::)?test)"]);
    let found = grep.args(unbuilt.iter().map(|folder| folder.join("src"))).output().unwrap();
    let files = String::from_utf8_lossy(&found.stdout);
    assert_eq!(found.status.code(), Some(1), "remove `test = false` from the crates of:\n{files}");
}
