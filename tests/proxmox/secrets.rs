//! No secret shows in what a run prints, at any level of logging, or in a file that it leaves.

use std::fs;

use slipway_lab::proxmox::{Effect, Fault, Grant};

use crate::site::Site;
use crate::support::Cli;
use crate::{block, clone};

const RESOURCES: &str = r#"
resource "proxmox_vm_qemu" "b" {
  name            = "b"
  target_node     = "pve01"
  clone           = "debian-template"
  cipassword      = file("secret")
  ssh_private_key = file("secret")
}
resource "proxmox_vm" "c" {
  node_name = "pve01"
  network_device {}
  initialization { user_data = "password: ${file("secret")}" }
}
resource "proxmox_file" "d" {
  node_name    = "pve01"
  datastore_id = "local"
  source_raw {
    data      = file("secret")
    file_name = "d.iso"
  }
}"#;

#[test]
fn markers_appear_in_no_log_plan_or_error() {
    for (cli, by_password) in [(Cli::Tofu, true), (Cli::Terraform, false)] {
        let site = Site::start();
        let password = site.add_user("ops@pve", &[Grant::all("/")]);
        let settings = block(
            r#"provider "proxmox""#,
            r#"pm_log_enable = true; pm_debug = true; pm_log_file = "requests.log""#,
        );
        let account = block("initialization.user_account", r#"password = file("secret")"#);
        let mut project = site.project_for(cli, &(settings + &clone("a", &account) + RESOURCES));
        fs::create_dir(project.path("tmp")).unwrap();
        project.set_env("TMPDIR", project.path("tmp"));
        project.set_env("TF_LOG", "trace");
        if by_password {
            project.set_env("PROXMOX_VE_API_TOKEN", "");
            project.set_env("PROXMOX_VE_USERNAME", "ops@pve");
            project.set_env("PROXMOX_VE_PASSWORD", &password);
        }
        let token = site.api_token();
        let markers = ["MARKER", token.split_once('=').unwrap().1, &password, "PVE:ops@pve"];
        let run = |command, code| {
            let ran = project.run(&[command, "-auto-approve"]);
            let printed = ran.stdout.clone()
                + &ran.stderr
                + &fs::read_to_string(project.path("requests.log")).unwrap();
            let leaks: Vec<_> =
                printed.lines().filter(|line| markers.iter().any(|it| line.contains(it))).collect();
            assert_eq!((ran.code, leaks), (Some(code), vec![]));
            assert!(ran.stderr.contains("GET /api2/json/cluster/resources"), "our log is off");
            assert_eq!(fs::read_dir(project.path("tmp")).unwrap().count(), 0);
        };

        project.put("secret", "first MARKER with \"quotes\" & more");
        for effect in [Effect::LostReply, Effect::CutOff, Effect::Html(502)] {
            site.inject(Fault::on("POST", "/nodes/**", effect.clone()).nth(2));
            site.inject(Fault::on("POST", "/nodes/*/storage/*/upload", effect));
        }
        run("apply", 0);

        // A server that repeats what it was sent.
        let second = "second MARKER, which is refused";
        project.put("secret", second);
        let echo = Effect::Status(500, format!("cannot store '{second}'"));
        site.inject(Fault::on("POST", "/nodes/*/qemu/*/config", echo).times(2));
        run("apply", 1);
        site.clear_faults();
        run("destroy", 0);
    }
}

#[test]
fn a_write_only_password_reaches_the_vms_and_neither_plan_nor_state() {
    let account = "password_wo = var.password; password_wo_version = 1";
    let telmate = r#"name = "b"; target_node = "pve01"; clone = "debian-template"; "#.to_owned()
        + &account.replace("password_", "cipassword_");
    let hcl = block(r#"variable "password""#, "ephemeral = true")
        + &clone("a", &block("initialization.user_account", account))
        + &block(r#"resource "proxmox_vm_qemu" "b""#, &telmate);
    for cli in [Cli::Tofu, Cli::Terraform] {
        let site = Site::start();
        let mut project = site.project_for(cli, &hcl);
        for hash in ["$5$a$MARKER1", "$5$a$MARKER2"] {
            project.set_env("TF_VAR_password", hash);
            assert!(!project.plan().json.to_string().contains("MARKER"));
            project.apply().never_says("MARKER");
            assert!(!project.state_file().to_string().contains("MARKER"));
            for id in [100, 101] {
                site.assert_config(id, &format!("cipassword: {hash}"));
            }
            project.edit("version = 1", "version = 11");
        }
    }
}
