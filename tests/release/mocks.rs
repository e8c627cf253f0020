//! `tofu test` and `terraform test`, with mocked providers.

use std::fs;

use crate::support::{Cli, World, in_checkout};

#[test]
fn every_example_passes_its_own_test_and_calls_no_server() {
    let world = World::start();
    for example in fs::read_dir(in_checkout("examples")).unwrap().map(Result::unwrap) {
        for cli in Cli::BOTH {
            println!("{:?} with {cli:?}", example.file_name());
            let project = world.empty_project(cli);
            project.copy_from(&example.path());
            project.init();
            project.run(&["test"]).ok().says("1 passed, 0 failed").never_says("Error");
        }
    }
    assert_eq!(world.requests().len(), 0);
}

#[test]
fn a_data_source_that_is_read_only_in_the_apply_is_refused_before_it() {
    let hcl = r#"
        resource "talos_machine_secrets" "this" {}
        data "talos_machine_configuration" "this" {
          cluster_name     = "lab"
          cluster_endpoint = "https://NET.10:6443"
          machine_type     = "Worker"
          machine_secrets  = talos_machine_secrets.this.machine_secrets
        }"#;
    let world = World::start();
    for cli in Cli::BOTH {
        world.project(cli, hcl).run(&["plan"]).fails_with("Invalid value for machine_type");
    }
}
