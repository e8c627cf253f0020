//! The labels and taints that a config gives its Node.

use std::collections::BTreeMap;

use crate::MachineConfig;
use crate::config::Setting;

pub(crate) const NODE_LABELS: Setting = Setting("machine.nodeLabels", "KubeNodeConfig", "labels");
pub(crate) const NODE_TAINTS: Setting = Setting("machine.nodeTaints", "KubeNodeConfig", "taints");

impl MachineConfig {
    pub fn node_labels(&self) -> BTreeMap<&str, &str> {
        self.texts(NODE_LABELS).collect()
    }

    /// The value and the effect of each key.
    pub fn node_taints(&self) -> BTreeMap<&str, (&str, &str)> {
        let taints = self.texts(NODE_TAINTS);
        taints.map(|(key, text)| (key, text.split_once(':').unwrap_or(("", text)))).collect()
    }

    fn texts(&self, setting: Setting) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.setting(setting).1.entries();
        entries.map(|(key, value)| (key, value.text().unwrap_or_default()))
    }
}
