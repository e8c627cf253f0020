use slipway_input::Environment;
use slipway_k3s::{CHANNEL_URL, K3sEngine, RELEASE_URL, Releases, SshDefaults};
use slipway_node_resource::parallelism;
use slipway_plugin::{Diagnostic, Model, Result};

use crate::ssh::Defaults;

/// Installs k3s over SSH, and upgrades, changes and removes its nodes without losing quorum.
#[derive(Model)]
pub struct K3sSettings {
    /// A mirror with a folder for each version, laid out as k3s's releases are: a URL, or a folder
    /// on this machine. Also `K3S_RELEASE_URL`. By default, k3s's releases on GitHub.
    release_url: Option<String>,
    /// Where `channel` is looked up. Also `K3S_CHANNEL_URL`. By default, k3s's own server.
    channel_url: Option<String>,
    /// What a node's `ssh` leaves out. Nothing here is saved in a plan or in the state, and the
    /// values may be ephemeral. Import logs in with it.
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
    |error| Diagnostic::error(summary, error)
}
