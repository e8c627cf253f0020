//! Files that follow their source and their configuration, whichever provider stored them.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use slipway_lab_proxmox::{Effect, Fault};

use crate::hcl::{download, on_local};
use crate::judges::compress;
use crate::site::Site;
use crate::support::Project;
use crate::web::Web;
use crate::{block, vm};

const FILE: &str = "local:iso/a.iso";
const UPDATE: [&str; 1] = ["proxmox_download_file.a: update"];

/// bpg's provider stores the same attributes for a file, and no private state of ours.
fn as_if_by_bpg(project: &Project) {
    let mut state = project.state_file();
    for resource in state["resources"].as_array_mut().unwrap() {
        resource["instances"][0].as_object_mut().unwrap().remove("private").unwrap();
    }
    project.put("terraform.tfstate", &state.to_string());
}

fn with_ssh() -> (Site, String) {
    let site = Site::with(|options| options.ssh_ports = vec![0]);
    let address = site.ssh_addresses()["pve01"];
    let node =
        format!(r#"name = "pve01"; address = "{}"; port = {}"#, address.ip(), address.port());
    let login = format!(
        r#"username = "root"; password = "{}"; known_hosts_file = "${{path.module}}/known_hosts""#,
        site.root_password()
    );
    let provider = block(r#"provider "proxmox".ssh"#, &(login + "\n" + &block("node", &node)));
    (site, provider)
}

#[test]
fn a_new_download_under_the_same_id_is_an_update_and_replaces_no_vm() {
    let site = Site::start();
    let web = Web::start(&site.world);
    let [one, two] = [1, 2].map(|it| web.publish(&format!("{it}.raw"), &[it; 512]));
    let disk = block("disk", r#"interface = "scsi0"; file_id = proxmox_download_file.a.id"#);
    let hcl = download("a", "import", &one, r#"file_name = "a.raw""#) + &vm("a", &disk);
    let project = site.project(&hcl);
    project.apply();

    web.publish("1.raw", &[3; 1024]);
    assert_eq!(project.plan().changes(), UPDATE);
    project.apply().says("has changed at its URL");
    assert_eq!(site.bytes_of("local:import/a.raw"), [3; 1024]);
    project.edit(&one, &two);
    assert_eq!(project.plan().changes(), UPDATE);
    project.apply();
    assert_eq!(site.bytes_of("local:import/a.raw"), [2; 512]);
    site.clean_up(&project);
}

#[test]
fn a_url_names_the_file_unless_only_its_web_server_can() {
    let site = Site::start();
    let web = Web::start(&site.world);
    let [first, mirror, next] = ["a.iso", "mirror/a.iso", "b.iso"].map(|it| web.publish(it, b"1"));
    let project = site.project(&download("a", "iso", &first, ""));
    project.apply();
    project.edit(&first, &mirror);
    assert_eq!(project.plan().changes(), UPDATE);
    for (url, file) in [(next, "b.iso"), (web.publish("latest?as=c.iso", b"1"), "c.iso")] {
        project.write(&download("a", "iso", &url, ""));
        project.apply().says("1 added, 0 changed, 1 destroyed");
        assert_eq!(site.new_volumes(), [format!("local:iso/{file}")]);
    }
}

#[test]
fn the_old_file_stays_if_the_new_url_is_dead_or_our_own_download_is_bad() {
    let site = Site::start();
    let web = Web::start(&site.world);
    let url = web.publish("a.iso", b"one");
    let cut = web.publish("a.iso.xz", &compress(&[1; 4096], "xz")[..20]);
    let project = site.project(&download("a", "iso", &url, ""));
    project.apply();
    for (url, phrase) in [(url.replace("a.iso", "gone/a.iso"), "old file was kept"), (cut, "xz")] {
        project.write(&download("a", "iso", &url, ""));
        project.try_apply().fails_with(phrase);
        assert_eq!(site.bytes_of(FILE), b"one");
        assert_eq!(project.plan().changes(), UPDATE);
    }

    project.write(&download("a", "iso", &web.publish("new/a.iso", b"two"), ""));
    let failure = Effect::FailTask("no space left".into());
    site.inject(Fault::on("POST", "/nodes/*/storage/*/download-url", failure));
    project.try_apply().fails_with("no space left");
    project.apply();
    assert_eq!(site.bytes_of(FILE), b"two");
}

#[test]
fn a_download_of_bpgs_follows_its_url_and_its_checksum() {
    let site = Site::start();
    let web = Web::start(&site.world);
    let url = web.publish("a.iso", b"one");
    let packed = web.publish("b.img.gz", &compress(&[1; 4096], "gz"));
    let other = download("b", "iso", &packed, r#"decompression_algorithm = "gz""#);
    let project = site.project(&(download("a", "iso", &url, "overwrite = true") + &other));
    project.apply();
    as_if_by_bpg(&project);
    project.assert_settled();

    web.publish("a.iso", b"longer");
    assert_eq!(project.plan().changes(), UPDATE);
    project.apply();
    web.publish("b.img.gz", &compress(b"other", "gz"));
    project.apply();
    assert_eq!([FILE, "local:iso/b.img"].map(|it| site.bytes_of(it)), [&b"longer"[..], b"other"]);

    as_if_by_bpg(&project);
    let sum = |bytes: &[u8]| hex::encode(digest(&SHA256, bytes));
    let checksum = format!("checksum_algorithm = \"sha256\"\nchecksum = \"{}\"", sum(b"wrong"));
    project.edit("overwrite = true", &checksum);
    project.try_apply().fails_with("checksum mismatch");
    project.edit(&sum(b"wrong"), &sum(b"longer"));
    project.apply();
    project.edit(&sum(b"longer"), "");
    project.apply().never_says("plan downloads");
}

#[test]
fn a_snippet_of_bpgs_follows_its_mode() {
    let (site, provider) = with_ssh();
    let source = block("source_raw", r#"data = "true"; file_name = "hook+1.sh""#);
    let hook = |mode: &str| {
        let arguments = format!(r#"content_type = "snippets"; {mode}; {source}"#);
        provider.clone() + &on_local("file", "a", &arguments)
    };
    let project = site.project(&hook(""));
    project.apply();
    for (argument, mode) in [(r#"file_mode = "0700""#, 0o700), ("", 0o600)] {
        as_if_by_bpg(&project);
        project.assert_settled();
        project.write(&hook(argument));
        project.apply();
        let stored = site.volumes().into_iter().find(|it| it.volid == "local:snippets/hook+1.sh");
        assert_eq!(stored.unwrap().mode, mode);
    }
    site.clean_up(&project);
}

#[test]
fn a_new_date_on_the_source_is_no_change_at_the_switch_but_is_one_after_it() {
    let site = Site::start();
    let source = block("source_file", r#"path = "${path.module}/a.iso""#);
    let project = site.project(&on_local("file", "a", &source));
    let write = |text: &str, seconds| {
        fs::write(project.path("a.iso"), text).unwrap();
        let file = File::options().write(true).open(project.path("a.iso")).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    };
    write("one", 0x100);
    project.apply();
    assert_eq!(project.state("proxmox_file.a")["file_tag"], "100-3");
    as_if_by_bpg(&project);
    write("longer", 0x200);
    assert_eq!(project.plan().changes(), ["proxmox_file.a: delete, create"]);
    write("one", 0x200);
    project.apply().says("0 added, 0 changed, 0 destroyed");
    write("two", 0x300);
    project.apply();
    assert_eq!(site.bytes_of(FILE), b"two");
}

#[test]
fn what_bpg_takes_for_a_file_is_taken() {
    let (site, provider) = with_ssh();
    let from =
        |name, more| block("source_file", &format!(r#"path = "${{path.module}}/{name}"; {more}"#));
    let image = format!(r#"file_mode = "0644"; {}"#, from("A.ISO", "changed = true"));
    let snippet = from("user.yml", r#"file_name = "user-data""#);
    let project = site
        .project(&(provider + &on_local("file", "a", &image) + &on_local("file", "b", &snippet)));
    project.put("A.ISO", "one");
    project.put("user.yml", "{}");
    project.apply().says("`file_mode` has no effect").says("`changed` is not needed");
    assert_eq!(site.new_volumes(), ["local:iso/A.ISO", "local:snippets/user-data"]);
}
