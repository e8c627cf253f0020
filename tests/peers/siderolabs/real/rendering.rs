//! Both providers plan the same configs, to the byte. Any other text would replace a VM that takes
//! it as user data, or be sent again after the way back.

use std::collections::BTreeMap;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::Value;

use super::{patches, seeded};
use crate::support::upstream::{SIDEROLABS, Side, Switching};
use crate::support::{Cli, World};

const CONFIGS: u32 = 160;
const SECRETS: &str = r#"
    resource "talos_machine_secrets" "aescbc" { talos_version = "v1.2.9" }
    resource "talos_machine_secrets" "secretbox" { talos_version = "1.5" }"#;

fn config(index: u32, rng: &mut StdRng) -> String {
    // Up to two releases that 0.11 does not know.
    let minor = index % 16;
    let forms = ["v1.N", "1.N", "v1.N.3", "v1.N.x", "v1.N.0-beta.1"];
    let talos_version = forms.choose(rng).unwrap().replace('N', &minor.to_string());
    let pinned = format!("\"v1.34.3@sha256:{}\"", "0".repeat(64));
    let kubernetes = ["null", "\"\"", "\"1.34\"", "\"1.33.4\"", "\"v1.35.0-rc.1\"", &pinned];
    let kubernetes = kubernetes.choose(rng).unwrap();
    let secrets = if rng.random_ratio(1, 4) { "aescbc" } else { "secretbox" };
    let machine_type = ["controlplane", "worker"].choose(rng).unwrap();
    let endpoint = ["NET.10", "api.example.org", "[2001:db8::10]"].choose(rng).unwrap();
    let [early, late] = [(); 2].map(|()| patches::some(minor, rng).join(", "));
    let comment = ["", "# Written by hand.\\n"].choose(rng).unwrap();
    format!(
        r#"
        data "talos_machine_configuration" "n{index}" {{
          cluster_name       = "lab"
          cluster_endpoint   = "https://{endpoint}:6443"
          machine_type       = "{machine_type}"
          machine_secrets    = talos_machine_secrets.{secrets}.machine_secrets
          talos_version      = "{talos_version}"
          kubernetes_version = {kubernetes}
          config_patches     = [{early}]
        }}
        resource "talos_machine_configuration_apply" "n{index}" {{
          client_configuration        = talos_machine_secrets.{secrets}.client_configuration
          machine_configuration_input = "{comment}${{data.talos_machine_configuration.n{index}.machine_configuration}}"
          node                        = "NET.{}"
          config_patches              = [{late}]
        }}"#,
        index + 11
    )
}

/// The input, the patched config and its hash, by resource and name.
fn planned_texts(project: &Switching) -> BTreeMap<String, String> {
    let plan = project.plan().json;
    let mut texts = BTreeMap::new();
    for change in plan["resource_changes"].as_array().unwrap() {
        let after = change["change"]["after"].as_object().unwrap();
        for (name, value) in after.iter().filter(|it| it.0.starts_with("machine_configuration")) {
            if let Value::String(text) = value {
                texts.insert(format!("{}.{name}", change["name"].as_str().unwrap()), text.clone());
            }
        }
    }
    texts
}

#[test]
#[ignore = "needs PEER_SIDEROLABS"]
fn every_contract_and_patch_gives_the_same_text() {
    for binary in SIDEROLABS.required_binaries() {
        let (world, rng) = (World::start(), &mut seeded(0));
        let empty = world.empty_project(Cli::Tofu);
        let mut project = Switching::new(empty, SIDEROLABS, &binary, Side::Upstream, SECRETS);
        project.apply();
        let configs: String = (0..CONFIGS).map(|index| config(index, rng)).collect();
        project.write(&[SECRETS, &configs].concat());
        let theirs = planned_texts(&project);
        assert_eq!(theirs.len(), 3 * CONFIGS as usize);

        project.switch();
        project.put("provider.tf", "provider \"talos\" { siderolabs_defaults = \"0.11\" }");
        let ours = planned_texts(&project);
        let differing = theirs.iter().filter(|(name, text)| ours[*name] != **text);
        let first_lines = differing.map(|(name, text)| {
            let pair = text.lines().zip(ours[name].lines()).find(|(theirs, ours)| theirs != ours);
            format!("{name}: {pair:?}")
        });
        let first_lines: Vec<_> = first_lines.collect();
        assert!(first_lines.is_empty(), "theirs and ours differ: {first_lines:#?}");
    }
}
