//! The `k3s` provider.

mod checks;
mod cloud_init;
mod cluster;
mod handle;
mod kubeconfig;
mod node;
mod ssh;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use slipway_k3s::{CHANNEL_URL, Neighbours, RELEASE_URL, Releases};
use slipway_membership::Coordinators;
use slipway_plugin::{Context, Diagnostic, Model, Provider, Registry, Result, async_trait};

use slipway_plugin::environment;

/// Installs k3s over SSH, and upgrades, changes and removes its nodes without losing quorum.
#[derive(Model)]
pub struct Settings {
    /// A mirror with a folder for each version, laid out as k3s's releases are: a URL, or a folder
    /// on this machine. Also `K3S_RELEASE_URL`. By default, k3s's releases on GitHub.
    release_url: Option<String>,
    /// Where `channel` is looked up. Also `K3S_CHANNEL_URL`. By default, k3s's own server.
    channel_url: Option<String>,
    /// What a node's `ssh` leaves out. Nothing here is saved in a plan or in the state, and the
    /// values may be ephemeral. Import logs in with it.
    ssh: Option<ssh::Defaults>,
}

pub struct K3s {
    releases: Releases,
    ssh: Option<ssh::Defaults>,
    clusters: Coordinators,
    neighbours: Mutex<HashMap<String, Arc<Neighbours>>>,
}

#[async_trait]
impl Provider for K3s {
    const NAME: &'static str = "k3s";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = Settings;

    async fn configure(settings: Settings, _: &Context) -> Result<Self> {
        let choose = |given: Option<String>, variable, usual: &str| {
            given.or_else(|| environment::text(&[variable])).unwrap_or(usual.into())
        };
        let releases = Releases::new(
            &choose(settings.release_url, "K3S_RELEASE_URL", RELEASE_URL),
            &choose(settings.channel_url, "K3S_CHANNEL_URL", CHANNEL_URL),
        );
        Ok(Self {
            releases: releases.map_err(failed("Invalid `release_url` or `channel_url`"))?,
            ssh: settings.ssh,
            clusters: Coordinators::default(),
            neighbours: Mutex::default(),
        })
    }

    fn register(registry: &mut Registry<Self>) {
        registry.resource::<cluster::Cluster>("k3s_cluster");
        registry.resource::<node::Server>("k3s_server");
        registry.resource::<node::Agent>("k3s_agent");
        registry.resource::<kubeconfig::Lasting>("k3s_kubeconfig");
        registry.ephemeral_resource::<kubeconfig::Ephemeral>("k3s_kubeconfig");
        registry.data_source::<cloud_init::CloudInit>("k3s_cloud_init");
    }
}

impl K3s {
    fn neighbours(&self, cluster_id: &str) -> Arc<Neighbours> {
        let mut by_cluster = self.neighbours.lock().unwrap_or_else(PoisonError::into_inner);
        by_cluster.entry(cluster_id.to_owned()).or_default().clone()
    }
}

fn failed(summary: impl Into<String>) -> impl FnOnce(slipway_k3s::Error) -> Diagnostic {
    |error| Diagnostic::error(summary, error)
}
