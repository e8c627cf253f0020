//! For a plan: the names in a pool's settings that Proxmox does not have.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use slipway_api::{Kind, Result};

use crate::ProxmoxPool;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Setting {
    Hosts,
    Datastore,
    IsoDatastore,
    /// Of the extra disk with this name.
    DiskDatastore(String),
    /// Of the card with this index.
    Bridge(usize),
    CpuType,
    PciMappings,
    ResourcePool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SettingFault {
    pub setting: Setting,
    pub reason: String,
}

/// `lack` begins the reason, as in "Proxmox has no host".
fn check<'a>(
    setting: Setting,
    lack: &str,
    name: &str,
    valid: impl IntoIterator<Item = &'a String>,
) -> Option<SettingFault> {
    let valid: BTreeSet<_> = valid.into_iter().map(String::as_str).collect();
    let choices = match valid.is_empty() {
        true => "The Proxmox credentials can see none.".into(),
        false => format!("It has {}.", Vec::from_iter(valid.iter().copied()).join(", ")),
    };
    (!valid.contains(name))
        .then(|| SettingFault { setting, reason: format!("{lack} {name:?}. {choices}") })
}

impl ProxmoxPool {
    /// It changes nothing, and makes one try.
    pub async fn review(&self) -> Result<Vec<SettingFault>> {
        let (client, settings) = (&self.proxmox.client, &self.settings);
        let listing = self.proxmox.listing(false).await?;
        let all_hosts = || listing.nodes.iter().map(|it| &it.node);
        let named = settings.hosts.iter().flatten();
        let mut faults: Vec<_> = named
            .filter_map(|it| check(Setting::Hosts, "Proxmox has no host", it, all_hosts()))
            .collect();

        let online = listing.nodes.iter().filter(|it| it.status == "online").map(|it| &it.node);
        let hosts: Vec<_> = online
            .filter(|it| settings.hosts.as_ref().is_none_or(|all| all.contains(it)))
            .collect();
        let disks = settings
            .disk_datastores
            .iter()
            .map(|(disk, it)| (Setting::DiskDatastore(disk.clone()), it, "images"));
        let own = [
            (Setting::Datastore, &settings.datastore, "images"),
            (Setting::IsoDatastore, &settings.iso_datastore, "iso"),
        ];
        for (setting, name, content) in own.into_iter().chain(disks) {
            let fitting = || {
                listing.storages.iter().filter(|it| it.content.split(',').any(|it| it == content))
            };
            let kind = if content == "iso" { "ISO images" } else { "VM disks" };
            let on = |host: &&String| {
                let valid = fitting().filter(|it| it.node == **host).map(|it| &it.storage);
                check(
                    setting.clone(),
                    &format!("{host} has no storage for {kind} named"),
                    name,
                    valid,
                )
            };
            // Without a list of hosts, those that lack a storage are passed over.
            faults.extend(match settings.hosts {
                Some(_) => hosts.iter().find_map(on),
                None => check(
                    setting.clone(),
                    &format!("Proxmox has no storage for {kind} named"),
                    name,
                    fitting().map(|it| &it.storage),
                ),
            });
        }

        if !settings.pci_mappings.is_empty() {
            let mappings = client.pci_mappings().await?;
            let on = |it: &String| {
                check(
                    Setting::PciMappings,
                    "The Proxmox credentials have `Mapping.Use` on no PCI mapping named",
                    it,
                    mappings.iter().map(|it| &it.id),
                )
            };
            faults.extend(settings.pci_mappings.iter().filter_map(on));
        }
        if let Some(pool) = &settings.resource_pool {
            faults.extend(check(
                Setting::ResourcePool,
                "Proxmox has no pool",
                pool,
                &client.pool_names().await?,
            ));
        }

        let fit = self
            .list_hosts(&[])
            .await?
            .into_iter()
            .filter(|it| it.unfit.is_none() && hosts.contains(&&it.name));
        let fit: Vec<_> = fit.map(|it| it.name).collect();
        let bridges = try_join_all(fit.iter().map(|host| client.bridges(host))).await?;
        for (index, card) in settings.cards.iter().enumerate() {
            faults.extend(fit.iter().zip(&bridges).find_map(|(host, bridges)| {
                check(
                    Setting::Bridge(index),
                    &format!("{host} has no bridge"),
                    &card.bridge,
                    bridges.iter().map(|it| &it.iface),
                )
            }));
        }
        // A custom model is listed only to those who may see it.
        if let Some(host) = fit.first().filter(|_| !settings.cpu_type.starts_with("custom-")) {
            match client.cpu_models(host).await {
                Err(error) if error.kind == Kind::Denied => {}
                models => faults.extend(check(
                    Setting::CpuType,
                    &format!("{host} has no CPU type"),
                    &settings.cpu_type,
                    &models?,
                )),
            }
        }
        Ok(faults)
    }
}
