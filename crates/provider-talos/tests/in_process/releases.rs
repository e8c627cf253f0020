//! Coming from another release of siderolabs' provider, or from an old release of Talos.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::siderolabs::{NODES, install};
use crate::site::{SECRETS, Site};

const CONFIG: &str = r#"
    resource "talos_machine_secrets" "this" { talos_version = "v1.5.5" }
    data "talos_machine_configuration" "this" {
      cluster_name     = "lab"
      cluster_endpoint = "https://NET.10:6443"
      machine_type     = "controlplane"
      machine_secrets  = talos_machine_secrets.this.machine_secrets
      # more
    }
    output "config" { value = nonsensitive(data.talos_machine_configuration.this.machine_configuration) }"#;

fn come_from(site: &Site, release: &str) {
    site.put("provider.tf", &format!("provider \"talos\" {{ siderolabs_defaults = {release} }}"));
}

fn config(site: &Site) -> String {
    site.output("config").as_str().unwrap().into()
}

#[test]
fn each_release_has_its_defaults_and_those_of_0_11_stay_the_default() {
    let site = Site::new(CONFIG);
    for (release, talos, kubernetes) in [
        ("0.5", "v1.7.0", "v1.30.0"),
        ("0.6.0", "v1.8.0", "v1.31.1"),
        ("0.6", "v1.8.1", "v1.31.1"),
        ("0.7", "v1.9.2", "v1.32.0"),
        ("0.8", "v1.10.0", "v1.33.0"),
        ("0.9", "v1.11.0", "v1.34.0"),
        ("0.10", "v1.12.0", "v1.35.0"),
        ("0.11", "v1.13.0", "v1.36.0"),
    ] {
        come_from(&site, &format!("{release:?}"));
        site.apply().never_says("siderolabs_defaults");
        for image in [format!("installer:{talos}\n"), format!("kubelet:{kubernetes}\n")] {
            assert!(config(&site).contains(&image), "{release} lacks {image}");
        }
    }
    come_from(&site, "null");
    site.assert_settled().says("set `siderolabs_defaults`");
    come_from(&site, "\"0.4\"");
    site.run(&["plan"]).fails_with("\"0.5\" to \"0.11\"");
}

#[test]
fn a_switch_that_would_upgrade_kubernetes_by_default_names_the_release() {
    let versions = ["talos_version      = \"v1.11\"", "kubernetes_version = \"v1.33.4\""];
    let site = Site::with_machines(&NODES.replace(versions[0], "").replace(versions[1], ""), &[11]);
    site.run(&["plan"]).ok().says("set `siderolabs_defaults`");
    come_from(&site, "\"0.8\"");
    install(&site);
    site.forget_private_state();
    come_from(&site, "null");
    site.run(&["plan"]).fails().says("set `siderolabs_defaults = \"0.8\"`");
    come_from(&site, "\"0.8\"");
    site.assert_settled();
}

#[test]
fn the_state_of_an_old_release_plans_no_change() {
    let site = Site::with_machines(NODES, &[11]);
    install(&site);
    site.put(
        "kubeconfig.tf",
        r#"resource "talos_cluster_kubeconfig" "this" {
          client_configuration = talos_machine_secrets.this.client_configuration
          node                 = "NET.11"
        }"#,
    );
    site.apply();
    site.forget_private_state();
    // 0.5 wrote comments, and 0.6.0 had no renewal.
    site.edit_state(|kind, attributes| {
        let attributes = attributes.as_object_mut().unwrap();
        for name in ["machine_configuration_hash", "resolved_apply_mode"] {
            attributes.remove(name);
        }
        attributes.remove("certificate_renewal_duration");
        for name in ["machine_configuration", "machine_configuration_input"] {
            if kind == "talos_machine_configuration_apply" {
                let text = attributes[name].as_str().unwrap();
                attributes[name] =
                    text.replace("\ndebug: false", "\ndebug: false # Verbose.").into();
            }
        }
    });
    assert!(site.read("terraform.tfstate").contains("# Verbose."));
    site.assert_settled().never_says("Warning");
}

#[test]
fn a_release_renders_no_newer_contract_than_it_knew() {
    let site = Site::new(&CONFIG.replace("# more", "talos_version = \"v1.13\""));
    site.apply();
    let known = config(&site);
    site.edit("v1.13", "v1.14.0");
    site.apply().says("set `siderolabs_defaults = \"0.11\"`");
    assert!(config(&site).contains("kind: KubeletConfig"));

    come_from(&site, "\"0.11\"");
    site.apply().says("generates a config for Talos v1.13 instead");
    assert_eq!(config(&site), known);
    site.edit("v1.14.0", "v1.15");
    site.assert_settled();
    come_from(&site, "null");
    site.run(&["plan"]).fails_with("This provider does not support it either");
}

