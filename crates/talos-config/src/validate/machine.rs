//! The machine's role, installation, name, files and labels.

use super::review::Review;
use crate::{
    config::{HOSTNAME, Setting},
    error::Path,
    marks::{NODE_LABELS, NODE_TAINTS},
    network::is_dns_name,
    value::Value,
};

/// Kubelet settings that Talos owns.
const PROTECTED: [&str; 13] = [
    "apiVersion",
    "authentication",
    "authorization",
    "cgroupRoot",
    "kind",
    "kubeletCgroups",
    "port",
    "protectKernelDefaults",
    "resolvConf",
    "rotateCertificates",
    "seccompDefault",
    "staticPodPath",
    "systemCgroups",
];

pub(super) fn check(review: &mut Review<'_>) {
    let config = review.config;
    if config.machine_type().is_none() {
        review.error("machine.type", "expected controlplane or worker");
    }
    if *config.main().key("persist") == Value::Bool(false) {
        review.error("persist", "must be true");
    }
    if config.main().at("machine.features.kubernetesTalosAPIAccess.enabled").is_true()
        && !review.is_control_plane
    {
        review.error(
            "machine.features.kubernetesTalosAPIAccess",
            "can be enabled only on a control plane",
        );
    }
    let (path, kubelet) =
        config.setting(Setting("machine.kubelet.extraConfig", "KubeletConfig", "config"));
    for (key, _) in kubelet.entries().filter(|(key, _)| PROTECTED.contains(key)) {
        review.error(format!("{path}.{key}"), "is set by Talos and cannot be overridden");
    }
    install(review);
    hostname(review);
    files(review);
    labels(review);
}

fn install(review: &mut Review<'_>) {
    let install = review.config.main().at("machine.install");
    let unattended = review.config.document("UnattendedInstallConfig");
    if !unattended.is_null() {
        if unattended.at("provisioning.diskSelector.match").is_null() {
            review.error(
                "UnattendedInstallConfig.provisioning.diskSelector.match",
                "is missing; set an install disk",
            );
        }
    } else if install.key("disk").is_null() && install.key("diskSelector").is_null() {
        review.warn(
            "machine.install.disk",
            "no install disk is set, so the machine must boot from an installed image",
        );
    }
    if install.key("grubUseUKICmdline").is_true() && !install.key("extraKernelArgs").is_null() {
        review.error(
            "machine.install.extraKernelArgs",
            "cannot be used while machine.install.grubUseUKICmdline is true; set that to false, or put the arguments in the image's schematic",
        );
    }
}

fn hostname(review: &mut Review<'_>) {
    let (path, name) = review.config.setting(HOSTNAME);
    review.expect(
        &path,
        name,
        "a host name: labels of up to 63 letters, digits and hyphens",
        is_dns_name,
    );
    let document = review.config.document("HostnameConfig");
    match (document.key("auto").text().unwrap_or("off"), document.key("hostname").text()) {
        _ if document.is_null() => {}
        ("off", Some(_)) | ("stable", None) => {}
        ("off", None) => review.error("HostnameConfig", "needs a `hostname`, or `auto: stable`"),
        (_, Some(_)) => review
            .error("HostnameConfig.auto", "conflicts with `hostname`; add `auto: off` beside it"),
        (_, None) => review.error("HostnameConfig.auto", "expected stable or off"),
    }
}

fn files(review: &mut Review<'_>) {
    for (index, file) in review.config.main().at("machine.files").items().iter().enumerate() {
        if !matches!(file.key("op").text(), Some("create" | "append" | "overwrite")) {
            review.error(
                format!("machine.files[{index}].op"),
                "expected create, append or overwrite",
            );
        }
        if !file.key("path").text().is_some_and(|path| path.starts_with('/')) {
            review.error(format!("machine.files[{index}].path"), "expected an absolute path");
        }
        if matches!(file.key("permissions"), Value::Bare(mode) if mode.len() > "0o777".len()) {
            let message = "is above 0o777; a mode without a leading 0o, such as 644, is read as a decimal number";
            review.warn(format!("machine.files[{index}].permissions"), message);
        }
    }
}

fn labels(review: &mut Review<'_>) {
    let is_taint = |text: &str| {
        let (value, effect) = text.rsplit_once(':').unwrap_or(("", text));
        is_label_value(value) && matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute")
    };
    type Rule = fn(&str) -> bool;
    let sections: [(Setting, &str, Rule); 3] = [
        (NODE_LABELS, "up to 63 letters, digits, `-`, `_` and `.`", is_label_value),
        (Setting("machine.nodeAnnotations", "KubeNodeConfig", "annotations"), "text", |_| true),
        (NODE_TAINTS, "an effect such as NoSchedule, or value:effect", is_taint),
    ];
    for (setting, expected, is_valid) in sections {
        let (section, map) = review.config.setting(setting);
        for (key, value) in map.entries() {
            let path = Path::Key(&Path::Root(&section), key).to_string();
            let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
            if name.is_empty() || !is_label_value(name) || !is_dns_name(prefix) {
                review.error(
                    &path,
                    "the key must be a Kubernetes name, with an optional DNS prefix and `/`",
                );
            }
            review.expect(&path, value, expected, is_valid);
        }
    }
}

fn is_label_value(text: &str) -> bool {
    let is_mark = |c: char| "-_.".contains(c);
    text.len() <= 63
        && text.trim_matches(is_mark) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || is_mark(c))
}
