//! Inline cloud-init data, as libarchive reads it from the ISO in the VM's drive.

use std::process::Command;

use serde_json::{Value, json};
use slipway_lab_proxmox::{Effect, Fault};

use crate::judges::judge;
use crate::site::Site;
use crate::{block, clone, vm};

fn file_in_drive(site: &Site, id: u32, name: &str) -> String {
    let iso = tempfile::NamedTempFile::new().unwrap();
    let drive = site.config(id)["ide2"].clone();
    std::fs::write(&iso, site.bytes_of(drive.split(',').next().unwrap())).unwrap();
    let read =
        Command::new(judge("bsdtar")).arg("-xOf").arg(iso.path()).arg(name).output().unwrap();
    assert!(read.status.success(), "{}", String::from_utf8_lossy(&read.stderr));
    String::from_utf8(read.stdout).unwrap()
}

#[test]
fn user_data_needs_only_a_token_and_is_edited_moved_and_dropped_in_place() {
    let site = Site::start();
    let initialization = r##"initialization {
          user_data = "#cloud-config\r\npassword: höchst geheim\n"
          dns { servers = ["127.78.0.2"] }
          ip_config {
            ipv4 {
              address = "127.78.0.5/24"
              gateway = "127.78.0.1"
            }
          }
        }"##;
    let mut project = site.project(&clone("a", &format!("migrate = true\n{initialization}")));
    project.set_env("TF_LOG_PROVIDER", "trace");
    project.apply().never_says("geheim");
    let file = |name| file_in_drive(&site, 100, name);
    assert_eq!(file("user-data"), "#cloud-config\r\npassword: höchst geheim\n");
    let network: Value = serde_json::from_str(&file("network-config")).unwrap();
    let subnet = json!({
        "type": "static", "address": "127.78.0.5", "netmask": "255.255.255.0", "gateway": "127.78.0.1"
    });
    assert_eq!(network["config"][0]["subnets"], json!([subnet]));
    let mac = network["config"][0]["mac_address"].as_str().unwrap().to_uppercase();
    site.assert_config(100, &format!("net0: virtio={mac}\nboot: order=scsi0"));
    assert_eq!(network["config"][1]["address"], json!(["127.78.0.2"]));
    let meta = file("meta-data");
    assert!(meta.contains(r#""local-hostname":"a""#), "{meta}");

    project.edit("geheim", "neu");
    project.apply().says("0 added, 1 changed, 0 destroyed");
    assert!(file("user-data").contains("neu"));
    assert_eq!((file("meta-data"), site.new_isos()), (meta, 1));

    project.edit("pve01", "pve02");
    project.apply();
    assert!(file("user-data").contains("neu"));
    let moved = site.vm(100).unwrap();
    assert_eq!(
        (&*moved.node, moved.starts, moved.pending.len(), site.new_isos()),
        ("pve02", 1, 0, 1)
    );

    project.write(&clone("a", "migrate = true").replace("pve01", "pve02"));
    project.apply().says("0 added, 1 changed, 0 destroyed");
    site.assert_config(100, "ide2:\nipconfig0:\nboot: order=scsi0");
    assert_eq!(site.new_isos(), 0);
    site.clean_up(&project);
}

#[test]
fn a_vm_goes_between_generated_data_snippets_and_inline_data_in_place() {
    let site = Site::start();
    for name in ["one", "two"] {
        site.add_file("pve01", &format!("local:snippets/{name}.yaml"), b"{}").unwrap();
    }
    let with = |arguments| vm("a", &block("initialization", arguments));
    let project = site.project(&with(""));
    project.apply();
    let becomes = |arguments, lines| {
        project.write(&with(arguments));
        project.apply().says("0 added, 1 changed, 0 destroyed");
        site.assert_config(100, lines);
    };
    let drive = "ide2: local-lvm:vm-100-cloudinit";
    becomes(r#"user_data_file_id = "local:snippets/one.yaml""#, drive);
    becomes(
        r#"user_data_file_id = "local:snippets/two.yaml""#,
        "cicustom: user=local:snippets/two.yaml",
    );
    becomes(r#"network_data = "n"; meta_data = "m"; iso_datastore_id = "shared""#, "cicustom:");
    assert!(site.config(100)["ide2"].starts_with("shared:iso/"));
    let files = ["network-config", "meta-data"].map(|name| file_in_drive(&site, 100, name));
    assert_eq!(files, ["n", "m"]);
    becomes("", drive);
    assert_eq!(site.new_isos(), 0);
}

#[test]
fn an_iso_that_was_ejected_by_hand_is_put_back() {
    let site = Site::start();
    let project = site.project(&vm("a", r#"initialization { user_data = "x" }"#));
    project.apply();
    site.set_by_hand(100, &[("ide2", "none,media=cdrom")]);
    project.apply().says("1 changed");
    assert_eq!(file_in_drive(&site, 100, "user-data"), "x");
    site.clean_up(&project);
}

#[test]
fn a_destroy_that_fails_halfway_can_be_finished_or_taken_back() {
    let site = Site::start();
    let project = site.project(&vm("a", "initialization { user_data = \"x\" }"));
    let fail_destroy_at = |path| {
        site.inject(Fault::on("DELETE", path, Effect::Status(500, "out of order".into())));
        project.run(&["destroy", "-auto-approve"]).fails_with("out of order");
    };
    project.apply();
    fail_destroy_at("/nodes/*/qemu/*");
    project.apply();
    assert_eq!((file_in_drive(&site, 100, "user-data"), site.new_isos()), ("x".into(), 1));

    fail_destroy_at("/nodes/*/storage/**");
    site.clean_up(&project);
}

fn delete_by_hand(site: &Site) {
    site.set_by_hand(100, &[("delete", "protection")]);
    site.by_hand("POST", "/nodes/pve01/qemu/100/status/stop", &[]);
    site.by_hand("DELETE", "/nodes/pve01/qemu/100", &[]);
}

#[test]
fn the_iso_of_a_vm_that_was_deleted_by_hand_goes_with_the_next_apply_or_destroy() {
    let site = Site::start();
    let hcl = vm("a", "protection = true\ninitialization { user_data = \"x\" }");
    let project = site.project(&hcl);
    project.apply();
    let first = site.new_volumes();
    delete_by_hand(&site);
    project.run(&["apply", "-auto-approve", "-refresh-only"]).ok();
    project.plan().ran.says("VM 100 (a) no longer exists");
    assert_eq!(site.new_volumes(), first);
    project.apply();
    assert_eq!((file_in_drive(&site, 100, "user-data"), site.new_isos()), ("x".into(), 1));

    delete_by_hand(&site);
    site.clean_up(&project);
}

#[test]
fn deleting_such_an_iso_harms_no_vm_that_has_the_id_by_then() {
    let site = Site::start();
    let project = site.project(&vm("a", "initialization { user_data = \"x\" }"));
    project.apply();
    delete_by_hand(&site);
    site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "100")]);
    project.destroy();
    assert_eq!((site.vm_ids(), site.new_isos()), (vec![100, 9000], 0));
    delete_by_hand(&site);

    // It is restored from a backup between the plan and the apply.
    project.apply();
    let config = site.config(100);
    delete_by_hand(&site);
    project.run(&["plan", "-destroy", "-out=saved.plan"]).ok();
    let restored = [("vmid", "100"), ("smbios1", &config["smbios1"]), ("ide2", &config["ide2"])];
    site.by_hand("POST", "/nodes/pve01/qemu", &restored);
    project.run(&["apply", "saved.plan"]).ok();
    assert_eq!(file_in_drive(&site, 100, "user-data"), "x");
}

#[test]
fn such_an_iso_is_named_if_its_storage_is_out_of_reach() {
    let site = Site::start();
    let body = block("initialization", r#"user_data = "x"; iso_datastore_id = "shared""#);
    let project = site.project(&vm("a", &body));
    project.apply();
    let iso = site.new_volumes().remove(0);
    delete_by_hand(&site);
    site.set_storage_online("shared", false);
    project.destroy().says(&format!("{iso} may be left over"));
}
