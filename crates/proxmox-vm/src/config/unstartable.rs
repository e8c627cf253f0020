//! The combinations that the server stores, and that it or QEMU then refuses at the start.

use slipway_proxmox::{Config, Properties};

use super::hotplug::Hotplug;
use super::keys::{
    cpu_count, has_modern_usb, is_on, is_switched_on, is_windows, mebibytes_of_memory, number,
    split_list,
};
use super::machine::is_q35;
use super::slots::{slots, split_slot};

const MODELS_OF_32_BITS: &[&str] =
    &["486", "athlon", "coreduo", "kvm32", "pentium", "pentium2", "pentium3", "qemu32"];
const LIMITS: &[&str] = &["iops", "iops_rd", "iops_wr", "mbps", "mbps_rd", "mbps_wr"];
/// What a VM with memory hotplug starts with, before its modules, in MiB.
const FIXED_MEMORY: u64 = 1024;
const OLD_USB_PORTS: u32 = 5;
const LEAST_MTU: u32 = 576;

/// Each reason is a clause.
pub(crate) fn why_unstartable(config: &Config) -> Vec<String> {
    let of_keys = config.keys().filter_map(|key| fault(config, key));
    of_keys.chain(numa_layout(config)).collect()
}

fn fault(config: &Config, key: &str) -> Option<String> {
    let own = config.properties(key);
    let is_set = |name| own.get(name).is_some_and(is_on);
    let when = |holds: bool, why: &str| holds.then(|| why.to_owned());
    let has_ovmf = config.get("bios") == Some("ovmf");
    match split_slot(key).0 {
        "hotplug" if Hotplug::of(config).allows("memory") => memory_hotplug(config),
        "hugepages" => when(!is_switched_on(config, "numa"), "huge pages need NUMA"),
        "vcpus" => {
            let (plugged, all) = (number(config, key)?, cpu_count(config));
            (plugged > all).then(|| {
                format!(
                    "{plugged} vCPUs are set to be plugged in, but sockets times cores is \
                     only {all}"
                )
            })
        }
        "cpu" => match own.get("cputype")? {
            "host" => when(config.get("kvm") == Some("0"), "the CPU type `host` needs KVM"),
            model => {
                when(has_ovmf && MODELS_OF_32_BITS.contains(&model), "OVMF needs a 64-bit CPU type")
            }
        },
        "ivshmem" => when(
            !own.get("size")?.parse().is_ok_and(u64::is_power_of_two),
            "the size of the shared memory must be a power of 2",
        ),
        "watchdog" => when(
            own.get("model") == Some("ib700"),
            "QEMU has no bus for the watchdog model ib700. Use i6300esb",
        ),
        "usb" => (split_slot(key).1? >= OLD_USB_PORTS && !has_modern_usb(config))
            .then(|| format!("{key} needs the operating system l26, or Windows 8 or later")),
        "net" if own.get("model") == Some("ne2k_isa") => {
            Some(format!("QEMU has no bus for the model ne2k_isa of {key}. Use another model"))
        }
        "audio" => when(
            own.get("driver") != Some("none") && !has_spice(config),
            "sound through SPICE needs a display of type qxl or virtio. Change the display, or \
             set the audio driver to `none`",
        ),
        "amd-sev" => when(!has_ovmf, "AMD SEV needs OVMF"),
        "hostpci" => (is_set("pcie") && !is_q35(config))
            .then(|| format!("{key} is on PCI Express, which needs a q35 machine")),
        "virtiofs" => (is_set("expose-acl") && is_windows(config))
            .then(|| format!("{key} exposes ACLs, which Windows guests do not support")),
        "rng" => when(
            own.get("period") == Some("0") && own.get("max_bytes") != Some("0"),
            "the `period` of the random number generator cannot be 0 while `max_bytes` sets a \
             limit",
        ),
        "vga" => when(
            own.get("type") == Some("cirrus") && !["4", "8", "16"].contains(&own.get("memory")?),
            "a Cirrus display must have 4, 8 or 16 MiB of memory",
        ),
        "net" => {
            let mtu: u32 = own.get("mtu")?.parse().ok()?;
            ((2..LEAST_MTU).contains(&mtu) && own.get("model") == Some("virtio"))
                .then(|| format!("the MTU of {key} is below the minimum of {LEAST_MTU}"))
        }
        "ide" | "sata" | "scsi" | "virtio" => disk(key, &own),
        _ => None,
    }
}

