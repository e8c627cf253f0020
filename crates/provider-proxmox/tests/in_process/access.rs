//! Reaching the server and logging in.

use slipway_lab_proxmox::{Effect, Fault, Gate, Grant, Version};

use crate::judges::privileges_in;
use crate::site::Site;
use crate::support::Project;
use crate::web::Web;
use crate::{block, clone, vm};

const VERSION: &str = r#"data "proxmox_version" "this" {}"#;

fn provider(arguments: &str) -> String {
    block(r#"provider "proxmox""#, arguments)
}

fn without_variables(mut project: Project) -> Project {
    for name in ["ENDPOINT", "API_TOKEN", "INSECURE"] {
        project.set_env(&format!("PROXMOX_VE_{name}"), "");
    }
    project
}

#[test]
fn each_way_of_not_getting_in_is_one_error_and_loses_no_state() {
    // Bound and never listening, so that no other test can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let nowhere = format!("endpoint = \"https://{}\"", closed.local_addr().unwrap());
    let site = Site::start();
    let two = vm("a", "") + &vm("b", "");
    let project = site.project(&two);
    project.apply();
    let before = ["proxmox_vm.a", "proxmox_vm.b"].map(|address| project.instance(address));
    let more = two.clone() + &vm("c", "") + &vm("d", "");
    let bad_address = block("initialization.ip_config.ipv4", r#"address = "127.78.0.300/24""#);
    for (addition, phrase) in [
        (provider(r#"api_token = "slipway@pve!lab=wrong-secret""#), "refused the credentials"),
        (provider(&nowhere), "Connection refused"),
        (provider("insecure = false"), "is not trusted"),
        (vm("e", &bad_address), "is not an IPv4 address in CIDR form"),
    ] {
        project.write(&(more.clone() + &addition));
        project.try_apply().fails_with(phrase).never_says("wrong-secret");
        assert_eq!(project.addresses(), ["proxmox_vm.a", "proxmox_vm.b"]);
        assert_eq!(before, ["proxmox_vm.a", "proxmox_vm.b"].map(|it| project.instance(it)));
    }
    project.write(&(two.clone() + &provider(&nowhere)));
    project.assert_settled().says("did not answer a refresh");
    project.write(&two);
    site.clean_up(&project);
}

#[test]
fn every_way_of_naming_the_server_and_logging_in_works() {
    let site = Site::start();
    let project = without_variables(site.project(VERSION));
    project.put("ca.pem", &format!("\u{feff}{}", site.ca_pem().replace('\n', "\r\n")));
    let (endpoint, token, password) = (site.endpoint(), site.api_token(), site.root_password());
    let (id, secret) = token.split_once('=').unwrap();
    let login = [("username", "root@pam"), ("password", &password)];
    let ticket = site.by_hand("POST", "/access/ticket", &login);
    let (csrf, ticket) = (&ticket["CSRFPreventionToken"], &ticket["ticket"]);
    let bare = endpoint.trim_end_matches('/');
    let trusted = r#"ca_certificate = file("ca.pem")"#;
    for settings in [
        format!(r#"endpoint = "{bare}"; api_token = "{token}"; {trusted}"#),
        format!(r#"endpoint = "{bare}/api2/json"; api_token = "{token}\n"; insecure = true"#),
        format!(
            r#"endpoint = "{bare}/api2/json/"; username = "root@pam"; password = "{password}"; {trusted}"#
        ),
        format!(
            r#"endpoint = "{endpoint}"; auth_ticket = {ticket}; csrf_prevention_token = {csrf}; {trusted}"#
        ),
        format!(
            r#"pm_api_url = "{bare}/api2/json"; pm_api_token_id = "{id}"; pm_api_token_secret = "{secret}"; pm_tls_insecure = true"#
        ),
    ] {
        project.write(&(provider(&settings) + VERSION));
        let requests = site.requests_of(|| project.run(&["plan"]).ok().never_says("Warning"));
        assert_eq!(requests.last().map(|it| (&*it.path, it.status)), Some(("/version", 200)));
    }

    let mut project = project;
    project.write(&(provider("") + VERSION));
    project.run(&["plan"]).fails_with("has no endpoint");
    project.set_env("PM_API_URL", format!("{bare}/api2/json"));
    project.set_env("PM_USER", "root@pam");
    project.set_env("PM_PASS", password);
    project.run(&["plan"]).ok().says("certificate is not checked");
    let other = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    project.set_env("PROXMOX_VE_CA_CERTIFICATE", other.cert.pem());
    let requests = site.requests_of(|| project.run(&["plan"]).fails_with("is not trusted"));
    assert!(requests.is_empty(), "the password was sent: {requests:?}");
}

#[test]
fn a_ticket_that_expires_during_an_apply_is_renewed() {
    let site = Site::start();
    let password = site.add_user("ops@pve", &[Grant::all("/")]);
    let login = provider(&format!(r#"username = "ops@pve"; password = "{password}""#));
    let project = site.project(&(login + &clone("a", "")));
    let gate = Gate::new();
    site.inject(Fault::on("POST", "/nodes/*/qemu/*/clone", Effect::HoldTask(gate.clone())));
    let apply = project.start_apply();
    site.world.wait(gate.reached());
    site.expire_tickets();
    gate.release();
    apply.finish().ok();
    assert!(site.requests().iter().any(|request| request.status == 401));
    assert!(site.vm(100).unwrap().running);

    site.require_second_factor("ops@pve");
    project
        .run(&["plan"])
        .fails_with("needs a second factor")
        .never_says("refused the credentials");
}

#[test]
fn a_plain_one_time_code_logs_in_once() {
    let site = Site::start();
    let password = site.add_user("ops@pve", &[Grant::all("/")]);
    let login = provider(&format!(r#"username = "ops@pve"; password = "{password}""#));
    let mut project = site.project(&(login + &clone("a", "")));
    project.set_env("PROXMOX_VE_OTP", site.require_second_factor("ops@pve"));
    project.run(&["plan", "-out=saved"]).ok();
    project.run(&["plan"]).fails_with("a new code");
    project.set_env("PROXMOX_VE_OTP", format!("totp:{}", site.require_second_factor("ops@pve")));
    project.run(&["apply", "saved"]).ok();
}

#[test]
fn a_missing_privilege_is_named_at_once_on_either_version() {
    for (version, agent) in [(Version::V8, "VM.Monitor"), (Version::V9, "VM.GuestAgent.Audit")] {
        let site = Site::with(|options| options.version = version);
        let mut project = site.project(&clone("a", ""));
        let without = Grant::all_except("/", &[agent, "VM.GuestAgent.Unrestricted"]);
        project.set_env("PROXMOX_VE_API_TOKEN", site.add_token("ci@pve!a", &[without]));
        project
            .try_apply()
            .fails_with(&format!("(/vms/100, {agent}"))
            .says("Grant the missing privilege");
        let refused = site.requests().into_iter().filter(|request| request.status == 403);
        assert_eq!(refused.count(), 1);
        site.clean_up(&project);
    }
}

#[test]
fn the_privileges_in_the_manual_are_enough() {
    let privileges = privileges_in(include_str!("../../../../docs/proxmox.md"));
    let site = Site::start();
    let body = r#"
        pool_id = proxmox_pool.lab.id
        migrate = true
        tags    = ["lab"]
        cpu { cores = 2 }
        memory { dedicated = 2048 }
        disk {
          interface = "scsi0"
          size      = 8
        }
        network_device { vlan_id = 7 }
        initialization { user_data = "{}" }"#;
    let pool = r#"resource "proxmox_pool" "lab" { pool_id = "lab" }
    "#;
    let web = Web::start(&site.world);
    let url = web.publish("a.iso", &[1; 512]);
    let place = r#"node_name = "pve01"; datastore_id = "local"; content_type = "iso""#;
    let download =
        block(r#"resource "proxmox_download_file" "a""#, &format!("{place}; url = \"{url}\""));
    let mut project = site.project(&(clone("a", body) + pool + &download));
    let token = site.add_token("ci@pve!a", &[Grant::new("/", &privileges)]);
    project.set_env("PROXMOX_VE_API_TOKEN", token);
    project.apply();
    project.edit("pve01", "pve02");
    project.apply();
    site.clean_up(&project);
    assert!(site.requests().iter().all(|request| request.status != 403));
}

#[test]
fn a_vm_that_is_hidden_or_on_a_dead_node_is_not_taken_for_deleted() {
    let site = Site::start();
    let mut project = site.project(&vm("a", "").replace("pve01", "pve02"));
    project.apply();
    site.world.wait(site.kill_node("pve02")).unwrap();
    project.assert_settled().says("did not answer a refresh");
    site.revive_node("pve02");

    let grants = [Grant::all("/"), Grant::all_except("/vms/100", &["VM.Audit"])];
    project.set_env("PROXMOX_VE_API_TOKEN", site.add_token("ci@pve!a", &grants));
    project.try_apply().fails_with("VM.Audit on /vms/100 is missing");
    assert_eq!(project.addresses(), ["proxmox_vm.a"]);
}

#[test]
fn a_token_that_sees_only_its_own_pool_works_beside_others_vms() {
    let site = Site::start();
    site.by_hand("POST", "/pools", &[("poolid", "lab")]);
    site.by_hand("POST", "/nodes/pve02/qemu", &[("vmid", "101")]);
    let grants = ["/pool/lab", "/storage", "/sdn", "/vms/9000"].map(Grant::all);
    let member = "count = 2\npool_id = \"lab\"";
    let mut project = site.project(&(clone("a", member) + &vm("b", member)));
    project.set_env("PROXMOX_VE_API_TOKEN", site.add_token("ci@pve!a", &grants));
    project.apply();
    project.destroy();
    assert_eq!(site.vm_ids(), [101, 9000]);
}

#[test]
fn of_several_logins_in_the_environment_the_one_that_bpg_takes_is_taken() {
    let site = Site::start();
    let root_only = vm("a", r#"kvm_arguments = "-no-hpet""#);
    let mut project = site.project(&root_only);
    project.set_env("PROXMOX_VE_USERNAME", "root@pam");
    project.set_env("PROXMOX_VE_PASSWORD", site.root_password());
    project.run(&["plan"]).fails_with("only root@pam");
    project.write(&(provider(r#"api_token = """#) + &root_only));
    project.run(&["plan"]).ok();
    let mut with_telmates_token = site.project(&root_only);
    let token = site.api_token();
    let (id, secret) = token.split_once('=').unwrap();
    for (name, value) in [
        ("PROXMOX_VE_API_TOKEN", ""),
        ("PROXMOX_VE_USERNAME", "root@pam"),
        ("PROXMOX_VE_PASSWORD", &site.root_password()),
        ("PM_API_TOKEN_ID", id),
        ("PM_API_TOKEN_SECRET", secret),
    ] {
        with_telmates_token.set_env(name, value);
    }
    with_telmates_token.run(&["plan"]).ok();
    for other in ["username", "password"] {
        project.write(&(provider(&format!(r#"api_token = ""; {other} = """#)) + &root_only));
        project.run(&["plan"]).fails_with("has no credentials");
    }
}

#[test]
fn ssh_needs_a_user_from_anywhere_and_no_block() {
    let site = Site::start();
    site.add_file("pve01", "local:iso/disk.img", &[1; 512]).unwrap();
    let disk = vm("a", &block("disk", r#"interface = "scsi0"; file_id = "local:iso/disk.img""#));
    let mut project = site.project(&(provider("ssh { agent = true }") + VERSION));
    project.set_env("HOME", project.path(""));
    project.run(&["plan"]).ok();
    project.write(&disk);
    project.run(&["plan"]).fails_with("`ssh.username`");
    let login = format!(r#"username = "root@pam"; password = "{}""#, site.root_password());
    project.write(&(provider(&login) + &disk));
    project.run(&["plan"]).ok();
    project.write(&disk);
    project.set_env("PROXMOX_VE_SSH_USERNAME", "root");
    project.run(&["plan"]).ok();
}
