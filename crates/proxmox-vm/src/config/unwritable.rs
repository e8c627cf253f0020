//! The values and combinations that the server refuses to store.

use std::sync::LazyLock;

use regex::Regex;
use slipway_proxmox::{Config, Properties};

use super::drive::Drive;
use super::keys::{mebibytes_of_memory, number, split_list};
use super::machine::is_q35;
use super::slots::split_slot;

const KEYBOARDS: &[&str] = &[
    "da", "de", "de-ch", "en-gb", "en-us", "es", "fi", "fr", "fr-be", "fr-ca", "fr-ch", "hu", "is",
    "it", "ja", "lt", "mk", "nl", "no", "pl", "pt", "pt-br", "sl", "sv", "tr",
];
const X86_FLAGS: &[&str] = &[
    "aes",
    "amd-no-ssb",
    "amd-ssbd",
    "hv-evmcs",
    "hv-tlbflush",
    "ibpb",
    "md-clear",
    "nested-virt",
    "pcid",
    "pdpe1gb",
    "spec-ctrl",
    "ssbd",
    "virt-ssbd",
];
/// Each release of QEMU brings other models, so only these are known without asking the node.
pub(crate) const GENERIC_MODELS: &[&str] =
    &["host", "max", "kvm64", "qemu64", "x86-64-v2", "x86-64-v2-AES", "x86-64-v3", "x86-64-v4"];
const LONGEST_DESCRIPTION: usize = 8192;

static MACHINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(pc|q35|(pc|pc-i440fx|pc-q35)-\d+\.\d.*|virt.*)$").unwrap());
static RANGE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\d+(-\d+)?$").unwrap());

/// Each reason is a clause.
pub(crate) fn why_unwritable(config: &Config) -> Vec<String> {
    config.keys().filter_map(|key| fault(config, key)).collect()
}

fn fault(config: &Config, key: &str) -> Option<String> {
    let (text, own) = (config.get(key)?, config.properties(key));
    match split_slot(key).0 {
        "keyboard" => (!KEYBOARDS.contains(&text)).then(|| {
            format!("the keyboard layout {text:?} is not one of {}", KEYBOARDS.join(", "))
        }),
        "description" => (text.chars().count() > LONGEST_DESCRIPTION)
            .then(|| format!("the description has more than {LONGEST_DESCRIPTION} characters")),
        "machine" => machine(config, &own),
        "cpu" => cpu(config, &own),
        "affinity" => not_ranges(text, "the CPU affinity"),
        "balloon" => {
            let (least, memory) = (number(config, key)?, mebibytes_of_memory(config));
            (least > memory).then(|| {
                format!(
                    "the minimum memory for ballooning, {least} MiB, is more than the VM's \
                     memory of {memory} MiB"
                )
            })
        }
        "vga" => own
            .get("type")
            .filter(|kind| *kind == "none" || kind.starts_with("serial"))
            .filter(|_| own.get("clipboard") == Some("vnc"))
            .map(|kind| format!("a display of type {kind} has no VNC clipboard")),
        "net" => card(key, &own),
        "numa" => not_ranges(own.get("cpus")?, &format!("the CPUs of {key}")),
        "ipconfig" => [("gw", "ip"), ("gw6", "ip6")]
            .iter()
            .any(|(gateway, address)| own.get(gateway).is_some() && own.get(address).is_none())
            .then(|| {
                format!("{key} has a gateway but no IP address. Set both, or remove the gateway")
            }),
        "efidisk" => (Drive::at(config, key)?.is_unallocated()
            && config.property("amd-sev", "type")? == "snp")
            .then(|| "a VM with SEV-SNP cannot have an EFI disk".into()),
        "ide" | "sata" | "scsi" | "virtio" => speed(key, &own),
        _ => None,
    }
}

fn not_ranges(list: &str, what: &str) -> Option<String> {
    let odd = split_list(list).find(|item| !RANGE.is_match(item))?;
    Some(format!("{odd:?} in {what} is neither a number nor a range such as 2-5"))
}

fn cpu(config: &Config, own: &Properties) -> Option<String> {
    let model = own.get("cputype").unwrap_or_default();
    let is_meant = |known: &&str| known.eq_ignore_ascii_case(&model.replace('_', "-"));
    if let Some(meant) = GENERIC_MODELS.iter().copied().find(is_meant).filter(|it| *it != model) {
        return Some(format!(
            "the CPU type {model:?} is unknown. The right one is spelled {meant:?}"
        ));
    }
    let is_known = |flag: &&str| {
        let name = flag.strip_prefix(['+', '-']);
        name.is_some_and(|name| X86_FLAGS.contains(&name) || config.get("arch") == Some("aarch64"))
    };
    let flag = split_list(own.get("flags")?).find(|flag| !is_known(flag))?;
    Some(format!(
        "the CPU flag {flag:?} is invalid. Use + or - followed by one of {}",
        X86_FLAGS.join(", ")
    ))
}

fn machine(config: &Config, own: &Properties) -> Option<String> {
    if let Some(kind) = own.get("type").filter(|kind| !MACHINE.is_match(kind)) {
        return Some(format!(
            "{kind:?} is not a machine type. Use one such as `pc`, `q35` or `pc-q35-9.2`"
        ));
    }
    match own.get("viommu") {
        Some("intel") if !is_q35(config) => Some("Intel's vIOMMU needs a q35 machine".into()),
        None if own.get("aw-bits").is_some() => {
            Some("the machine has `aw-bits` and no vIOMMU".into())
        }
        _ => None,
    }
}

fn card(key: &str, own: &Properties) -> Option<String> {
    let is_multicast = |mac: &&str| {
        mac.get(..2)
            .and_then(|first| u8::from_str_radix(first, 16).ok())
            .is_some_and(|it| it & 1 == 1)
    };
    match own.get("macaddr").filter(is_multicast) {
        Some(mac) => Some(format!(
            "the MAC address {mac} of {key} is a multicast address. Use one whose first byte is \
             even, such as 02"
        )),
        None => not_ranges(own.get("trunks")?, &format!("the trunks of {key}")),
    }
}

fn speed(slot: &str, own: &Properties) -> Option<String> {
    let has = |name: &str| own.get(name).is_some_and(|limit| limit != "0");
    for total in ["mbps", "iops"] {
        if has(total) && (has(&format!("{total}_rd")) || has(&format!("{total}_wr"))) {
            return Some(format!(
                "{slot} can have a total limit or limits for reads and writes, not both"
            ));
        }
    }
    let lacks_limit = |burst: &&str| has(&format!("{burst}_length")) && !has(burst);
    if let Some(burst) = ["iops_max", "iops_rd_max", "iops_wr_max"].into_iter().find(lacks_limit) {
        return Some(format!("{slot} has a burst length, but no burst limit ({burst})"));
    }
    let mut limits = ["mbps", "mbps_rd", "mbps_wr"].into_iter();
    let lacking = limits.find(|limit| has(&format!("{limit}_max")) && !has(limit))?;
    Some(format!("{slot} has a burst limit, but no regular limit ({lacking})"))
}
