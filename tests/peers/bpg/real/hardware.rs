//! What a VM is to its guest and its host, however its config spells that.

use std::collections::BTreeSet;

use regex_lite::Regex;
use slipway_lab::proxmox::VmInfo;

/// What the server picks anew for each VM, a rate's padding, and the names of main properties.
const CHANCE: &str =
    r"=BC:24:11(:..){3}|-disk-\d+|uuid=.*|00000$|^(cputype|file|model|enabled|type|source)=";
/// By a key without its number: what the server assumes if the config is silent.
const ASSUMED: &str = "acpi:1 agent:0 agent:fstrim_cloned_disks=0 agent:virtio bios:seabios \
    cores:1 net:firewall=0 numa:0 onboot:0 ostype:other protection:0 scsihw:lsi sockets:1 tablet:1 \
    template:0 vga:std vga:memory=16 memory:512 disk:aio=io_uring disk:backup=1 disk:cache=none \
    disk:discard=ignore disk:iothread=0 disk:replicate=1 disk:ssd=0 ide:size=4M rng:max_bytes=1024 \
    rng:period=1000";

/// Lines such as `net0: tag=10`.
pub fn hardware(vm: &VmInfo) -> BTreeSet<String> {
    let chance = Regex::new(CHANCE).unwrap();
    let mut config = vm.config.clone();
    config.extend(vm.pending.clone());
    config.retain(|key, _| !vm.pending_deletes.contains(key));
    // bpg's provider takes this name off a clone with its first update.
    config.retain(|key, value| key != "name" || !value.starts_with("Copy-of-VM-"));
    let mut lines =
        BTreeSet::from([format!("on {}, in {:?}, runs: {}", vm.node, vm.pool, vm.running)]);
    for (key, value) in &config {
        let kind = match key.trim_end_matches(char::is_numeric) {
            "meta" | "vmgenid" => continue,
            "cipassword" => {
                lines.insert(key.clone());
                continue;
            }
            "boot" => {
                let order = value.trim_start_matches("order=").split(';');
                let present: Vec<_> = order.filter(|slot| config.contains_key(*slot)).collect();
                lines.insert(format!("boot: {present:?}"));
                continue;
            }
            "scsi" | "virtio" | "sata" => "disk",
            kind => kind,
        };
        for property in value.split([',', ';']).map(|it| chance.replace_all(it.trim(), "")) {
            let is_assumed = ASSUMED.split(' ').any(|it| it == format!("{kind}:{property}"));
            lines.extend(
                (!property.is_empty() && !is_assumed).then(|| format!("{key}: {property}")),
            );
        }
    }
    lines
}
