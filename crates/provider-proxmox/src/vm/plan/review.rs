//! What a plan refuses, and what it warns of.

use std::time::Duration;

use slipway_plugin::{Context, Diagnostic, Result};
use slipway_proxmox::Config;
use slipway_proxmox_vm::edit::{ConfigEdit, RootOnly, first_needing_root};
use slipway_proxmox_vm::preflight::{self, ChangeEffects, ChangeForecast};
use slipway_proxmox_vm::{VmSpec, explain_shrinking, slots_to_repair};

use super::consequences::announce;
use crate::provider::Proxmox;
use crate::vm::bpg::Dialect;
use crate::vm::devices::disk::Disk;
use crate::vm::engine::Caller;
use crate::vm::model::Vm;
use crate::vm::values::given;

/// How long a plan waits for the server's view of an update. The apply asks again in any case.
const LOOK_LIMIT: Duration = Duration::from_secs(20);

fn cannot_plan(vm: &Vm, why: &str) -> Diagnostic {
    Diagnostic::error(format!("Cannot plan {}", vm.label()), format!("{why}."))
}

/// `why` says that the node to which a VM is to move does not exist.
fn cannot_move(vm: &Vm, why: &str) -> Diagnostic {
    cannot_plan(vm, why).advise(
        "Correct the node's name. If the node has yet to join the Proxmox cluster, let it join \
         first, for example in an apply with `-target`, and then plan again.",
    )
}

#[derive(Clone, Copy)]
pub(crate) enum Removal {
    Destroy,
    Replace,
}

/// In the plan, so that nothing that depends on the VM is destroyed first.
pub fn refuse_if_protected(vm: &Vm, removal: Removal) -> Result<()> {
    let verb = match removal {
        Removal::Destroy => "destroy",
        Removal::Replace => "replace",
    };
    match vm.protection {
        Some(true) if !vm.is_gone() => Err(Diagnostic::error(
            format!("Cannot {verb} {}", vm.label()),
            "The VM is protected. Turn protection off first: set `protection = false` in a \
             separate apply, or for a `proxmox_vm_qemu`, turn it off in Proxmox.",
        )),
        _ => Ok(()),
    }
}

impl Vm {
    /// As it will be made in the place of another, whose volumes' names do not carry over.
    pub fn successor_spec(mut self) -> VmSpec {
        self.disk.iter_mut().for_each(|disk| disk.path_in_datastore = None);
        self.spec(None, Dialect::Slipway)
    }
}

/// The old VM goes first, so the new one must be able to come.
pub async fn review_replacement(
    successor: Option<VmSpec>,
    prior: &Vm,
    proxmox: Option<&Proxmox>,
) -> Result<()> {
    refuse_if_protected(prior, Removal::Replace)?;
    let Some((successor, proxmox)) = successor.zip(proxmox) else { return Ok(()) };
    proxmox.require_reachable().await?;
    if let Some(why) = proxmox.cluster.unknown_node(&successor.node).await {
        return Err(cannot_move(prior, &why));
    }
    match proxmox.cluster.obstacle_to_successor(&successor).await {
        Ok(Some(why)) => Err(cannot_plan(prior, &why)),
        _ => Ok(()),
    }
}

/// What an apply is going to ask of the engine.
pub(crate) struct Proposal {
    pub spec: VmSpec,
    /// The VM's config, as far as the state tells it.
    pub before: Config,
    pub edit: Result<ConfigEdit, String>,
}

impl Proposal {
    pub fn of(wanted: &Vm, prior: Option<&Vm>, dialect: Dialect) -> Self {
        let before = prior.map(Vm::as_config).unwrap_or_default();
        let edit = match prior {
            // bpg's dialect would name a card that the HCL does not.
            None if wanted.clone.is_none() => wanted.blank_edit(Dialect::Slipway),
            _ => wanted.edit(prior, &before, dialect),
        };
        Self { spec: wanted.spec(prior, dialect), before, edit }
    }
}

