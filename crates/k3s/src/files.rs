//! Manifests and the environment: what is checked before it goes to a host.

use std::collections::BTreeMap;

use slipway_api::{Error, Result};

use crate::address::is_dns_name;
use crate::yaml::{self, Node};

/// The files that k3s writes into the manifests folder at every start.
const BUNDLED: [&str; 7] =
    ["ccm", "coredns", "local-storage", "metrics-server", "rolebindings", "runtimes", "traefik"];

/// The file that a manifest is kept in.
pub fn manifest_file(name: &str) -> String {
    let has_extension = [".yaml", ".yml", ".json"].iter().any(|it| name.ends_with(it));
    if has_extension { name.to_owned() } else { format!("{name}.yaml") }
}

pub fn check_manifests(manifests: &BTreeMap<String, String>) -> Result<()> {
    let mut addons = BTreeMap::new();
    for (name, text) in manifests {
        // k3s names the Addon after what precedes the first dot.
        let addon = name.split('.').next().unwrap_or_default();
        if !is_dns_name(name) || name.len() > 200 {
            return Err(Error::invalid(format!(
                "{name:?} cannot name a manifest: use lowercase letters, digits and hyphens"
            )));
        }
        if BUNDLED.contains(&addon) {
            return Err(Error::invalid(format!(
                "k3s ships its own manifest named {addon:?}; choose another name"
            )));
        }
        if let Some(other) = addons.insert(addon, name) {
            return Err(Error::invalid(format!(
                "k3s would treat {other:?} and {name:?} as the same manifest, because it ignores \
                 everything after the first dot; rename one"
            )));
        }
        check_objects(text).map_err(|cause| Error::invalid(format!("{name}: {cause}")))?;
    }
    Ok(())
}

fn check_objects(manifest: &str) -> Result<()> {
    for document in yaml::read_manifest(manifest)? {
        if ["apiVersion", "kind"].iter().any(|key| document.get(key).and_then(Node::text).is_none())
        {
            return Err(document.place.error("this document lacks apiVersion or kind"));
        }
    }
    Ok(())
}

pub fn check_environment(variables: &BTreeMap<String, String>) -> Result<()> {
    for (name, value) in variables {
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            return Err(Error::invalid(format!(
                "{name:?} is not the name of an environment variable"
            )));
        }
        if name.starts_with("K3S_") {
            return Err(Error::invalid(format!(
                "{name} would bypass the checks of k3s settings; set the equivalent key in \
                 `config` instead"
            )));
        }
        if value.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "{name} has a line break or another control character"
            )));
        }
    }
    Ok(())
}

/// In the quoting that systemd and a POSIX shell share.
pub(crate) fn environment_file(variables: &BTreeMap<String, String>) -> String {
    let line = |(name, value): (&String, &String)| {
        let escape = |text: String, c| text.replace(c, &format!("\\{c}"));
        format!("{name}=\"{}\"\n", ['\\', '"', '$', '`'].into_iter().fold(value.clone(), escape))
    };
    variables.iter().map(line).collect()
}

/// Without a byte-order mark, which k3s would take for a part of the first key of a manifest.
pub fn plain(text: &str) -> String {
    slipway_input::text(text).replace("\r\n", "\n")
}
