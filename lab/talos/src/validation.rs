//! Whether a node takes a config. `talosctl validate` runs the loader and the static checks that a
//! node runs; the checks against the machine itself are made here.

use std::process::Stdio;

use anyhow::Result;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::config::{Config, untyped_documents};
use crate::process::GO_COMMAND;
use crate::{Node, Platform};

/// The pinned talosctl does not know these, so they are taken unchecked.
const KINDS_FROM_1_13: [&str; 8] = [
    "KubeSpanConfig",
    "EnvironmentConfig",
    "ExternalVolumeConfig",
    "VRFConfig",
    "RoutingRuleConfig",
    "BlackholeRouteConfig",
    "TCPProbeConfig",
    "ImageVerificationConfig",
];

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
    let has_newer_kinds = node.read(|state| state.boot.release.has_unified_api());
    let judged = has_newer_kinds.then(|| without_newer_kinds(text)).flatten();
    let validation = talosctl_validate(node, judged.as_deref().unwrap_or(text));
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

fn without_newer_kinds(text: &str) -> Option<String> {
    let (newer, older): (Vec<_>, Vec<_>) = untyped_documents(text)
        .ok()?
        .into_iter()
        .partition(|document| KINDS_FROM_1_13.iter().any(|kind| document["kind"] == *kind));
    if newer.is_empty() { None } else { serde_saphyr::to_string_multiple(&older).ok() }
}

async fn talosctl_validate(node: &Node, text: &str) -> Result<(bool, String)> {
    // Only metal mode insists on an install disk, and only until Talos is installed.
    let platform = match node.hardware().platform {
        Platform::Metal if node.installed_release().is_some() => Platform::NoCloud,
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
    let hardware = node.hardware();
    if let Some(selector) = &config.machine.install.disk_selector
        && hardware.platform == Platform::Metal
        && node.installed_release().is_none()
        && let Err(error) = selector.pick(&hardware.disks)
    {
        problems.push(error.to_string());
    }

    let mut images = vec![("kubelet", &config.machine.kubelet.image)];
    if config.is_control_plane() {
        images.push(("kube-apiserver", &config.cluster.api_server.image));
        images.push(("kube-controller-manager", &config.cluster.controller_manager.image));
        images.push(("kube-scheduler", &config.cluster.scheduler.image));
    }
    let release = node.read(|state| state.boot.release);
    // An image that is left out is the release's own default, which it always supports.
    for (name, image) in images.into_iter().filter(|(_, image)| image.given().is_some()) {
        if let Err(error) = release.check_kubernetes(image) {
            problems.push(format!("{name} image is not valid: {error}"));
        }
    }

    let noun = match problems.len() {
        0 => return Ok(()),
        1 => "error",
        _ => "errors",
    };
    let list = problems.join("\n\t* ");
    Err(Refusal::Unfit(format!("{} {noun} occurred:\n\t* {list}", problems.len())))
}