/// Refuses what is bound to fail, and warns of what the diff does not show.
pub async fn review(
    wanted: &Vm,
    prior: Option<&Vm>,
    Proposal { spec, before, edit }: Proposal,
    is_complete: bool,
    proxmox: Option<&Proxmox>,
    cx: &Context,
) -> Result<()> {
    let cannot =
        |detail: String| Diagnostic::error(format!("Cannot plan {}", wanted.label()), detail);
    let edit = edit.map_err(|why| cannot(format!("{why}.")))?;
    let pci = wanted.hostpci.iter().map(|it| ("hostpci", "id", [&it.mapping, &it.id]));
    let usb = wanted.usb.iter().map(|it| ("usb", "host", [&it.mapping, &it.host]));
    let mut sourceless =
        pci.chain(usb).filter(|(.., ways)| ways.iter().all(|it| given(it).is_none()));
    if let Some((block, address, _)) = sourceless.next()
        && is_complete
        && (prior.is_some() || wanted.clone.is_none())
    {
        return Err(cannot(format!("A new `{block}` block needs `mapping` or `{address}`.")));
    }
    match prior {
        Some(prior) => review_update(wanted, prior, &before, &edit, cx)?,
        None if is_complete && wanted.clone.is_none() => {
            if let Some(why) = preflight::conflict(&spec, &edit, &[]) {
                return Err(cannot_plan(wanted, &why));
            }
            review_boot_order(wanted, &edit, cx);
        }
        None => {}
    }
    if let Some(proxmox) = proxmox {
        review_login(wanted, &before, &edit, proxmox).await?;
        // A VM that HA has moved may outlive the node that its configuration names.
        if prior.is_none_or(|prior| prior.node_name != wanted.node_name)
            && let Some(why) = proxmox.cluster.unknown_node(&wanted.node_name).await
        {
            if prior.is_some() {
                return Err(cannot_move(wanted, &why));
            }
            let detail = format!(
                "Creating the VM may fail, because {why}. Correct the node's name, unless the \
                 node joins the cluster earlier in the same apply."
            );
            let summary = format!("The node of {} is not in the Proxmox cluster", wanted.label());
            cx.report(Diagnostic::warning(summary, detail));
            // The other checks would ask that node.
            proxmox.cluster.warn_of_abandoned(&spec, &Caller::new(cx)).await;
            return Ok(());
        }
    }

    let (cluster, caller) = (proxmox.map(|proxmox| &proxmox.cluster), Caller::new(cx));
    let Some(prior) = prior else {
        let Some(cluster) = cluster else { return Ok(()) };
        let obstacle = match wanted.clone {
            None if is_complete => cluster.obstacle_to_blank(&spec, &edit).await,
            _ => cluster.obstacle_in_source(&spec, is_complete, &caller).await,
        };
        if let Some(why) = obstacle {
            return Err(cannot_plan(wanted, &why));
        }
        cluster.warn_of_abandoned(&spec, &caller).await;
        return Ok(());
    };
    // The state has only what the configuration mentions, and knows nothing of storages.
    let (record, mut effects) = (prior.record(), ChangeEffects::assuming(before, edit));
    if let Some(cluster) =
        cluster.filter(|_| preflight::needs_a_look(&spec, &record, &effects.edit))
    {
        let look = cluster.forecast_change(&spec, &record, &caller);
        match cx.deadline(LOOK_LIMIT).race("the VM", look).await {
            Ok(Ok(ChangeForecast::Fails(why))) => return Err(cannot_plan(wanted, &why)),
            Ok(Ok(ChangeForecast::Works(seen))) => effects = *seen,
            _ => {}
        }
    }
    announce(wanted, prior, &effects, cx)
}

/// Refuses what the provider's login cannot do.
async fn review_login(
    wanted: &Vm,
    before: &Config,
    edit: &ConfigEdit,
    proxmox: &Proxmox,
) -> Result<()> {
    let cannot =
        |detail: String| Diagnostic::error(format!("Cannot plan {}", wanted.label()), detail);
    proxmox.require_reachable().await?;
    if let Some((key, why)) =
        first_needing_root(before, edit).filter(|_| !proxmox.cluster.client.credentials().is_root())
    {
        let argument = root_only_argument(&key, why);
        return Err(cannot(format!("Proxmox lets only root@pam set or remove {argument}."))
            .advise(
                "Set the provider's `username` to root@pam, with its `password`: an API \
                 token never counts as root, even if it belongs to root.",
            ));
    }
    if let Some(import) = edit.steps.ssh_imports.first().filter(|_| !proxmox.cluster.has_ssh()) {
        let detail =
            format!("The API cannot import {}, which has the content type `iso`.", import.image);
        return Err(cannot(detail).at(Vm::DISK).advise(
            "Set `ssh.username` in the provider block. To do without SSH, store the image \
             with `content_type = \"import\"` and use `import_from` instead.",
        ));
    }
    Ok(())
}

