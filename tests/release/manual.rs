//! The examples on the reference pages.

use std::fs;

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
    let project = World::start().empty_project(Cli::Tofu);
    let folder = in_checkout("docs/reference");
    let pages = project.exec("find", &[folder.to_str().unwrap(), "-name", "*.md"]).ok().stdout;
    assert!(pages.lines().count() > 70);
    for path in pages.lines() {
        let page = fs::read_to_string(path).unwrap();
        let imports =
            path.contains("/resources/") && !NOTHING_TO_IMPORT.iter().any(|it| path.ends_with(it));
        assert!(page.contains("\n## Example\n"), "{path} has no example");
        assert_eq!(page.contains("\n## Import\n"), imports, "{path}");
    }
}
