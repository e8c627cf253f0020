//! VMs that are cloned from a template, and get their user data on an ISO.

use std::net::IpAddr;

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use slipway_api::{Error, Result};
use slipway_cluster::{Hardware, Machine, Mark};
use slipway_proxmox::{Config, Upload};
use slipway_proxmox_vm::config::{CDROM_SLOTS, Drive, NIC_SLOTS, is_template, slots, split_slot};
use slipway_proxmox_vm::edit::{CloudInitData, CloudInitDrive, ConfigEdit, DiskSpec};
use slipway_proxmox_vm::{CloneSpec, VmConfig, VmSpec, WantedConfig};
use slipway_wait::Deadline;

use crate::changes::{UNLIMITED, with_config};
use crate::config::hardware_of;
use crate::disks::free_slot;
use crate::marks::description_with;
use crate::{ProxmoxPool, System, VmSettings};

/// Its disks depend on the template's.
struct ClonedVm {
    settings: VmSettings,
    mark: Mark,
    hardware: Hardware,
}

impl WantedConfig for ClonedVm {
    fn edit(&self, id: u32, current: &Config) -> Result<ConfigEdit, String> {
        let mut vm = self.settings.new_vm(current, id, &self.mark, &self.hardware)?;
        (1..self.settings.cards.len())
            .for_each(|it| vm.keys.set(&format!("ipconfig{it}"), "ip=dhcp"));
        let dns_servers = self.settings.system.dns_servers().iter().map(ToString::to_string);
        if dns_servers.len() > 0 {
            vm.keys.set("nameserver", Vec::from_iter(dns_servers).join(" "));
        }
        vm.keys.set("citype", "nocloud");
        // An empty drive takes the place of the template's, on a bus that its kernel can read.
        let data = CloudInitData::KeptSeed(String::new());
        let has_drive =
            Drive::with_cloud_init_data(current).is_some() || empty_drive(current).is_none();
        let slot = has_drive.then(|| self.scsi_slot(current)).flatten();
        if slot.is_some() && !has_virtio_scsi(current) {
            vm.keys.set("scsihw", "virtio-scsi-pci");
        }
        vm.cloud_init = has_drive.then_some(CloudInitDrive { slot, data });

        // A clone has the template's protection and cards.
        let cards = &self.settings.cards;
        let surplus = slots(NIC_SLOTS)
            .enumerate()
            .skip(cards.len())
            .flat_map(|(it, slot)| [slot, format!("ipconfig{it}")]);
        vm.removed.extend(surplus.chain(["protection".into()]));
        let mut edit = vm.edit(id, current)?;
        for (index, card) in cards.iter().enumerate() {
            let unset =
                [("tag", card.vlan), ("mtu", card.mtu)].into_iter().filter(|(_, it)| it.is_none());
            for (name, _) in unset {
                edit.after.edit(&format!("net{index}"), |it| it.remove(name));
            }
        }
        Ok(edit)
    }

    fn disks(&self) -> Vec<DiskSpec> {
        Vec::new()
    }

    fn manages_cdrom(&self, _: &Config, _: &str) -> bool {
        false
    }
}

impl ClonedVm {
    /// With UEFI or q35, cloud-init does not find an IDE drive, which the template may have.
    fn scsi_slot(&self, current: &Config) -> Option<String> {
        let VmSettings { uses_uefi, pci_mappings, .. } = &self.settings;
        let is_proven = Drive::with_cloud_init_data(current).is_some_and(|(slot, _)| {
            slot.starts_with("scsi") || *uses_uefi != Some(true) && pci_mappings.is_empty()
        });
        let has_other_controller = !has_virtio_scsi(current)
            && current.keys().any(|it| split_slot(it).0 == "scsi" && split_slot(it).1.is_some());
        free_slot(current, "scsi").filter(|_| !is_proven && !has_other_controller)
    }
}

fn has_virtio_scsi(config: &Config) -> bool {
    config.get("scsihw").is_some_and(|it| it.starts_with("virtio-scsi"))
}

/// Proxmox writes the name servers so that netplan gives them only to static addresses.
fn with_dns_for_leases(network: &str, servers: &[IpAddr]) -> String {
    let line = |line: &str| match line.strip_suffix("- type: dhcp4") {
        Some(indent) if !servers.is_empty() => {
            format!("{line}\n{indent}  dns_nameservers: {}\n", json!(servers))
        }
        _ => format!("{line}\n"),
    };
    network.lines().map(line).collect()
}

/// Kernels for clouds may lack IDE and SATA, so SCSI comes first.
fn empty_drive(config: &Config) -> Option<String> {
    slots(CDROM_SLOTS).filter(|it| config.property(it, "file").as_deref() == Some("none")).last()
}

impl VmSettings {
    fn source(&self) -> Result<CloneSpec, String> {
        let System::Template { source: Some(source), .. } = &self.system else {
            return Err("No template is set to clone a new VM from. Set `k3s.template`.".into());
        };
        let id = source.parse().ok();
        let (name, storage) = (id.is_none().then(|| source.clone()), Some(self.datastore.clone()));
        Ok(CloneSpec { id, name, node: None, storage, full: true, tries: 1 })
    }
}