/// The argument that stands for a key that only root may set.
fn root_only_argument(key: &str, why: RootOnly) -> String {
    let use_mapping = ". To do without root, use a resource `mapping`, which needs only the \
                       privilege Mapping.Use";
    let argument = match (why, key) {
        (RootOnly::PciDevice, _) => return format!("`id` or `rom_file` of {key}{use_mapping}"),
        (RootOnly::UsbDevice, _) => return format!("`host` of {key}{use_mapping}"),
        (RootOnly::SerialDevice, _) => return format!("a host device on {key}"),
        (RootOnly::HostPath, _) => return format!("a host path on {key}"),
        (RootOnly::Always, "args") => "kvm_arguments",
        (RootOnly::Always, "affinity") => "cpu.affinity",
        (RootOnly::Always, "arch") => "cpu.architecture",
        (RootOnly::Always, "hookscript") => "hook_script_file_id",
        (RootOnly::Always, "hugepages") => "memory.hugepages",
        (RootOnly::Always, "keephugepages") => "memory.keep_hugepages",
        (RootOnly::Always, "ivshmem") => "memory.shared",
        (RootOnly::Always, "amd-sev") => "amd_sev",
        (RootOnly::Always, other) => other,
    };
    format!("`{argument}`")
}

fn review_boot_order(wanted: &Vm, edit: &ConfigEdit, cx: &Context) {
    let order = edit.after.property("boot", "order").unwrap_or_default();
    if let Some(slot) = preflight::absent_boot_device(edit) {
        let detail = "Proxmox accepts this for a new VM, but rejects any later change to the \
             boot order that still names the device. Remove the device from the boot \
             order, or add it to the VM.";
        let warning = Diagnostic::warning(format!("The VM has no device {slot} to boot"), detail);
        cx.report(warning.at(Vm::BOOT_ORDER));
    }
    let cdrom = wanted.cdrom.as_ref().filter(|cdrom| cdrom.holds_talos());
    if !wanted.disk.is_empty()
        && cdrom.is_some_and(|cdrom| order.split(';').next() == given(&cdrom.interface))
    {
        let detail = "The Talos ISO halts when it finds Talos installed, so this VM would not \
             come up after its next start. Put the disk first in `boot_order`. While \
             the disk is empty, the VM still boots from the ISO.";
        cx.report(Diagnostic::warning("The VM boots from its CD-ROM first", detail).at(Vm::CDROM));
    }
}

fn review_update(
    wanted: &Vm,
    prior: &Vm,
    before: &Config,
    edit: &ConfigEdit,
    cx: &Context,
) -> Result<()> {
    let label = prior.label();
    if prior.is_template() && !wanted.is_template() {
        return Err(Diagnostic::invalid("A template cannot become a VM again. Clone it instead.")
            .at(Vm::TEMPLATE));
    }
    if let Some(why) = preflight::forbidden_removal(&prior.record(), before, edit) {
        return Err(cannot_plan(prior, &why).at(Vm::PROTECTION));
    }
    // Any other device may be one that a clone inherited, which only the server knows.
    let is_removed = |slot: &&str| edit.steps.unplug.contains(*slot);
    if let Some(slot) = preflight::absent_boot_device(edit).filter(is_removed) {
        return Err(cannot_plan(prior, &preflight::explain_boot_device(slot)).at(Vm::BOOT_ORDER));
    }
    for (index, disk) in wanted.disk.iter().enumerate() {
        let Some(old) = prior.disk.iter().find(|old| old.interface == disk.interface) else {
            continue;
        };
        let (slot, path) = (&disk.interface, slipway_plugin::Path::from(Vm::DISK).index(index));
        if let (Some(new), Some(old)) = (disk.size, old.size)
            && new < old
        {
            let detail = format!("{}.", explain_shrinking(slot, old, new));
            return Err(Diagnostic::error("A disk cannot shrink", detail).at(Disk::SIZE).at(path));
        }
        if given(&old.import_from).is_some()
            && given(&disk.import_from).is_some()
            && disk.import_from != old.import_from
        {
            let detail = format!(
                "{slot} of {label} keeps its data. To start from the new image, replace the VM \
                 with `-replace`, which deletes its disks."
            );
            cx.report(
                Diagnostic::warning("`import_from` applies only to a new disk", detail).at(path),
            );
        }
    }
    Ok(())
}

/// Whether the plan needs an update even if no argument has changed. It also says why.
pub fn announce_repair(label: &str, cx: &Context) -> bool {
    let slots = slots_to_repair(&Caller::new(cx));
    for slot in &slots {
        let detail = "The disk was moved or resized while a change to it was pending, so the \
             VM's next start would bring back the old volume or size. Apply this plan \
             before the VM is stopped.";
        let summary = format!("Applying this plan repairs the pending change to {slot} of {label}");
        cx.report(Diagnostic::warning(summary, detail));
    }
    !slots.is_empty()
}