#[test]
fn a_config_that_was_rendered_without_a_cap_is_not_lowered_unasked() {
    let site = Site::with_machines(NODES, &[11]);
    install(&site);
    let mut state = site.state_file();
    for resource in state["resources"].as_array_mut().unwrap() {
        let instance = &mut resource["instances"][0];
        let Some(private) = instance["private"].as_str() else { continue };
        let private = String::from_utf8(STANDARD.decode(private).unwrap()).unwrap();
        instance["private"] = STANDARD.encode(private.replace("inherited", "unknown")).into();
    }
    site.put("terraform.tfstate", &state.to_string());
    site.assert_settled();
    come_from(&site, "\"0.5\"");
    site.run(&["plan"]).fails_with("would get a config for an older Talos version");
}

#[test]
fn a_switch_from_a_release_with_unknown_defaults_upgrades_no_kubernetes() {
    let site = Site::with_machines(NODES, &[11]);
    install(&site);
    site.forget_private_state();
    site.edit("kubernetes_version = \"v1.33.4\"", "");
    site.run(&["plan"]).fails().says("Set `kubernetes_version` to what the node runs");
}

#[test]
fn a_cluster_from_talos_1_2_has_its_kind_of_key() {
    let hcl = CONFIG.replace("v1.5.5", "v1.2").replace("# more", "talos_version = \"v1.2.x\"");
    let site = Site::new(&hcl);
    site.apply();
    assert!(config(&site).contains("aescbcEncryptionSecret: "));
    assert!(!config(&site).contains("secretbox"));

    // Release 0.1 stored the keys as talosctl's file.
    let made = site.state(SECRETS);
    let mut state = site.state_file();
    let resources = state["resources"].as_array_mut().unwrap();
    let secrets = resources.iter_mut().find(|it| it["mode"] == "managed").unwrap();
    let attributes = json!({"id": "1", "machine_secrets": made["secrets_yaml"]});
    secrets["instances"] = json!([{"schema_version": 0, "attributes": attributes}]);
    site.put("terraform.tfstate", &state.to_string());
    site.apply().says("0 added, 0 changed");
    assert_eq!(site.state(SECRETS)["machine_secrets"], made["machine_secrets"]);
}

#[test]
fn a_bad_patch_or_endpoint_fails_the_plan_before_the_secrets_exist() {
    let patches = "config_patches = [\"@later.yaml\", null, \"machine: {sysctl: {a: b}}\"]";
    let site = Site::new(&CONFIG.replace("# more", patches));
    site.run(&["plan"]).fails_with("Invalid patch config_patches[2]");
    site.edit("sysctl:", "sysctls:");
    site.run(&["plan"]).ok();
    site.edit("https://", "");
    site.run(&["plan"]).fails_with("expected an https URL");
}

#[test]
fn any_tag_of_kubernetes_is_rendered() {
    let pinned = format!("v1.34.3@sha256:{}", "0".repeat(64));
    for (version, image) in [(&*pinned, Some(&*pinned)), ("1.34", Some("v1.34")), ("", None)] {
        let site =
            Site::new(&CONFIG.replace("# more", &format!("kubernetes_version = {version:?}")));
        site.apply();
        let config = config(&site);
        assert_eq!(config.lines().find_map(|it| Some(it.split_once("/kubelet:")?.1)), image);
    }
}

#[test]
fn nulls_in_lists_and_a_short_version_in_urls_are_taken() {
    let site = Site::new(
        r#"resource "talos_machine_secrets" "this" { talos_version = "v1.6" }
        data "talos_client_configuration" "this" {
          cluster_name         = "lab"
          client_configuration = talos_machine_secrets.this.client_configuration
          endpoints            = ["NET.11", null]
        }
        data "talos_image_factory_extensions_versions" "this" {
          talos_version = "v1.12.6"
          exact_filters = { names = ["siderolabs/zfs", null] }
        }
        resource "talos_image_factory_schematic" "this" {}
        data "talos_image_factory_urls" "this" {
          talos_version = "v1.12"
          schematic_id  = talos_image_factory_schematic.this.id
          platform      = "metal"
        }
        output "extensions" { value = data.talos_image_factory_extensions_versions.this.extensions_info[*].name }
        output "iso" { value = data.talos_image_factory_urls.this.urls.iso }"#,
    );
    site.apply().says("No image exists at these URLs");
    assert_eq!(site.output("extensions"), json!(["siderolabs/zfs"]));
    assert!(site.output("iso").as_str().unwrap().ends_with("/v1.12/metal-amd64.iso"));
}
