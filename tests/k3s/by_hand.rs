//! Installs the stand-in by hand, with none of the provider's code.

use slipway_lab::hosts::{Host, VERSIONS};

use crate::support::World;
use crate::support::hosts::Shell;

pub const DATA: &str = "/var/lib/rancher/k3s";

const UNIT: &str = "[Service]\nType=notify\nKillMode=process\nTimeoutStartSec=0\n\
                    EnvironmentFile=-/etc/k3s.env\nExecStart=/usr/local/bin/k3s";

pub fn download(world: &World, host: &Host, version: &str) {
    let url = world.hosts().release_url();
    let script = format!(
        "cd /usr/local/bin; curl -fsS -o new {url}/{version}/k3s$(uname -m | sed 's/x86_64//; s/aarch64/-arm64/')
         chmod +x new; mv new k3s; ln -sf k3s kubectl"
    );
    host.sh(&script).ok();
}

/// Its unit does not restart, so a failed start stays failed.
pub fn install(world: &World, host: &Host, role: &str) {
    host.wait_for_cloud_init();
    download(world, host, VERSIONS[0]);
    put(host, "/etc/systemd/system/k3s.service", &format!("{UNIT} {role}"));
    host.sh("systemctl daemon-reload").ok();
}

/// Hosts named `n11`, `n12`... from `NET.11` on, each with k3s installed in its role.
pub fn hosts<const N: usize>(world: &World, roles: [&str; N]) -> [Host; N] {
    let boot = |index: usize| world.boot(11 + index as u8, &format!("n{}", 11 + index), "");
    let hosts = std::array::from_fn(boot);
    hosts.iter().zip(roles).for_each(|(host, role)| install(world, host, role));
    hosts
}

pub fn put(host: &Host, path: &str, text: &str) {
    host.sh(&format!("install -D /dev/stdin {path} <<'END'\n{text}\nEND")).ok();
}

pub fn start(host: &Host, config: &str) {
    put(host, "/etc/rancher/k3s/config.yaml", config);
    let script = "systemctl stop k3s; systemctl reset-failed; journalctl --rotate --vacuum-time=1us
                  systemctl start --no-block k3s";
    host.sh(script).ok();
}

/// Waits for a line in the journal of the latest start.
#[track_caller]
pub fn logs(host: &Host, pattern: &str) {
    host.until(&format!("journalctl -u k3s -o cat | grep -q -- '{pattern}'"));
}

#[track_caller]
pub fn dies(host: &Host, config: &str, pattern: &str) {
    start(host, config);
    logs(host, &format!(r"\(level=fatal\| exited: \).*{pattern}"));
    host.until("systemctl is-failed k3s");
}

/// Waits until `kubectl get` prints `wanted` for a JSONPath template.
#[track_caller]
pub fn shows(server: &Host, object: &str, template: &str, wanted: &str) {
    server.until(&format!(
        r#"shown=$(kubectl get --request-timeout=10s {object} -o jsonpath='{template}')
        echo "$shown"; test "$shown" = '{wanted}'"#
    ));
}

#[track_caller]
pub fn has_condition(server: &Host, node: &str, condition: &str, status: &str) {
    let template = format!(r#"{{.status.conditions[?(@.type=="{condition}")].status}}"#);
    shows(server, &format!("node {node}"), &template, status);
}

pub fn url(host: &Host) -> String {
    format!("https://{}:6443", host.address())
}
