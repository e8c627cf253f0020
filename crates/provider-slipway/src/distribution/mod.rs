//! From a pool's arguments to its distribution. Nothing else in the provider tells Talos from k3s,
//! but for the cluster's own secrets.

mod k3s;
mod talos;

use std::net::Ipv4Addr;
use std::sync::Arc;

use slipway_cluster::{PoolDistribution, Rendering};
use slipway_cluster_k3s::{K3sPool, K3sSettings};
use slipway_cluster_proxmox::{BootImage, System};
use slipway_cluster_talos::{ImageFault, TalosPool};
use slipway_plugin::{Context, Diagnostic, Path, Result};
use slipway_wait::Deadline;

pub(crate) use self::talos::Talos;
use crate::Slipway;
use crate::handle::Handle;
use crate::wiring::{Group, path};

#[derive(Clone)]
pub(crate) enum NodeSettings {
    Talos(Box<Talos>),
    K3s(Box<K3sSettings>, System),
}

impl NodeSettings {
    /// `has_vip` unless an imported machine still has that address as its own.
    pub fn of(group: &Group, handle: &Handle, has_vip: bool, provider: &Slipway) -> Result<Self> {
        let (defaults, imported) = (handle.defaults()?, group.imported()?);
        let (own, other, is_other) = match defaults.k3s {
            Some(_) => ("k3s", "talos", group.talos.is_some() || imported.talos.is_some()),
            None => ("Talos", "k3s", group.k3s.is_some() || imported.k3s.is_some()),
        };
        if is_other {
            let detail = format!("The cluster {} runs {own}, and so must its pools.", handle.name);
            return Err(Diagnostic::invalid(detail).at(path(&[other])));
        }
        let vip = defaults.network.vip().filter(|_| has_vip);
        Ok(match &defaults.k3s {
            Some(shared) => {
                let own = group.k3s.as_ref().and_then(|it| it.template.clone());
                let (source, dns_servers) =
                    (own.or(shared.template.clone()), defaults.network.dns_servers());
                let settings = k3s::settings(group, handle, vip, imported.k3s)?;
                Self::K3s(Box::new(settings), System::Template { source, dns_servers })
            }
            None => Self::Talos(Box::new(Talos::of(group, handle, vip, imported.talos, provider)?)),
        })
    }

    pub fn render(&self) -> Result<Rendering> {
        match self {
            Self::Talos(it) => it
                .settings
                .render(&it.secrets)
                .map_err(|it| Diagnostic::error(it.summary, it.detail)),
            Self::K3s(it, _) => it.render().map_err(Diagnostic::invalid),
        }
    }

    pub fn system(&self) -> System {
        match self {
            Self::Talos(it) => {
                let image = &it.settings.image;
                System::Image(BootImage { url: image.iso_url.clone(), label: image.label() })
            }
            Self::K3s(_, system) => system.clone(),
        }
    }

    pub fn has_external_datastore(&self) -> bool {
        matches!(self, Self::K3s(it, _) if it.has_external_datastore())
    }

    pub fn distribution(&self, provider: &Slipway) -> Arc<dyn PoolDistribution> {
        match self.clone() {
            Self::Talos(it) => {
                Arc::new(TalosPool::new(it.settings, it.secrets, provider.factory.clone()))
            }
            Self::K3s(it, _) => Arc::new(K3sPool::new(*it, provider.k3s.clone())),
        }
    }

    /// Reports what is wrong with them, and asks no server. Returns whether they are valid.
    pub fn review(&self, group: &Group, handle: &Handle, cx: &Context) -> Result<bool> {
        match self {
            Self::Talos(it) => it.review(group, handle, cx),
            Self::K3s(it, _) => k3s::review(it, group).map(|()| true),
        }
    }

    /// Where their images come from.
    pub fn source(&self) -> &'static str {
        match self {
            Self::Talos(_) => "The Image Factory",
            Self::K3s(..) => "The k3s download server",
        }
    }

    /// What that source lacks, and the argument that names each.
    pub async fn review_source(
        &self,
        provider: &Slipway,
        deadline: &Deadline,
    ) -> slipway_api::Result<Vec<(String, Path)>> {
        Ok(match self {
            Self::Talos(it) => {
                let faults = it.settings.image.review(&provider.factory, deadline).await?;
                let place = |fault| match fault {
                    ImageFault::Release(reason) => (reason, path(&["talos", "version"])),
                    ImageFault::Extension(reason) => (reason, path(&["talos", "extensions"])),
                };
                faults.into_iter().map(place).collect()
            }
            Self::K3s(it, _) => {
                let fault = provider.k3s.releases.check_exists(it.version).await.err();
                Vec::from_iter(fault.map(|it| (it.message, path(&["kubernetes_version"]))))
            }
        })
    }

    /// Names each argument that is not as the imported nodes have it.
    pub fn departures(&self) -> Result<Vec<String>> {
        let (stranger, departures) = match self {
            Self::Talos(it) => (it.stranger()?, it.departures()?),
            Self::K3s(it, _) => (it.stranger().map(String::from), it.departures()),
        };
        let Some(node) = stranger else { return Ok(departures) };
        let detail = format!(
            "Node {node} trusts a different CA than this cluster's. Check the VM IDs of the \
             import, and the pool's `cluster`."
        );
        Err(Diagnostic::error("An imported node belongs to another cluster", detail))
    }

    /// The imported nodes that will never hold this virtual address.
    pub fn unable_to_announce(&self, vip: Ipv4Addr) -> Vec<&str> {
        match self {
            Self::Talos(it) => it.found.lacking(vip),
            Self::K3s(..) => Vec::new(),
        }
    }

    /// Names what new machines inherit from the imported ones, and what they do not.
    pub fn inheritance(&self) -> [Vec<String>; 2] {
        match self {
            Self::Talos(it) => it.describe_inheritance(),
            Self::K3s(it, _) => it.inheritance(),
        }
    }
}
