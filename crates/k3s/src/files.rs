//! registries.yaml, manifests and the environment: what is checked before it goes to a host.

use std::collections::BTreeMap;

use serde_json::Value;
use slipway_api::{Error, Result};

use crate::address::is_dns_name;
use crate::yaml;

/// The files that k3s writes into the manifests folder at every start.
const BUNDLED: [&str; 7] =
    ["ccm", "coredns", "local-storage", "metrics-server", "rolebindings", "runtimes", "traefik"];

/// k3s skips a key that it does not know, and then pulls from the origin without a word.
pub fn check_registries(text: &str) -> Result<()> {
    yaml::check_size(text)?;
    let file: Value = yaml::read(text)?;
    let section = |parent: &Value, key: &str, path: &str, known: &[&str]| {
        only_keys(&parent[key], &format!("{path}.{key}"), known)
    };
    only_keys(&file, "the file", &["mirrors", "configs", "auths"])?;
    for (host, mirror) in entries(&file["mirrors"], "mirrors")? {
        section(&file["mirrors"], host, "mirrors", &["endpoint", "rewrite"])?;
        let is_list =
            mirror["endpoint"].as_array().is_some_and(|it| it.iter().all(Value::is_string));
        if !is_list && !mirror["endpoint"].is_null() {
            return Err(Error::invalid(format!("mirrors.{host}.endpoint must be a list of URLs")));
        }
    }
    for (host, config) in entries(&file["configs"], "configs")? {
        let path = format!("configs.{host}");
        only_keys(config, &path, &["auth", "tls"])?;
        section(config, "auth", &path, &["username", "password", "auth", "identity_token"])?;
        section(
            config,
            "tls",
            &path,
            &["ca_file", "cert_file", "key_file", "insecure_skip_verify"],
        )?;
    }
    Ok(())
}

fn entries<'a>(map: &'a Value, path: &str) -> Result<Vec<(&'a String, &'a Value)>> {
    match map {
        Value::Null => Ok(Vec::new()),
        Value::Object(map) => Ok(map.iter().collect()),
        _ => Err(Error::invalid(format!("{path} must be a map"))),
    }
}

fn only_keys(map: &Value, path: &str, known: &[&str]) -> Result<()> {
    match entries(map, path)?.into_iter().find(|(key, _)| !known.contains(&key.as_str())) {
        Some((key, _)) => {
            Err(Error::invalid(format!("{path} takes {}, but not {key:?}", known.join(", "))))
        }
        None => Ok(()),
    }
}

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
                "{name:?} cannot name a manifest: use small letters, digits and hyphens"
            )));
        }
        if BUNDLED.contains(&addon) {
            return Err(Error::invalid(format!(
                "k3s has a manifest {addon:?} of its own; choose another name"
            )));
        }
        if let Some(other) = addons.insert(addon, name) {
            return Err(Error::invalid(format!(
                "k3s takes {other:?} and {name:?} for one manifest"
            )));
        }
        let objects =
            yaml::read_all(text).map_err(|cause| Error::invalid(format!("{name}: {cause}")))?;
        let is_object = |it: &Value| it["apiVersion"].is_string() && it["kind"].is_string();
        if let Some(index) = objects.iter().position(|it| !it.is_null() && !is_object(it)) {
            return Err(Error::invalid(format!(
                "{name}: document {} lacks apiVersion or kind",
                index + 1
            )));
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
                "{name} would bypass the checks; set its key in `config`"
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
