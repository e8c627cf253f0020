//! The Image Factory's types, against the lab's factory.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use serde_json::{Value, json};
use slipway_driver::{Clock, Project};
use slipway_lab_factory::Factory;
use slipway_provider_talos::Talos;

use crate::site::Site;

const PLAIN: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
const WITH_AGENT: &str = "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515";

fn planned_id(project: &Project) -> Value {
    project.plan().json["resource_changes"][0]["change"]["after"]["id"].take()
}

#[test]
fn a_schematic_has_its_id_in_the_plan_and_is_posted_by_the_apply() {
    let mut site = Site::new(r#"resource "talos_image_factory_schematic" "a" {}"#);
    assert_eq!(planned_id(&site), PLAIN);
    assert!(site.posts().is_empty());
    site.factory.fail_once();
    site.apply();
    assert_eq!(site.posts(), [503, 201]);

    site.put(
        "schematic.yaml",
        "\u{feff}# Für Proxmox\r\ncustomization:\r\n  systemExtensions:\r\n    \
             officialExtensions:\r\n      - siderolabs/qemu-guest-agent\r\n",
    );
    site.edit("\"a\" {}", r#""a" { schematic = file("schematic.yaml") }"#);
    assert_eq!(planned_id(&site), WITH_AGENT);
    site.apply();
    assert!(site.factory.schematic(WITH_AGENT).is_some());

    let address = "talos_image_factory_schematic.a";
    site.run(&["state", "rm", address]).ok();
    site.run(&["import", address, &"0".repeat(64)]).fails_with("Cannot import");
    site.run(&["import", address, WITH_AGENT]).ok();
    site.apply().says("0 added").says("0 destroyed");

    let other = site.clock.wait(Factory::start(site.address(1), Arc::new(|_, _, _| ()))).unwrap();
    site.project.set_env("TALOS_IMAGE_FACTORY_URL", other.url());
    site.apply();
    assert!(other.schematic(WITH_AGENT).is_some());
    site.destroy();
}

#[test]
fn the_provider_and_the_factory_agree_on_awkward_schematics() {
    let hcl = r##"
        resource "talos_image_factory_schematic" "a" {
          schematic = yamlencode({
            overlay = { name = "rpi_generic", image = "x", options = { b = [1, { c = true }], a = "x\ny" } }
            customization = {
              extraKernelArgs = ["-console", "a: b", "1.10", "on", "", "ip=::::", "it's #1", "é"]
              meta = [{ key = 12, value = "{\"a\": 1}" }]
              embeddedMachineConfiguration = "kind: A\n\n---\nkind: B\n"
              bootloader = "sd-boot"
            }
          })
        }"##;
    let site = Site::new(hcl);
    let id = planned_id(&site);
    site.apply();
    assert!(site.factory.schematic(id.as_str().unwrap()).unwrap().contains("key: 12"));
}

#[test]
fn siderolabs_state_plans_nothing_even_with_a_key_that_it_dropped() {
    let hcl = r#"resource "talos_image_factory_schematic" "a" { schematic = "customisation: {}" }"#;
    let site = Site::new(hcl);
    site.run(&["plan"]).fails_with("did you mean `customization`?");
    let attributes = json!({"id": PLAIN, "schematic": "customisation: {}"});
    let resource = json!({
        "mode": "managed", "type": "talos_image_factory_schematic", "name": "a",
        "provider": "provider[\"registry.opentofu.org/slipway/talos\"]",
        "instances": [{"schema_version": 0, "attributes": attributes}],
    });
    let state = json!({"version": 4, "serial": 1, "lineage": "a", "resources": [resource]});
    site.put("terraform.tfstate", &state.to_string());
    site.assert_settled().says("Part of the schematic has no effect");
}

#[test]
fn the_lists_are_filtered() {
    let hcl = r#"
        data "talos_image_factory_versions" "all" {}
        data "talos_image_factory_versions" "stable" { filters = { stable_versions_only = true } }
        data "talos_image_factory_extensions_versions" "all" { talos_version = "1.12.6" }
        data "talos_image_factory_extensions_versions" "some" {
          talos_version = "v1.12.6"
          filters       = { names = ["ucode", "qemo"] }
          exact_filters = { names = ["siderolabs/gvisor"] }
        }
        data "talos_image_factory_overlays_versions" "some" {
          talos_version = "v1.12.6"
          filters       = { name = "rockpi" }
        }
        output "seen" {
          value = {
            newest     = reverse(data.talos_image_factory_versions.all.talos_versions)[0]
            before     = reverse(data.talos_image_factory_versions.all.talos_versions)[1]
            stable     = reverse(data.talos_image_factory_versions.stable.talos_versions)[1]
            all        = length(data.talos_image_factory_extensions_versions.all.extensions_info)
            extensions = data.talos_image_factory_extensions_versions.some.extensions_info.*.name
            overlays   = data.talos_image_factory_overlays_versions.some.overlays_info.*.name
            ids = [
              data.talos_image_factory_versions.all.id,
              data.talos_image_factory_extensions_versions.all.id,
              data.talos_image_factory_overlays_versions.some.id,
            ]
          }
        }"#;
    let site = Site::new(hcl);
    site.apply().says(r#""qemo" matches no official extension for Talos v1.12.6"#);
    let expected = json!({
        "newest": "v1.14.0", "before": "v1.14.0-rc.1", "stable": "v1.13.9", "all": 57,
        "extensions": ["siderolabs/amd-ucode", "siderolabs/gvisor", "siderolabs/intel-ucode"],
        "overlays": ["rockpi4", "rockpi4c"],
        "ids": ["talos_versions", "extensions_info", "overlays_info"],
    });
    assert_eq!(site.output("seen"), expected);

    site.edit("\"1.12.6\"", "\"1.12\"");
    site.run(&["plan"]).fails_with("Give all three numbers");
    site.edit("\"1.12\"", "\"1.12.99\"");
    site.run(&["plan"]).fails_with("404 Not Found: version 1.12.99 is not available");
}

#[test]
fn urls_are_spelt_as_siderolabs_provider_spells_them() {
    let hcl = r#"
        provider "talos" { image_factory_url = "https://localhost:1/" }
        data "talos_image_factory_urls" "a" {
          for_each      = toset(["metal", "nocloud", "vultr", "aws", "board"])
          talos_version = "1.7.5"
          schematic_id  = "ID"
          architecture  = each.key == "aws" ? "arm64" : null
          platform      = each.key == "board" ? null : each.key
          sbc           = each.key == "board" ? "rpi_generic" : null
        }
        output "urls" {
          value = { for key, it in data.talos_image_factory_urls.a :
            key => { for name, url in it.urls : name => url if url != null } }
        }"#;
    let site = Site::new(&hcl.replace("ID", PLAIN));
    site.apply();
    let image = |file| format!("https://localhost:1/image/{PLAIN}/v1.7.5/{file}");
    let installer = |kind| format!("localhost:1/{kind}/{PLAIN}:v1.7.5");
    let pxe = |name| format!("https://pxe.localhost:1/pxe/{PLAIN}/v1.7.5/{name}-amd64");
    let expected = json!({
        "metal": {
            "installer": installer("metal-installer"),
            "installer_secureboot": installer("metal-installer-secureboot"),
            "iso": image("metal-amd64.iso"),
            "iso_secureboot": image("metal-amd64-secureboot.iso"),
            "disk_image": image("metal-amd64.raw.zst"),
            "disk_image_secureboot": image("metal-amd64-secureboot.raw.zst"),
            "pxe": pxe("metal"),
            "kernel": image("kernel-amd64"),
            "kernel_command_line": image("cmdline-metal-amd64"),
            "initramfs": image("initramfs-amd64.xz"),
            "uki": image("metal-amd64-secureboot-uki.efi"),
        },
        "nocloud": {
            "installer": installer("nocloud-installer"),
            "installer_secureboot": installer("nocloud-installer-secureboot"),
            "iso": image("nocloud-amd64.iso"),
            "iso_secureboot": image("nocloud-amd64-secureboot.iso"),
            "disk_image": image("nocloud-amd64.raw.xz"),
            "disk_image_secureboot": image("nocloud-amd64-secureboot.raw.xz"),
            "pxe": pxe("nocloud"),
        },
        "vultr": {
            "installer": installer("vultr-installer"),
            "iso": image("vultr-amd64.iso"),
            "pxe": pxe("vultr"),
        },
        "aws": {"installer": installer("aws-installer"), "disk_image": image("aws-arm64.raw.xz")},
        "board": {"installer": installer("metal-installer"), "disk_image": image("metal-arm64.raw.xz")},
    });
    assert_eq!(site.output("urls"), expected);

    site.edit("? \"rpi_generic\"", "? null");
    site.run(&["plan"]).fails_with("exactly one of `platform` and `sbc`");
}

#[test]
fn what_is_not_a_factory_is_named_without_its_password() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, elsewhere) =
        (server.local_addr().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let moved = format!("307 Moved\r\nlocation: http://{}/", elsewhere.local_addr().unwrap());
    let replies = std::thread::spawn(move || {
        [moved.as_str(), "200 OK"].map(|status| {
            let (mut stream, _) = server.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 {status}\r\ncontent-length: 6\r\n\r\n<html>").unwrap();
            head.contains(&"authorization: Basic bWU6aHVudGVyMg==".to_owned())
        })
    });
    let hcl = format!(
        "provider \"talos\" {{ image_factory_url = \"http://me:hunter2@{address}\" }}
         data \"talos_image_factory_versions\" \"a\" {{}}"
    );
    // The server is a thread.
    let project = Project::new(&Clock::real()).with::<Talos>();
    project.write(&hcl);
    let fails_with = |cause| project.run(&["plan"]).fails_with(cause).never_says("hunter2");
    fails_with("redirects to");
    fails_with("Check the factory's URL. The reply was: <html>");
    assert_eq!(replies.join().unwrap(), [true; 2]);
    fails_with("cannot be reached: Connection refused");
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());

    project.edit("data \"talos_image_factory_versions", "resource \"talos_image_factory_schematic");
    assert_eq!(planned_id(&project), Value::Null);
}
