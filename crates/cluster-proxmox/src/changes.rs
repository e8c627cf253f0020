//! Creating, changing and deleting one VM.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_cluster::{Hardware, Machine, Mark, Power};
use slipway_proxmox::{Config, Qemu};
use slipway_proxmox_vm::config::{Drive, split_slot};
use slipway_proxmox_vm::{
    Naming, ObservedVm, PowerState, VmConfig, VmDeletion, VmIdentity, VmLookup, VmRecord, VmSpec,
    mark_of,
};
use slipway_wait::Deadline;
use uuid::Uuid;

use crate::config::has_host_devices;
use crate::disks::{free_slot, slot_of};
use crate::marks::{deleted, vm_id};
use crate::{ProxmoxPool, System};

/// A control plane stops its pods for about 45 seconds, and then the rest.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(180);
const NO_GRACE: Duration = Duration::from_secs(1);
/// The caller's deadline bounds each step.
pub(crate) const UNLIMITED: Duration = Duration::MAX;

fn uuid_of(mark: &Mark) -> Result<Uuid> {
    mark.uuid.parse().map_err(|_| Error::invalid(format!("{:?} is not a UUID", mark.uuid)))
}

fn record_of(machine: &Machine) -> Result<VmRecord> {
    let (uuid, name) = (Some(uuid_of(&machine.mark)?), Some(machine.mark.name.clone()));
    Ok(VmRecord {
        identity: VmIdentity { id: vm_id(machine)?, uuid, name },
        node: machine.host.clone(),
        seen_on: None,
        pool: None,
        running: None,
        is_template: false,
        is_protected: false,
        volumes: Default::default(),
        boot_order: Vec::new(),
        seed_iso: None,
        has_seed_data: false,
    })
}

impl ProxmoxPool {
    pub(crate) async fn create_vm(
        &self,
        mark: &Mark,
        host: &str,
        hardware: &Hardware,
        deadline: &Deadline,
    ) -> Result<Machine> {
        let mark = &Mark { own_settings: self.settings.own_settings(), ..mark.clone() };
        let base = match &self.settings.system {
            System::Image(image) => {
                let config =
                    self.settings.blank_vm(mark, hardware, image).map_err(Error::refused)?;
                VmSpec::new(host, config, UNLIMITED)
            }
            System::Template { .. } => self.clone_spec(mark, host, hardware)?,
        };
        let spec = VmSpec {
            name: Naming::Named(mark.name.clone()),
            uuid: Some(uuid_of(mark)?),
            pool: self.settings.resource_pool.clone(),
            power: PowerState::Stopped,
            ..base
        };
        let vm = self.proxmox.create_vm(&spec, &self.caller(deadline)).await?;
        Ok(Machine {
            id: vm.id.to_string(),
            has_host_devices: has_host_devices(&vm.config),
            host: vm.node,
            power: Power::Off,
            mark: mark.clone(),
            hardware: hardware.clone(),
        })
    }

    pub(crate) async fn power_on(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        self.change(machine, deadline, |_, spec| Ok(VmSpec { power: PowerState::Running, ..spec }))
            .await
    }

    pub(crate) async fn power_off(
        &self,
        machine: &Machine,
        is_graceful: bool,
        deadline: &Deadline,
    ) -> Result<()> {
        let stopped = |_: &ObservedVm, mut spec: VmSpec| {
            spec.timeouts.shut_down = if is_graceful { SHUTDOWN_GRACE } else { NO_GRACE };
            Ok(VmSpec { power: PowerState::Stopped, ..spec })
        };
        self.change(machine, deadline, stopped).await
    }

    pub(crate) async fn eject_image(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        let (mut config, mut images) = (VmConfig::default(), Vec::new());
        let ejected = |vm: &ObservedVm, spec| {
            for (slot, file) in self.settings.own_images(&vm.config) {
                config.keys.set(&slot, "none,media=cdrom");
                images.push((vm.node.clone(), file));
            }
            Ok(with_config(spec, config))
        };
        self.change(machine, deadline, ejected).await?;
        // Other VMs may need a boot image, and no other this one's user data.
        for (host, file) in images.iter().filter(|(_, it)| it.name.contains(&machine.mark.uuid)) {
            self.proxmox.delete_file(host, file, deadline).await?;
        }
        Ok(())
    }

    pub(crate) async fn resize_vm(
        &self,
        machine: &Machine,
        to: &Hardware,
        deadline: &Deadline,
    ) -> Result<()> {
        let resized = |vm: &ObservedVm, spec| {
            Ok(with_config(spec, self.settings.resized(&vm.config, vm.id, to)?))
        };
        self.change(machine, deadline, resized).await
    }

    pub(crate) async fn configure_vm(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        let own = self.settings.own_settings();
        // In between, the VM may have the old ones or the new.
        let mark = self
            .rewrite_mark(machine, &|mark| mark.own_settings.extend(own.clone()), deadline)
            .await?;
        let configured = |vm: &ObservedVm, spec: VmSpec| {
            let spec =
                VmSpec { pool: self.settings.resource_pool_of(&mark, vm.pool.clone()), ..spec };
            Ok(with_config(spec, self.settings.configured(&vm.config, &mark)))
        };
        self.change(machine, deadline, configured).await?;
        self.rewrite_mark(machine, &|mark| mark.own_settings.clone_from(&own), deadline)
            .await
            .map(drop)
    }

    pub(crate) async fn migrate_vm(
        &self,
        machine: &Machine,
        host: &str,
        deadline: &Deadline,
    ) -> Result<()> {
        self.change(machine, deadline, |_, spec| Ok(VmSpec { node: host.into(), ..spec })).await
    }

