//! The written pages: their links, and that a test follows each guide and runbook.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use regex_lite::Regex;

use crate::support::manual::{Page, first_missing};
use crate::support::upstream::follow_the_guide;
use crate::support::{Ran, World, in_checkout};

/// The files below a folder of the checkout, by their paths in it.
fn files_in(folder: &str, extension: &str) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(in_checkout(folder)).unwrap().map(Result::unwrap) {
        let path = format!("{folder}/{}", entry.file_name().to_str().unwrap());
        if entry.path().is_dir() {
            files.extend(files_in(&path, extension));
        } else if path.ends_with(extension) {
            files.push(path);
        }
    }
    files
}

pub fn pages_in(folder: &str) -> Vec<String> {
    files_in(folder, ".md")
}

fn sources_in(folder: &str) -> Vec<String> {
    let read = |path: String| fs::read_to_string(in_checkout(&path)).unwrap();
    files_in(folder, ".rs").into_iter().map(read).collect()
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || " -_".contains(*it);
    String::from_iter(heading.to_lowercase().chars().filter(is_kept)).replace(' ', "-")
}

fn exists(path: &str, fragment: Option<&str>) -> bool {
    in_checkout(path).exists()
        && fragment.is_none_or(|id| Page::read(path).headings.iter().any(|it| anchor(it) == id))
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"].map(String::from);
    let (mut checked, mut broken) = (0, Vec::new());
    for page in pages_in("docs").into_iter().chain(top) {
        for found in link.captures_iter(&Page::read(&page).prose) {
            let target = match &found[1] {
                "" => page.clone().into(),
                other => Path::new(&page).with_file_name(other),
            };
            if !exists(target.to_str().unwrap(), found.get(2).map(|it| it.as_str())) {
                broken.push(format!("{page}: {}", &found[0]));
            }
            checked += 1;
        }
    }
    assert!(checked > 200 && broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn every_page_that_the_code_names_exists() {
    let name = Regex::new(r"docs/[\w/-]+\.md").unwrap();
    let sources = ["src", "crates", "lab", "tests"].map(sources_in).concat();
    let mut named = Vec::from_iter(sources.iter().flat_map(|it| name.find_iter(it)));
    assert!(named.len() > 20);
    named.retain(|it| !exists(it.as_str(), None));
    assert!(named.is_empty(), "{named:?}");
}

#[test]
fn a_test_follows_each_block_of_the_guides_and_runbooks() {
    let tests = sources_in("tests");
    for page in [pages_in("docs/guides"), pages_in("docs/runbooks")].concat() {
        let of_page = || tests.iter().filter(|source| source.contains(&format!("{page:?}")));
        for block in Page::read(&page).blocks {
            let names_it = |source: &String| {
                block.headings.iter().any(|heading| source.contains(&format!("{heading:?}")))
            };
            assert!(of_page().any(names_it), "no test follows {page}: {:?}", block.headings);
        }
    }
}

#[test]
fn shown_output_must_be_printed_in_its_order() {
    let ran = Ran { code: Some(0), stdout: "one two\n  three four".into(), stderr: String::new() };
    assert_eq!(first_missing("...\ntwo three\n...", &ran), None);
    assert_eq!(first_missing("one three", &ran).unwrap(), "one three");
    assert_eq!(first_missing("four ... two", &ran).unwrap(), "two");
}

/// This shows only that the commands are right. `make peers` takes them with bpg's own binary.
#[test]
fn the_switching_guide_moves_a_state_between_two_sources() {
    let folder = tempfile::tempdir().unwrap();
    let stand_in = folder.path().join("terraform-provider-proxmox");
    symlink(env!("CARGO_BIN_EXE_slipway"), &stand_in).unwrap();
    follow_the_guide(&World::start(), &stand_in);
}
