//! The arguments that describe imported machines.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use slipway_cluster::AddressRanges;
use slipway_cluster_k3s::Common;
use slipway_k3s::K3sConfig;
use slipway_plugin::{Context, Diagnostic, Parsed, Result};

use super::{Found, cannot};
use crate::arguments::{ExtraCard, ExtraDisk, MachineSize, PoolK3s, Proxmox};

/// What k3s's nodes show in arguments. An empty one is left unset.
#[derive(Default)]
pub(crate) struct K3sArguments {
    pub k3s: Option<PoolK3s>,
    pub labels: Option<BTreeMap<String, String>>,
    pub taints: Option<Vec<String>>,
}

fn unless_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|it| !it.is_empty())
}

impl Found {
    /// A disk counts with its least size, since one that is larger restarts nothing.
    pub fn machine(&self) -> Result<MachineSize> {
        let all = || self.vms.iter().map(|it| &it.machine);
        let first = &self.vms[0].machine;
        let size = |it: &slipway_cluster::Machine| (it.hardware.cores, it.hardware.memory);
        if let Some(other) = all().find(|it| size(it) != size(first)) {
            let [one, other] = [first, other]
                .map(|it| format!("VM {} has {} cores and {} MiB", it.id, size(it).0, size(it).1));
            return Err(cannot(format!(
                "{one}, but {other}. All VMs of one resource must have the same size. Resize one \
                 of them, or import workers of different sizes into separate pools"
            )));
        }
        // The plan names any other as lost, once its machine is to be deleted.
        let kept = |name: &String| {
            let size = all().map(|it| it.hardware.extra_disks.get(name)).min()??;
            Some((name.clone(), ExtraDisk { size: (*size).max(1), datastore_id: None, keep: true }))
                .filter(|_| *size > 0)
        };
        let extra_disks = unless_empty(first.hardware.extra_disks.keys().filter_map(kept));
        Ok(MachineSize {
            cores: first.hardware.cores,
            memory: first.hardware.memory,
            disk: all().map(|it| it.hardware.disk).min().unwrap_or_default(),
            extra_disks: extra_disks.map(BTreeMap::from_iter),
        })
    }

    /// They describe new machines, and follow the first VM.
    pub fn proxmox(&self) -> Proxmox {
        let first = &self.vms[0];
        let card = first.cards.first();
        let extra = first.cards.iter().skip(1).map(|it| ExtraCard {
            bridge: it.bridge.clone(),
            vlan_id: it.vlan,
            mtu: it.mtu,
        });
        let tags = first.tags.iter().filter(|tag| self.vms.iter().all(|it| it.tags.contains(*tag)));
        Proxmox {
            datastore_id: first.datastore.clone(),
            bridge: card.map(|it| it.bridge.clone()),
            vlan_id: Some(card.and_then(|it| it.vlan).unwrap_or_default()),
            mtu: card.and_then(|it| it.mtu),
            extra_cards: Some(extra.collect()),
            cpu_type: first.cpu_type.clone(),
            uefi: first.uses_uefi.then_some(true),
            pci_mappings: unless_empty(first.pci_mappings.clone()),
            tags: unless_empty(tags.cloned()),
            pool_id: first
                .resource_pool
                .clone()
                .filter(|pool| self.vms.iter().all(|it| it.resource_pool.as_ref() == Some(pool))),
            ..Proxmox::default()
        }
    }

    pub fn generation(&self) -> Option<String> {
        Some(self.vms[0].machine.mark.generation.clone()).filter(|it| !it.is_empty())
    }

    pub fn addresses_without(&self, vip: Option<Ipv4Addr>) -> String {
        AddressRanges::from_iter(self.vms.iter().map(|it| it.address).filter(|it| Some(*it) != vip))
            .to_string()
    }

    pub fn gateway(&self, cx: &Context) -> String {
        let guess = || {
            let taken = BTreeSet::from_iter(self.vms.iter().map(|it| it.address));
            let subnet = Ipv4Net::new_assert(self.vms[0].address, 24);
            let guess = format!(
                "{}/24",
                subnet.hosts().find(|it| !taken.contains(it)).unwrap_or(subnet.network())
            );
            let detail = format!(
                "No VM of {} has a gateway in its settings, so the import guessed {guess} for \
                 `network.gateway`. Check that value before Slipway creates a new VM.",
                self.name
            );
            cx.report(Diagnostic::warning(
                format!("The gateway of {} is a guess", self.name),
                detail,
            ));
            guess
        };
        self.vms.iter().find_map(|it| it.gateway).map_or_else(guess, |it| it.to_string())
    }

    pub fn k3s_arguments(&self) -> K3sArguments {
        let Some(found) = &self.imported.k3s else { return K3sArguments::default() };
        let Common { config, labels, taints } = found.common();
        let k3s = PoolK3s {
            extra_config_keys: unless_empty(
                config.keys().filter(|it| !K3sConfig::knows(it)).map(String::from),
            ),
            config: (!config.is_empty()).then_some(Parsed(config)),
            ..PoolK3s::default()
        };
        K3sArguments {
            k3s: Some(k3s),
            labels: unless_empty(labels).map(BTreeMap::from_iter),
            taints: unless_empty(taints),
        }
    }

    pub fn extensions(&self) -> Option<Vec<String>> {
        unless_empty(self.imported.talos.as_ref()?.extensions())
    }
}
