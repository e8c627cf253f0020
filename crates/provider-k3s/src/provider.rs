use slipway_input::Environment;
use slipway_k3s::{CHANNEL_URL, K3sEngine, RELEASE_URL, Releases, SshDefaults};
use slipway_node_resource::parallelism;
use slipway_plugin::{Diagnostic, Model, Result};

use crate::ssh::Defaults;

/// Installs k3s over SSH on hosts that you provide, and upgrades, reconfigures and removes its
/// nodes without losing etcd quorum.
#[derive(Model)]
pub struct K3sSettings {
    /// Where to download k3s from: a URL, or a directory on the machine that runs the apply. It
    /// must have a subdirectory for each version, laid out like k3s's releases. Defaults to the
    /// environment variable `K3S_RELEASE_URL`, or else to k3s's releases on GitHub.
    release_url: Option<String>,
    /// The URL of the server that resolves a node's `channel` to a version. Defaults to the
    /// environment variable `K3S_CHANNEL_URL`, or else to
    /// `https://update.k3s.io/v1-release/channels`.
    channel_url: Option<String>,
    /// Default SSH settings for every node, used for whatever a node's own `ssh` leaves out.
    /// Imports also connect with them. They are never saved in a plan or in the state, so the
    /// values may be ephemeral.
    ssh: Option<Defaults>,
}

pub struct K3s {
    pub(crate) engine: K3sEngine,
}

impl K3s {
    pub(crate) fn new(settings: K3sSettings, environment: &Environment) -> Result<Self> {
        let choose = |given: Option<String>, variable, usual: &str| {
            given.or_else(|| environment.text(&[variable])).unwrap_or(usual.into())
        };
        let releases = Releases::new(
            &choose(settings.release_url, "K3S_RELEASE_URL", RELEASE_URL),
            &choose(settings.channel_url, "K3S_CHANNEL_URL", CHANNEL_URL),
        );
        let releases = releases.map_err(failed("Invalid `release_url` or `channel_url`"))?;
        let ssh = settings.ssh.as_ref().map(SshDefaults::from).unwrap_or_default();
        let ssh = SshDefaults { environment: environment.clone(), ..ssh };
        Ok(Self { engine: K3sEngine::new(releases, ssh, parallelism(environment)) })
    }
}

pub fn failed(summary: impl Into<String>) -> impl FnOnce(slipway_api::Error) -> Diagnostic {
    |error| Diagnostic::error(summary, crate::node::with_sudo_advice(&error))
}
