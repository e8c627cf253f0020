//! What a configuration asks for, where that is not what it says.

use slipway_plugin::{Context, Diagnostic, Intent, Partial, Path};
use slipway_proxmox::Properties;
use slipway_proxmox_vm::config::keeping_pinned_version;

use crate::provider::Proxmox;
use crate::vm::bpg::{Dialect, password};
use crate::vm::defaults::Origin;
use crate::vm::devices::compute::Cpu;
use crate::vm::devices::disk::Disk;
use crate::vm::devices::system::OperatingSystem;
use crate::vm::model::Vm;
use crate::vm::values::{Setting, Word, given};

pub async fn interpret(intent: &mut Intent<Vm>, proxmox: Option<&Proxmox>, cx: &Context) {
    let is_bpg = Dialect::of(cx) == Dialect::Bpg;
    if is_bpg {
        intent.take_defaults();
        intent.take_blank_as_unset();
    }
    if is_bpg || cx.is_upstream_state() {
        intent.manage_once_written(Vm::NETWORK_DEVICE);
        intent.manage_once_written(Vm::NUMA);
        intent.manage_once_written(Vm::VGA);
    }
    if cx.is_upstream_state() {
        intent.leave_alone_unless_written(Vm::DISK);
    }
    let is_blank = Origin::recall(cx) == Some(Origin::Blank);
    if is_blank {
        intent.manage(Vm::CPU);
        intent.manage(Vm::MEMORY);
    }
    password::mask(intent, cx);
    as_the_server_takes_it(intent, cx);
    keep_sizes_of_borrowed_disks(intent, cx);
    if let Some(proxmox) = proxmox {
        take_formats_of_storages(intent, proxmox, cx).await;
    }

    let Some(prior) = intent.prior() else { return };
    let config = intent.config();
    let is_template = prior.is_template() && config.value(Vm::TEMPLATE) != Some(false);
    let systems = config.nested(Vm::OPERATING_SYSTEM);
    let system = systems.first().and_then(|block| block.value(OperatingSystem::TYPE));
    // Unset, the system of a VM that we made gets its default.
    let system = system.or_else(|| OperatingSystem::TYPE.default().filter(|_| is_blank));
    let is_pinned = config.get(Vm::MACHINE).is_some_and(|wanted| {
        let mut stored = prior.as_config();
        system.into_iter().for_each(|system| stored.set("ostype", system));
        let wanted = wanted.unwrap_or_default();
        let pinned = keeping_pinned_version(&stored, &wanted);
        pinned == stored.properties("machine") && pinned != Properties::parse("machine", &wanted)
    });
    if is_template {
        intent.keep(Vm::STARTED);
    }
    if is_pinned {
        intent.keep(Vm::MACHINE);
    }
}

/// Plans what the server is going to store, so that the next plan is empty.
fn as_the_server_takes_it(intent: &mut Intent<Vm>, cx: &Context) {
    let config = intent.config();
    let idle: Vec<_> = config.nested(Vm::DISK).iter().flat_map(Disk::idle_options).collect();
    let mut lists = vec![(Path::from(Vm::BOOT_ORDER), config.value(Vm::BOOT_ORDER))];
    let mut excessive = None;
    for cpu in config.nested(Vm::CPU) {
        lists.push((cpu.path(Cpu::FLAGS), cpu.value(Cpu::FLAGS)));
        // A host with the older cgroups stores more.
        let stored = intent.prior().and_then(|prior| prior.cpu.as_ref()?.units);
        let units = cpu.value(Cpu::UNITS);
        excessive =
            (units > Some(Cpu::MOST_UNITS) && units != stored).then(|| cpu.path(Cpu::UNITS));
    }

    idle.iter().for_each(|(path, _)| intent.put_nested(path, &false));
    for (path, items) in lists {
        if let Some(apart) = items.and_then(|items| Vec::<Word>::parse(&items.print())) {
            intent.put_nested(&path, &apart);
        }
    }
    if let Some(path) = excessive {
        intent.put_nested(&path, &Cpu::MOST_UNITS);
        let detail = format!("Proxmox treats any higher value as {}.", Cpu::MOST_UNITS);
        cx.report(Diagnostic::warning("`units` is above the effective maximum", detail).at(path));
    }
}

/// The VM that owns a volume may have grown it.
fn keep_sizes_of_borrowed_disks(intent: &mut Intent<Vm>, cx: &Context) {
    let Some(prior) = intent.prior() else { return };
    let outgrown = |disk: &Partial<'_, Disk>| {
        let old = prior
            .disk
            .iter()
            .find(|old| disk.get(Disk::INTERFACE).as_ref() == Some(&old.interface))?;
        let is_same =
            disk.get(Disk::PATH_IN_DATASTORE)?.is_none_or(|it| Some(it) == old.path_in_datastore);
        (is_same && prior.borrows(old) && disk.value(Disk::SIZE)? < old.size?)
            .then_some((disk.path(Disk::SIZE), old.size?))
    };
    for (path, size) in Vec::from_iter(intent.config().nested(Vm::DISK).iter().filter_map(outgrown))
    {
        intent.put_nested(&path, &size);
        let detail = format!(
            "The volume does not belong to this VM and already has {size} GiB, \
             so it keeps that size."
        );
        cx.report(Diagnostic::warning("`size` is smaller than the disk", detail).at(path));
    }
}

/// The server gives a copy of an image or of a template's disk the format that its storage can hold.
async fn take_formats_of_storages(intent: &mut Intent<Vm>, proxmox: &Proxmox, cx: &Context) {
    let config = intent.config();
    let copied = |disk: &Partial<'_, Disk>| {
        let format = disk.value(Disk::FILE_FORMAT).filter(|format| &**format != "raw")?;
        let has_image = [Disk::IMPORT_FROM, Disk::FILE_ID]
            .into_iter()
            .any(|key| disk.get(key).is_none_or(|image| given(&image).is_some()));
        let slot = disk.get(Disk::INTERFACE)?;
        let old = intent.prior().and_then(|vm| vm.disk.iter().find(|old| old.interface == slot));
        let storage = (disk.get(Disk::DATASTORE_ID)?)
            .or_else(|| old?.datastore_id.clone())
            .or(Disk::DATASTORE_ID.default().filter(|_| has_image))?;
        let is_copy = has_image || config.is_set(Vm::CLONE);
        is_copy.then(|| (disk.path(Disk::FILE_FORMAT), storage, format))
    };
    for (path, storage, format) in Vec::from_iter(config.nested(Vm::DISK).iter().filter_map(copied))
    {
        if !proxmox.cluster.lacks_format(&storage, &format).await {
            continue;
        }
        intent.put_nested(&path, &Word::from("raw"));
        let detail = format!(
            "The storage \"{storage}\" holds only `raw` disks, so the disk is `raw` instead."
        );
        cx.report(Diagnostic::warning(format!("The disk cannot be `{format}`"), detail).at(path));
    }
}
