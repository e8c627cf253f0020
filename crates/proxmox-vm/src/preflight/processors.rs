//! Whether a node has the CPUs that a VM is going to ask for. One look serves all VMs of a run.

use slipway_api::Result;
use slipway_proxmox::Config;

use crate::cluster::ProxmoxCluster;
use crate::config::{GENERIC_MODELS, cpu_count};

impl ProxmoxCluster {
    /// What the VM `runs_with` evidently fits. The node's count is 0 to those who may not see it.
    pub(super) async fn lacking_cpus(
        &self,
        node: &str,
        runs_with: &Config,
        wanted: &Config,
    ) -> Result<Option<String>> {
        let (cpus, listing) = (cpu_count(wanted), self.listing(false).await?);
        let most = listing.nodes.iter().find(|it| it.node == node).map_or(0, |it| it.maxcpu);
        let is_short = cpus > cpu_count(runs_with) && (1..cpus).contains(&most);
        Ok(is_short.then(|| format!("the VM needs {cpus} CPUs, but node {node} has only {most}")))
    }

    /// The node lists neither the models of another architecture nor every custom one.
    pub(super) async fn lacking_cpu_model(
        &self,
        node: &str,
        known: &Config,
        wanted: &Config,
    ) -> Result<Option<String>> {
        let Some(model) = wanted.property("cpu", "cputype") else { return Ok(None) };
        if known.property("cpu", "cputype").as_ref() == Some(&model)
            || GENERIC_MODELS.contains(&&*model)
            || model.starts_with("custom-")
            || wanted.has("arch")
        {
            return Ok(None);
        }
        let mut models = self.cpu_models.take(node.to_owned()).await;
        if models.is_empty() {
            *models = self.client.cpu_models(node).await?;
        }
        let is_meant = |own: &&String| own.eq_ignore_ascii_case(&model);
        Ok((!models.contains(&model)).then(|| match models.iter().find(is_meant) {
            Some(meant) => {
                format!("the CPU type {model:?} is unknown. The right one is spelled {meant:?}")
            }
            None => format!(
                "{node} has no CPU type {model:?}. Run `pvesh get \
                 /nodes/{node}/capabilities/qemu/cpu` to list its types. The name of a custom \
                 type must start with `custom-`"
            ),
        }))
    }
}