impl ProxmoxPool {
    pub(crate) fn clone_spec(
        &self,
        mark: &Mark,
        host: &str,
        hardware: &Hardware,
    ) -> Result<VmSpec> {
        let wanted = ClonedVm {
            settings: self.settings.clone(),
            mark: mark.clone(),
            hardware: hardware.clone(),
        };
        Ok(VmSpec {
            source: Some(self.settings.source().map_err(Error::refused)?),
            first_notes: Some(description_with(mark, "")),
            ..VmSpec::new(host, wanted, UNLIMITED)
        })
    }

    /// Why no VM on this host can be cloned from the pool's template, if none can. It makes one try.
    pub async fn template_fault(&self, host: &str) -> Result<Option<String>> {
        let source = match (&self.settings.system, self.settings.source()) {
            (System::Image(_), _) => return Ok(None),
            (_, Err(why)) => return Ok(Some(why)),
            (_, Ok(source)) => source,
        };
        let listing = self.proxmox.listing(false).await?;
        let label = source.name.clone().or(source.id.map(|it| it.to_string())).unwrap_or_default();
        let found = match source.pick(&listing.guests, host) {
            Err(_) => {
                return Ok(Some(format!(
                    "Several VMs are named {label:?}. Give the template's ID."
                )));
            }
            Ok(Some(found)) => found,
            Ok(None) => {
                let templates = listing.guests.iter().filter(|it| it.is_vm() && it.template);
                let names = templates
                    .map(|it| format!("{} ({})", it.name.as_deref().unwrap_or_default(), it.vmid));
                let names = Some(Vec::from_iter(names).join(", ")).filter(|it| !it.is_empty());
                let names = names.unwrap_or("none that these credentials can see".into());
                return Ok(Some(format!("Proxmox has no template {label:?}. It has {names}.")));
            }
        };
        let config = self.proxmox.client.qemu(&found.node, found.vmid).snapshot().await?.config;
        let Hardware { disk: size, extra_disks, .. } = hardware_of(&config, found.vmid);
        let (wanted, kept) = (self.settings.disk, &self.settings.kept_disks);
        Ok(if !is_template(&config) {
            Some(format!("VM {} is not a template.", found.vmid))
        } else if let Some(name) = kept.iter().find(|it| extra_disks.contains_key(*it)) {
            Some(format!(
                "The template {label:?} has a disk {name}, which has the same name as an extra \
                 disk with `keep = true`. The kept disk could not move to a new VM. Use a \
                 template without that disk."
            ))
        } else {
            (size > wanted).then(|| {
                format!(
                    "The disk of the template {label:?} has {size} GiB, and cannot shrink to \
                    {wanted}. Raise `machine.disk`."
                )
            })
        })
    }

    pub(crate) async fn check_template(&self, host: &str, deadline: &Deadline) -> Result<()> {
        let fault =
            slipway_proxmox::retry(deadline, "the template").run(|| self.template_fault(host));
        fault.await?.map_or(Ok(()), |why| Err(Error::refused(why)))
    }

    /// The ISO has the pool's prefix, so that it is swept up like a boot image.
    pub(crate) async fn insert_user_data(
        &self,
        machine: &Machine,
        user_data: &SecretString,
        deadline: &Deadline,
    ) -> Result<()> {
        let read = || async { self.locate(machine).await?.0.network_data().await };
        let network = slipway_proxmox::retry(
            deadline,
            "Proxmox to generate the VM's cloud-init network config",
        )
        .run(read)
        .await?;
        let network = with_dns_for_leases(&network, self.settings.system.dns_servers());
        let Mark { uuid, name, .. } = &machine.mark;
        let meta = json!({ "instance-id": uuid, "local-hostname": name }).to_string();
        let files = [
            ("user-data", user_data.expose_secret()),
            ("meta-data", &meta),
            ("network-config", &network),
        ];
        let image =
            slipway_images::nocloud_iso(&files.map(|(name, text)| (name, text.as_bytes())))?;
        let file = self.settings.image_file(&format!("user-data-{uuid}"));
        self.proxmox.upload_file(&machine.host, &file, Upload::Bytes(&image), deadline).await?;
        self.change(machine, deadline, |vm, spec| {
            let mut config = VmConfig::default();
            let slot = empty_drive(&vm.config)
                .ok_or("the VM has no empty CD-ROM drive for its cloud-init ISO")?;
            config.keys.set(&slot, format!("{file},media=cdrom"));
            Ok(with_config(spec, config))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_gets_the_name_servers_too() {
        let network = "      subnets:\n      - type: dhcp4\n    - type: nameserver\n";
        assert_eq!(with_dns_for_leases(network, &[]), network);
        assert_eq!(
            with_dns_for_leases(network, &[[192, 0, 2, 53].into()]),
            network.replace("4\n", "4\n        dns_nameservers: [\"192.0.2.53\"]\n")
        );
    }
}
