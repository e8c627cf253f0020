//! The reference pages.

use std::fs;

use regex_lite::Regex;

use crate::manual::pages_in;
use crate::support::provider_names;
use crate::support::{Cli, World, in_checkout};

/// A certificate that the provider has had issued is nowhere but in the state.
const NOTHING_TO_IMPORT: [&str; 2] =
    ["k3s/resources/kubeconfig.md", "talos/resources/cluster_kubeconfig.md"];

#[test]
fn every_example_is_valid() {
    let world = World::start();
    for name in provider_names() {
        let hcl = fs::read_to_string(in_checkout(&format!("crates/provider-{name}/examples.tf")));
        world.project(Cli::Terraform, &hcl.unwrap()).run(&["validate"]).ok();
    }
}

#[test]
fn every_page_has_an_example_and_every_resource_its_import() {
    let pages = pages_in("docs/reference");
    assert!(pages.len() > 70);
    for path in &pages {
        let page = fs::read_to_string(in_checkout(path)).unwrap();
        let imports =
            path.contains("/resources/") && !NOTHING_TO_IMPORT.iter().any(|it| path.ends_with(it));
        assert!(page.contains("\n## Example\n"), "{path} has no example");
        assert_eq!(page.contains("\n## Import\n"), imports, "{path}");
    }
}

/// How a description starts that leans on the one before it.
const DEPENDENT_OPENINGS: [&str; 9] = [
    "Such as ",
    "That ",
    "Its ",
    "Their ",
    "It ",
    "The same",
    "More of ",
    "Each defaults",
    "Likewise",
];

#[test]
fn every_argument_stands_alone_and_has_its_default_and_what_a_change_does() {
    let entry = Regex::new(r"^- `\w+` \((.*?)\) (.*)").unwrap();
    let (mut checked, mut faults) = (0, Vec::new());
    for path in pages_in("docs/reference") {
        let page = fs::read_to_string(in_checkout(&path)).unwrap();
        let mut is_output = false;
        let mut outputs_inside = Vec::new();
        for line in page.lines() {
            if let Some(heading) = line.strip_prefix("### ") {
                let last = heading.trim_matches('`').rsplit('.').next().unwrap();
                is_output = outputs_inside.iter().any(|it| it == last);
            }
            is_output |= line == "## Outputs";
            let Some(found) = entry.captures(line) else { continue };
            let (traits, text) = (&found[1], &found[2]);
            let is_output = is_output || traits.contains("output");
            let is_nested = traits.contains("Block") || traits.contains("Object");
            if is_output && is_nested {
                outputs_inside.push(line.split('`').nth(1).unwrap().to_owned());
            }
            let has = |words: &[&str]| words.iter().any(|it| text.to_lowercase().contains(it));
            let is_argument = !is_output && !is_nested && !path.contains("/functions/");
            let lacks = [
                (DEPENDENT_OPENINGS.iter().any(|it| text.starts_with(it)), "a subject"),
                (
                    is_argument && !traits.contains("required") && !has(&["default", "without it"]),
                    "its default",
                ),
                (
                    is_argument && path.contains("/resources/") && !has(&["a change", "changing"]),
                    "what a change does",
                ),
            ];
            let lacks = lacks.iter().filter(|(is_missing, _)| *is_missing);
            faults.extend(lacks.map(|(_, what)| format!("{path} lacks {what}: {line}")));
            checked += 1;
        }
    }
    assert!(checked > 1000 && faults.is_empty(), "{}", faults.join("\n"));
}
