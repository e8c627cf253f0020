//! The `slipway` command.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use crate::fixture::{Started, bare, files, read};
use crate::support::{Cli, Project, Ran};

const SLIPWAY: &str = env!("CARGO_BIN_EXE_slipway");
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn slipway(project: &Project, arguments: &[&str]) -> Ran {
    project.exec(SLIPWAY, arguments)
}

/// Installs twice, and checks that the CLI then starts the provider without asking a registry.
fn installs(
    mut project: Project,
    arguments: &[&str],
    follow_advice: fn(&Project, &str),
) -> Project {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    project.set_env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    project.write("resource \"proxmox_virtual_environment_pool\" \"a\" { pool_id = \"a\" }");

    let installed = slipway(&project, arguments).ok().says(&format!("slipway/proxmox {VERSION}"));
    follow_advice(&project, &installed.stdout);
    project.init();
    // The lock file that init wrote must still fit.
    slipway(&project, arguments).ok();
    project.run(&["validate"]).ok();
    assert_eq!(proxy.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    project
}

#[test]
fn both_clis_find_the_providers_unaided() {
    for cli in Cli::BOTH {
        let project = installs(bare(cli), &["install"], |_, _| {});
        assert!(project.path(".terraform.d/plugins").is_dir());
    }
}

/// Once `~/.terraform.d` exists, OpenTofu no longer reads its credentials from the XDG folder.
#[test]
fn installing_does_not_hide_opentofus_xdg_settings() {
    for (cli, data_home) in [(Cli::Tofu, None), (Cli::Terraform, None), (Cli::Tofu, Some("data"))] {
        let mut project = bare(cli);
        project.set_env("XDG_CONFIG_HOME", project.path("config"));
        if let Some(folder) = data_home {
            project.set_env("XDG_DATA_HOME", project.path(folder));
        }
        let project = installs(project, &["install"], |_, _| {});
        assert!(!project.path(".terraform.d").exists());
    }
}

#[test]
fn the_settings_printed_for_a_mirror_work_as_they_are() {
    for cli in Cli::BOTH {
        installs(bare(cli), &["install", "--dir", "my \"own\" mirror"], |project, advice| {
            project.put(".terraformrc", &advice[advice.find("provider_installation {").unwrap()..]);
        });
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let project = bare(Cli::Tofu);
    project.put("taken", "a file");
    let ran = slipway(&project, &["install", "--dir", "taken"]);
    assert_eq!(ran.code, Some(1));
    ran.says("cannot write").says("taken/").says("Not a directory").never_says("Installed");
    assert_eq!(read(&project, "taken"), "a file");
}

#[test]
fn the_command_explains_itself() {
    let project = bare(Cli::Tofu);
    assert_eq!(slipway(&project, &["--version"]).ok().stdout, format!("slipway {VERSION}\n"));
    slipway(&project, &["--help"]).ok().says("Usage: slipway <COMMAND>").says("install");
    assert_eq!(slipway(&project, &[]).says("Usage: slipway <COMMAND>").code, Some(2));
    assert_eq!(slipway(&project, &["instal"]).says("similar subcommand").code, Some(2));
}

#[test]
fn the_reference_pages_are_up_to_date() {
    let project = bare(Cli::Tofu);
    slipway(&project, &["docs", "--dir", "pages"]).ok();
    assert!(files(&project, "pages/proxmox/resources").contains(&"vm.md".into()));
    let committed = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference");
    let differences = project.exec("diff", &["-r", committed, "pages"]);
    assert_eq!(differences.code, Some(0), "run `make docs`:\n{}", differences.stdout);
}

#[test]
fn under_a_providers_name_it_is_that_provider() {
    let project = bare(Cli::Tofu);
    let named = |name: &str| {
        let path = project.path(&format!("terraform-provider-{name}"));
        symlink(SLIPWAY, &path).unwrap();
        path.display().to_string()
    };
    let proxmox = named(&format!("proxmox_v{VERSION}"));
    assert_eq!(project.exec(&proxmox, &[]).says("pass --debug").code, Some(1));
    project.exec(&proxmox, &["--help"]).ok().says("--debug");
    project.exec(&proxmox, &["--version"]).ok().says(VERSION);
    assert_eq!(project.exec(&named("aws"), &[]).says("`aws`, which is not").code, Some(1));

    fs::create_dir(project.path("tmp")).unwrap();
    let mut command = Command::new(proxmox);
    let provider = Started::new(command.arg("--debug").env("TMPDIR", project.path("tmp")));
    let quoted = provider.first_line.strip_prefix("TF_REATTACH_PROVIDERS=").unwrap();
    let reattach: Value = serde_json::from_str(quoted.trim_matches('\'')).unwrap();
    for host in ["registry.terraform.io", "registry.opentofu.org"] {
        assert_eq!(reattach[format!("{host}/slipway/proxmox")]["Pid"], provider.child.id());
    }
}
