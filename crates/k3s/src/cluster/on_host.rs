//! The settings that all servers must share, as one server's host has them. Pure.

use serde::{Deserialize, Serialize};

use super::change::{fixed_setting, manual_setting};
use super::{K3sCluster, Networks};
use crate::{ConfigScope, K3sConfig, Probe};

/// The drop-in file that holds the cluster's settings.
const OURS: &str = "50-slipway.yaml";

/// Its JSON is in users' state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SharedSettings {
    found: K3sConfig,
    /// What the drop-in files before and after ours set. An apply leaves those alone.
    earlier: K3sConfig,
    later: K3sConfig,
}

impl SharedSettings {
    /// `None` if it has never run as a server. `written` stands in for our file, if that is lost.
    pub fn of(probe: &Probe, written: &K3sConfig) -> Option<Self> {
        let [mut earlier, mut later] = <[K3sConfig; 2]>::default();
        let mut is_lost = probe.is_managed();
        for (name, config) in probe.drop_ins() {
            match name {
                OURS => is_lost &= config.is_empty(),
                _ if name < OURS => earlier.extend(&config),
                _ => later.extend(&config),
            }
        }
        let mut found = K3sConfig::default();
        if is_lost {
            found.extend(written);
        }
        found.extend(&probe.whole_config());
        let [found, earlier, later] =
            [found, earlier, later].map(|it| it.part_for(ConfigScope::Cluster));
        (probe.has_joined() && probe.has("data")).then_some(Self { found, earlier, later })
    }

    /// Why the server cannot be given the settings of that cluster.
    pub fn obstacle_to(&self, cluster: &K3sCluster) -> Option<String> {
        let mut next = self.earlier.clone();
        next.extend(&cluster.config.appending());
        next.extend(&self.later);
        let has_networks = !Networks::of(&self.found).families_differ();
        let key = manual_setting(&self.found, &next).or(fixed_setting(
            &self.found,
            &next,
            has_networks,
        ))?;
        let [found, next] = [&self.found, &next].map(|it| it.text(key).unwrap_or("unset".into()));
        Some(format!(
            "`{key}` is {found} on its host and would become {next}, which a restart cannot \
             change safely"
        ))
    }
}
