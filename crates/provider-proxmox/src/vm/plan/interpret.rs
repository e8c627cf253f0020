//! What a configuration asks for, where that is not what it says.

use slipway_plugin::{Context, Diagnostic, Intent, Path};

use crate::vm::bpg::{Dialect, password};
use crate::vm::devices::compute::Cpu;
use crate::vm::devices::disk::Disk;
use crate::vm::model::Vm;
use crate::vm::translate::is_pinned_form;
use crate::vm::values::{Setting, Word};

pub fn interpret(intent: &mut Intent<Vm>, cx: &Context) {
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
    password::mask(intent, cx);
    as_the_server_takes_it(intent, cx);

    let Some(prior) = intent.prior() else { return };
    let is_template = prior.is_template() && intent.config().value(Vm::TEMPLATE) == Some(true);
    let is_pinned = intent.config().get(Vm::MACHINE).is_some_and(|wanted| {
        wanted != prior.machine
            && prior.operating_system.is_some()
            && is_pinned_form(&prior.as_config(), wanted.as_deref().unwrap_or_default())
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
        let detail = format!("Proxmox takes it as {}.", Cpu::MOST_UNITS);
        cx.report(Diagnostic::warning("`units` is more than can take effect", detail).at(path));
    }
}
