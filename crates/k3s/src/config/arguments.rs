//! The flags that k3s passes on to a component, such as those in `kubelet-arg`.

use slipway_api::{Error, Result};

use super::K3sConfig;
use crate::{Taint, check_labels, kubelet_may_set};

impl K3sConfig {
    /// Each value that the list `key` gives to a flag.
    pub fn arguments(&self, key: &str, flag: &str) -> Vec<String> {
        let value = |entry: String| {
            let (name, value) = entry.split_once('=')?;
            // A sign after the name adds the value to k3s's own.
            (name.trim_matches(['-', '+', ' ']) == flag).then(|| value.trim().to_owned())
        };
        self.entries(key).filter_map(value).collect()
    }

    /// A kubelet's certificate is for the Node of this name alone.
    pub fn check_node_name(&self, name: &str) -> Result<()> {
        let overrides = self.arguments("kubelet-arg", "hostname-override");
        match overrides.iter().all(|it| it.to_lowercase() == name) {
            true => Ok(()),
            false => Err(Error::invalid(
                "`hostname-override` in `kubelet-arg` differs from the node's name, so the \
                 kubelet could not register its Node. Remove it, and use the node's `name` \
                 argument",
            )),
        }
    }

    /// Why the kubelet would refuse the labels or the taints that it is to register with.
    pub(super) fn kubelet_problem(&self) -> Option<String> {
        let [labels, taints] = ["node-labels", "register-with-taints"]
            .map(|flag| self.arguments("kubelet-arg", flag).join(","));
        let labels = labels.split(',').filter(|it| !it.is_empty()).map(|label| {
            let (key, value) = label.split_once('=').unwrap_or((label, ""));
            (key.trim().to_owned(), value.trim().to_owned())
        });
        if let Some((key, _)) = labels.clone().find(|(key, _)| !kubelet_may_set(key)) {
            return Some(format!(
                "has the label {key:?}, which a kubelet may not set on its own Node, so the \
                 kubelet would not start. Use the `labels` argument of the nodes instead"
            ));
        }
        let mut taints = taints.split(',').filter(|it| !it.is_empty());
        let checked = check_labels(&labels.collect())
            .and_then(|()| taints.try_for_each(|it| it.parse::<Taint>().map(drop)));
        checked.err().map(|why| format!("would keep the kubelet from starting: {why}"))
    }
}
