//! `slipway doctor`.

use slipway_lab::proxmox::{Grant, Storage, StorageKind, Version};

use crate::judges::privileges_in;
use crate::site::Site;
use crate::support::{Cli, Ran};

fn doctor(site: &Site, variables: &[(&str, &str)]) -> Ran {
    let mut project = site.world.empty_project(Cli::Tofu);
    project.unset_env("PM_");
    let own = [
        ("ENDPOINT", site.endpoint()),
        ("API_TOKEN", site.api_token()),
        ("CA_CERTIFICATE", site.ca_pem()),
    ];
    let given = variables.iter().map(|(name, value)| (*name, value.to_string()));
    for (name, value) in own.into_iter().chain(given) {
        project.set_env(&format!("PROXMOX_VE_{name}"), value);
    }
    let ran = project.exec(env!("CARGO_BIN_EXE_slipway"), &["doctor"]);
    assert!(site.requests().iter().all(|request| request.method == "GET"));
    ran
}

#[track_caller]
fn finds(ran: Ran, fault: &str) -> Ran {
    assert_eq!(ran.code, Some(1), "{}", ran.stdout);
    ran.says(&format!("ERROR {fault}"))
}

#[test]
fn it_says_how_far_it_got() {
    let site = Site::start();
    doctor(&site, &[]).ok().says("ok credentials: slipway@pve!lab").never_says("warning");
    doctor(&site, &[("CA_CERTIFICATE", "")]).ok().says("the certificate is not checked");
    doctor(&site, &[("ENDPOINT", "")])
        .says("PROXMOX_VE_ENDPOINT is not set")
        .says("nothing to check");

    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let nowhere = format!("https://{}", closed.local_addr().unwrap());
    finds(doctor(&site, &[("ENDPOINT", &nowhere)]), "connection: cannot connect");
    finds(doctor(&site, &[("API_TOKEN", "half")]), "settings").says("USER@REALM!NAME=SECRET");
    finds(doctor(&site, &[("CA_CERTIFICATE", ""), ("INSECURE", "")]), "TLS")
        .says("ok connection")
        .says("pve-root-ca.pem");
    finds(doctor(&site, &[("API_TOKEN", "slipway@pve!lab=wrong-secret")]), "credentials")
        .says("pveum user token add")
        .never_says("wrong-secret");
}

#[test]
fn the_role_that_it_prints_is_the_manuals_and_cures_the_fault() {
    for (version, agent) in [(Version::V8, "VM.Monitor"), (Version::V9, "VM.GuestAgent.Audit")] {
        let site = Site::with(|options| options.version = version);
        let with = |grant| doctor(&site, &[("API_TOKEN", &site.add_token("ci@pve!a", &[grant]))]);
        with(Grant::all_except("/", &["Pool.Allocate"]))
            .ok()
            .says("warning privileges: missing Pool.Allocate (for pools)");
        let ran = finds(
            with(Grant::all_except("/", &[agent, "SDN.Use"])),
            &format!("privileges: missing {agent}, SDN.Use"),
        )
        .says("pveum acl modify / --tokens 'ci@pve!a' --roles Slipway");

        let manual = include_str!("../../docs/proxmox.md").replace("VM.GuestAgent.Audit", agent);
        let printed = privileges_in(&ran.stdout);
        assert_eq!(printed, privileges_in(&manual));
        with(Grant::new("/", &printed)).ok().never_says("warning");
    }
}

#[test]
fn it_names_the_content_type_that_a_storage_lacks() {
    let site = Site::with(|options| {
        options.layout.seeded = false;
        options.layout.storages = vec![Storage::new("local", StorageKind::Directory, &["iso"])];
    });
    site.world.wait(site.kill_node("pve03")).unwrap();
    finds(doctor(&site, &[]), "storage on pve01: no storage allows the content type `images`")
        .says("pvesm set local --content iso,import")
        .says("warning storage on pve03");
}

#[test]
fn it_names_a_lost_quorum() {
    let site = Site::start();
    doctor(&site, &[]).ok().says("ok quorum");
    for node in ["pve02", "pve03"] {
        site.world.wait(site.kill_node(node)).unwrap();
    }
    finds(doctor(&site, &[]), "quorum").says("pvecm status");
    let token = site.add_token("ci@pve!a", &[Grant::all_except("/", &["Sys.Audit"])]);
    doctor(&site, &[("API_TOKEN", &token)]).says("warning quorum: half of the nodes or more");
}