    pub(crate) async fn delete_vm(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        let how = VmDeletion {
            grace: None,
            purges: true,
            deletes_unreferenced_disks: false,
            limit: UNLIMITED,
        };
        let mut record = record_of(machine)?;
        // A clone that was never finished has only its name to go by.
        if machine.mark.id.is_none() {
            let name = Some(mark_of(uuid_of(&machine.mark)?));
            let identity = VmIdentity { uuid: None, name, ..record.identity.clone() };
            let unfinished = VmRecord { identity, ..record.clone() };
            self.proxmox.delete_vm(&unfinished, &how, &self.caller(deadline)).await?;
        }
        // An imported VM may have the ISO of user data that `proxmox_vm` gave it.
        if self.settings.name.number_of(&machine.mark.name).is_none()
            && let Ok((_, seen)) = self.locate(machine).await
        {
            let seed = Drive::with_cloud_init_data(&seen.config).filter(|(_, it)| it.is_seed());
            record.seed_iso = seed.map(|(_, it)| it.volume.to_string());
        }
        self.proxmox.delete_vm(&record, &how, &self.caller(deadline)).await
    }

    pub(crate) async fn ask_agent(&self, machine: &Machine) -> Result<Option<Ipv4Addr>> {
        let (qemu, seen) = self.locate(machine).await?;
        reported_address(&qemu, &seen.live).await
    }

    pub(crate) async fn reassign_disks(
        &self,
        names: &[String],
        from: &Machine,
        to: &Machine,
        deadline: &Deadline,
    ) -> Result<()> {
        let retry = |what: &str| slipway_proxmox::retry(deadline, what);
        let heir = retry("the new VM").run(|| self.locate(to)).await?.0;
        self.migrate_vm(from, &heir.node, deadline).await?;
        for name in names {
            let reassign = || async {
                let ((source, held), (target, seen)) =
                    tokio::try_join!(self.locate(from), self.locate(to))?;
                let slot = match (slot_of(&held.config, name), slot_of(&seen.config, name)) {
                    (Some(slot), None) => slot,
                    (None, Some(_)) => return Ok(()),
                    (Some(_), Some(_)) => {
                        return Err(Error::refused(
                            "both the old and the new VM have a disk with that name",
                        ));
                    }
                    // The task of a try whose reply was lost may be between its two writes.
                    (None, None) => {
                        return Err(Error::new(
                            Kind::Busy,
                            "neither the old nor the new VM has that disk",
                        ));
                    }
                };
                // Its options may suit no other bus.
                let free = free_slot(&seen.config, split_slot(&slot).0);
                let free =
                    free.ok_or_else(|| Error::refused("the new VM has no free disk slot"))?;
                // An imported disk is known by its slot, which is about to change.
                if held.config.property(&slot, "serial").is_none() {
                    let mut named = held.config.clone();
                    named.edit(&slot, |it| it.set("serial", name));
                    source
                        .configure(&held, held.config.changes_to(&named))
                        .await?
                        .finish(deadline)
                        .await?;
                    return Err(Error::new(
                        Kind::Stale,
                        "Slipway has just set the disk's serial number, and moves it next",
                    ));
                }
                source
                    .reassign_disk(&held, &slot, (target.id, &free), &seen)
                    .await?
                    .finish(deadline)
                    .await
            };
            let moved = retry(&format!("the disk {name} to move")).run(reassign).await;
            moved
                .map_err(|it| it.context(format!("cannot move the disk {name} to VM {}", to.id)))?;
        }
        Ok(())
    }

    /// `wanted` is given the spec of the VM as it is.
    pub(crate) async fn change(
        &self,
        machine: &Machine,
        deadline: &Deadline,
        wanted: impl FnOnce(&ObservedVm, VmSpec) -> Result<VmSpec, String>,
    ) -> Result<()> {
        let (record, caller) = (record_of(machine)?, self.caller(deadline));
        let read = || async {
            match self.proxmox.read_vm(&record, false, &caller).await? {
                VmLookup::Found(vm) => Ok(vm),
                VmLookup::Unclear => Err(Error::new(Kind::Busy, "the VM is locked")),
                VmLookup::Gone | VmLookup::IdReused => Err(deleted(machine)),
            }
        };
        let vm = slipway_proxmox::retry(deadline, record.label()).run(read).await?;
        let mut spec = VmSpec::new(&vm.node, VmConfig::default(), UNLIMITED);
        spec.pool.clone_from(&vm.pool);
        spec.power =
            if vm.running == Some(true) { PowerState::Running } else { PowerState::Stopped };
        // Only the pool may restart a node, since it checks the quorum and drains first.
        spec.restart.is_allowed = false;
        spec.timeouts.shut_down = SHUTDOWN_GRACE;
        let spec = wanted(&vm, spec).map_err(Error::refused)?;
        self.proxmox.change_vm(&spec, &vm.record(), &caller).await.map(drop)
    }
}

pub(crate) fn with_config(spec: VmSpec, config: VmConfig) -> VmSpec {
    VmSpec { config: std::sync::Arc::new(config), ..spec }
}

/// The IPv4 address that the guest agent reports for the first card.
pub(crate) async fn reported_address(qemu: &Qemu<'_>, config: &Config) -> Result<Option<Ipv4Addr>> {
    let interfaces = match qemu.interfaces().await {
        Err(error) if error.kind == Kind::Denied => return Err(error),
        Err(silence) => return Err(silence.with_kind(Kind::Unavailable)),
        Ok(interfaces) => interfaces,
    };
    let mac = config.property("net0", "macaddr").unwrap_or_default();
    let cards = interfaces.iter().filter(|it| it.hardware_address.eq_ignore_ascii_case(&mac));
    Ok(cards.flat_map(|it| it.addresses()).find_map(|address| match address {
        IpAddr::V4(address) if !address.is_link_local() => Some(address),
        _ => None,
    }))
}