fn has_spice(config: &Config) -> bool {
    let display = config.property("vga", "type").unwrap_or_default();
    display.starts_with("qxl") || display.starts_with("virtio")
}

fn disk(slot: &str, own: &Properties) -> Option<String> {
    let is_cached = !matches!(own.get("cache"), None | Some("none" | "directsync"));
    if own.get("aio") == Some("native") && is_cached {
        return Some(format!(
            "{slot} has `native` I/O, which needs the cache mode `none` or `directsync`"
        ));
    }
    let limit = |name: &str| own.get(name).and_then(|it| it.parse().ok()).unwrap_or(0.0);
    let unfit = LIMITS.iter().find(|name| {
        let (steady, burst) = (limit(name), limit(&format!("{name}_max")));
        burst > 0.0 && (steady == 0.0 || steady > burst)
    })?;
    Some(format!(
        "{slot} has a burst limit, which needs a regular limit ({unfit}) that is no higher"
    ))
}

fn memory_hotplug(config: &Config) -> Option<String> {
    let has =
        |bus| config.keys().any(|key| matches!(split_slot(key), (own, Some(_)) if own == bus));
    let needs = match () {
        () if !is_switched_on(config, "numa") => "needs NUMA",
        () if config.get("acpi") == Some("0") && mebibytes_of_memory(config) > FIXED_MEMORY => {
            "needs ACPI"
        }
        () if has("numa") => "cannot be combined with custom NUMA nodes",
        () if has("virtiofs") => "cannot be combined with virtiofs",
        // Pages of a GiB make modules of other sizes.
        () if config.get("hugepages") == Some("1024") => return None,
        () => return module_sizes(mebibytes_of_memory(config)),
    };
    Some(format!("memory hotplug {needs}"))
}

/// Memory comes in 32 modules of 512 MiB, then 32 of twice that, and so on.
fn module_sizes(memory: u64) -> Option<String> {
    if memory < FIXED_MEMORY {
        return Some(format!("memory hotplug needs at least {FIXED_MEMORY} MiB"));
    }
    let mut below = FIXED_MEMORY;
    for module in (0..8 * 32).map(|index| 512 << (index / 32)) {
        if below + module > memory {
            return (below != memory).then(|| {
                format!(
                    "memory hotplug adds memory in fixed-size modules, so use {below} or {} \
                     MiB instead of {memory}",
                    below + module
                )
            });
        }
        below += module;
    }
    None
}

fn numa_layout(config: &Config) -> Option<String> {
    if !is_switched_on(config, "numa") {
        return None;
    }
    let keys: Vec<_> = slots(&[("numa", 8)]).filter(|key| config.has(key)).collect();
    let has_modules = Hotplug::of(config).allows("memory");
    let memory = if has_modules { FIXED_MEMORY } else { mebibytes_of_memory(config) };
    if keys.is_empty() {
        let sockets = number(config, "sockets").unwrap_or(1).max(1);
        return (!(memory << 20).is_multiple_of(sockets) && !config.has("hugepages"))
            .then(|| format!("with NUMA, {sockets} sockets cannot share {memory} MiB evenly"));
    }
    if keys.last() != Some(&format!("numa{}", keys.len() - 1)) {
        return Some("the NUMA nodes must be numbered from numa0 without a gap".into());
    }
    let nodes: Vec<_> = keys.iter().map(|key| config.properties(key)).collect();
    let cpus = nodes.iter().filter_map(|node| node.get("cpus")).flat_map(split_list);
    let last = cpus.filter_map(|range| range.rsplit('-').next()?.parse::<u64>().ok()).max()?;
    let total: f64 = nodes.iter().filter_map(|node| node.get("memory")?.parse::<f64>().ok()).sum();
    let lacks = |name, needed_by: &dyn Fn(&Properties) -> bool| {
        nodes.iter().any(|node| needed_by(node) && node.get(name).is_none())
    };
    Some(match cpu_count(config) {
        count if last >= count => {
            format!(
                "a NUMA node lists CPU {last}, but the VM has only {count} CPUs, numbered from 0"
            )
        }
        _ if total != memory as f64 => {
            format!("the NUMA nodes have {total} MiB in total, but the VM has {memory} MiB")
        }
        _ if lacks("policy", &|node| node.get("hostnodes").is_some()) => {
            "a NUMA node with `hostnodes` needs a `policy`".into()
        }
        _ if lacks("hostnodes", &|_| config.has("hugepages")) => {
            "with huge pages, each NUMA node needs `hostnodes`".into()
        }
        _ => return None,
    })
}
