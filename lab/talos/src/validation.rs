//! Whether a node takes a config. `talosctl validate` runs the loader and the static checks that a
//! node runs; the checks against the machine itself are made here.

use std::process::Stdio;

use anyhow::Result;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::config::{Config, conflict, history, joined, untyped_documents};
use crate::process::GO_COMMAND;
use crate::state::PROMOTABLE;
use crate::{Node, Platform, Release};

pub(crate) enum Refusal {
    Unparsable(String),
    Invalid(String),
    /// Valid, but not for this machine.
    Unfit(String),
    /// No fault of the config's.
    Lab(anyhow::Error),
}

/// Returns the config and its warnings.
pub(crate) async fn accept(node: &Node, data: &[u8]) -> Result<(Config, Vec<String>), Refusal> {
    let text = str::from_utf8(data).map_err(|error| Refusal::Unparsable(error.to_string()))?;
    let release = node.read(|state| state.boot.release);
    // What is not even YAML is left for talosctl to word.
    let documents = untyped_documents(text).unwrap_or_default();
    history::check_known(&documents, release).map_err(|it| Refusal::Unparsable(it.to_string()))?;
    if let Some(conflict) = conflict(&documents) {
        return Err(Refusal::Invalid(listed(&[conflict])));
    }
    if documents.iter().any(lacks_install_disk) {
        return Err(Refusal::Invalid(listed(&[
            "provisioning.volumeSelector.match is required".into()
        ])));
    }
    let judged = as_talosctl_knows(&documents, release);
    let validation = talosctl_validate(node, judged.as_deref().unwrap_or(text), &documents);
    let (valid, report) = slipway_lab_clock::hold(validation).await.map_err(Refusal::Lab)?;

    let (warnings, errors): (Vec<&str>, Vec<&str>) =
        report.lines().partition(|line| line.starts_with("WARNING: "));
    if !valid {
        let is_list = errors.first().is_some_and(|line| line.ends_with(" occurred:"));
        let refusal = if is_list { Refusal::Invalid } else { Refusal::Unparsable };
        return Err(refusal(errors.join("\n").trim_end().to_owned()));
    }
    let config = Config::parse(text).map_err(Refusal::Lab)?;
    check_fit(node, &config)?;
    let warnings = warnings.iter().map(|line| line.trim_start_matches("WARNING: ").to_owned());
    Ok((config, warnings.collect()))
}

fn lacks_install_disk(document: &Value) -> bool {
    document["kind"] == "UnattendedInstallConfig"
        && document["provisioning"]["diskSelector"]["match"].is_null()
}

/// The text without what the pinned talosctl would not know, if there is any such thing.
fn as_talosctl_knows(documents: &[Value], release: Release) -> Option<String> {
    let mut known = history::as_known_to(Release::default(), joined(documents));
    known.retain(|document| {
        let is_promotable = PROMOTABLE.iter().any(|(label, _)| document["name"] == *label);
        !(release.is_from(14) && document["kind"] == "VolumeConfig" && is_promotable)
    });
    if known == documents { None } else { serde_saphyr::to_string_multiple(&known).ok() }
}

async fn talosctl_validate(node: &Node, text: &str, documents: &[Value]) -> Result<(bool, String)> {
    // Only metal mode insists on `machine.install`, and only if nothing else has installed or will.
    let needs_none = node.installed_release().is_some()
        || documents.iter().any(|document| document["kind"] == "UnattendedInstallConfig");
    let platform = match node.hardware().platform {
        Platform::Metal if needs_none => Platform::NoCloud,
        platform => platform,
    };
    let question = (platform.mode(), text.to_owned());
    if let Some(verdict) = node.site.inventory().verdicts.get(&question) {
        return Ok(verdict.clone());
    }
    let mut talosctl = Command::new(&node.site.tools.talosctl)
        .args(["validate", "--config", "/dev/stdin", "--mode", platform.mode()])
        .env_clear()
        .envs(GO_COMMAND)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = talosctl.stdin.take() {
        input.write_all(text.as_bytes()).await?;
    }
    let output = talosctl.wait_with_output().await?;
    let verdict = (output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned());
    // A signal says nothing of the config.
    if output.status.code().is_some() {
        node.site.inventory().verdicts.insert(question, verdict.clone());
    }
    Ok(verdict)
}

fn check_fit(node: &Node, config: &Config) -> Result<(), Refusal> {
    if !config.is_complete() {
        return Ok(());
    }
    let mut problems = Vec::new();
    let (hardware, release) = (node.hardware(), node.read(|state| state.boot.release));
    if let Some(selector) = &config.machine.install.disk_selector
        && release.is_from(9)
        && hardware.platform == Platform::Metal
        && node.installed_release().is_none()
        && let Err(error) = selector.pick(&hardware.disks)
    {
        problems.push(error.to_string());
    }

    // Up to 1.10, only the installer checks these.
    for (name, image) in
        config.given_kubernetes_images().into_iter().filter(|_| release.is_from(11))
    {
        if let Err(error) = release.check_kubernetes(image) {
            problems.push(format!("{name} image is not valid: {error}"));
        }
    }
    problems
        .extend(PROMOTABLE.iter().filter_map(|(label, _)| changed_backing(node, config, label)));
    if problems.is_empty() { Ok(()) } else { Err(Refusal::Unfit(listed(&problems))) }
}

fn changed_backing(node: &Node, config: &Config, label: &str) -> Option<String> {
    let current =
        node.read(|it| it.boot.var_mounted.then(|| it.disk.own_partitions.contains(label)))?;
    let requested = config.wants_partition(label).filter(|it| *it != current)?;
    let [current, requested] =
        [current, requested].map(|is_own| if is_own { "partition" } else { "directory" });
    Some(format!(
        "the backing of the {label:?} system volume cannot be changed after creation \
         (current: {current}, requested: {requested})"
    ))
}

fn listed(problems: &[String]) -> String {
    let noun = if problems.len() == 1 { "error" } else { "errors" };
    format!("{} {noun} occurred:\n\t* {}", problems.len(), problems.join("\n\t* "))
}
