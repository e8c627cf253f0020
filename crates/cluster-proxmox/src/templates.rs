//! VMs that are cloned from a template, and get their user data on an ISO.

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use slipway_api::{Error, Result};
use slipway_cluster::{Hardware, Machine, Mark};
use slipway_proxmox::{Config, Upload};
use slipway_proxmox_vm::config::{CDROM_SLOTS, Drive, is_template, slots};
use slipway_proxmox_vm::edit::{CloudInitData, CloudInitDrive, ConfigEdit, DiskSpec};
use slipway_proxmox_vm::{CloneSpec, VmConfig, VmSpec, WantedConfig};
use slipway_wait::Deadline;

use crate::changes::{UNLIMITED, with_config};
use crate::config::hardware_of;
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
        if let System::Template { dns_servers, .. } = &self.settings.system
            && !dns_servers.is_empty()
        {
            vm.keys.set(
                "nameserver",
                Vec::from_iter(dns_servers.iter().map(ToString::to_string)).join(" "),
            );
        }
        vm.keys.set("citype", "nocloud");
        // An empty drive takes the place of the template's, on a bus that its kernel can read.
        let data = CloudInitData::KeptSeed(String::new());
        let has_drive =
            Drive::with_cloud_init_data(current).is_some() || empty_drive(current).is_none();
        vm.cloud_init = has_drive.then_some(CloudInitDrive { slot: None, data });
        vm.edit(id, current)
    }

    fn disks(&self) -> Vec<DiskSpec> {
        Vec::new()
    }

    fn manages_cdrom(&self, _: &Config, _: &str) -> bool {
        false
    }
}

/// Kernels for clouds may lack IDE and SATA, so SCSI comes first.
fn empty_drive(config: &Config) -> Option<String> {
    slots(CDROM_SLOTS).filter(|it| config.property(it, "file").as_deref() == Some("none")).last()
}

impl VmSettings {
    fn source(&self) -> Result<CloneSpec, String> {
        let System::Template { source: Some(source), .. } = &self.system else {
            return Err("No template is set to clone a new machine from.".into());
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
                let names = names.unwrap_or("none that this login may see".into());
                return Ok(Some(format!("Proxmox has no template {label:?}. It has {names}.")));
            }
        };
        let config = self.proxmox.client.qemu(&found.node, found.vmid).snapshot().await?.config;
        let (size, wanted) = (hardware_of(&config, found.vmid).disk, self.settings.disk);
        Ok(if !is_template(&config) {
            Some(format!("VM {} is not a template.", found.vmid))
        } else {
            (size > wanted).then(|| {
                format!("The disk of the template {label:?} has {size} GiB, and cannot shrink to {wanted}. Raise `machine.disk`.")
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
        let network = slipway_proxmox::retry(deadline, "its network data").run(read).await?;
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
            let slot = empty_drive(&vm.config).ok_or("it has no drive for its user data")?;
            config.keys.set(&slot, format!("{file},media=cdrom"));
            Ok(with_config(spec, config))
        })
        .await
    }
}
