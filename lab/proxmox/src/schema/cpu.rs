//! The CPU models and flags that a VM may have, after qemu-server's `CPUConfig.pm`.

use super::{Map, regex};

const FLAGS: &str = "nested-virt, md-clear, pcid, spec-ctrl, ssbd, ibpb, virt-ssbd, amd-ssbd, \
    amd-no-ssb, pdpe1gb, hv-tlbflush, hv-evmcs, aes";

pub(crate) fn is_32_bit_cpu(model: &str) -> bool {
    regex!("^(486|pentium[23]?|coreduo|athlon|(kvm|qemu)32)$").is_match(model)
}

pub(crate) fn is_arm_cpu(model: &str) -> bool {
    regex!("^(a64fx|cortex-a[0-9]+|neoverse-[nv][0-9])$").is_match(model)
}

/// By vendor: each family's name, and the endings that make its other models.
const FAMILIES: [(&str, &[&str]); 3] = [
    (
        "default",
        &[
            "host",
            "max",
            "kvm32",
            "kvm64",
            "qemu32",
            "qemu64",
            "x86-64-v2 AES",
            "x86-64-v3",
            "x86-64-v4",
        ],
    ),
    (
        "GenuineIntel",
        &[
            "486",
            "pentium",
            "pentium2",
            "pentium3",
            "coreduo",
            "core2duo",
            "Conroe",
            "Penryn",
            "KnightsMill",
            "Nehalem IBRS",
            "Westmere IBRS",
            "SandyBridge IBRS",
            "IvyBridge IBRS",
            "Haswell IBRS noTSX noTSX-IBRS",
            "Broadwell IBRS noTSX noTSX-IBRS",
            "Skylake-Client IBRS noTSX-IBRS v4",
            "Skylake-Server IBRS noTSX-IBRS v4 v5",
            "Cascadelake-Server noTSX v2 v4 v5",
            "Cooperlake v2",
            "Icelake-Client noTSX",
            "Icelake-Server noTSX v3 v4 v5 v6 v7",
            "SapphireRapids v2 v3 v4",
            "GraniteRapids v2 v3",
            "SierraForest v2 v3",
            "ClearwaterForest",
        ],
    ),
    (
        "AuthenticAMD",
        &[
            "athlon",
            "phenom",
            "Opteron_G1",
            "Opteron_G2",
            "Opteron_G3",
            "Opteron_G4",
            "Opteron_G5",
            "EPYC IBPB v3 v4 v5",
            "EPYC-Rome v2 v3 v4 v5",
            "EPYC-Milan v2 v3",
            "EPYC-Genoa v2",
            "EPYC-Turin",
        ],
    ),
];

/// The name and the vendor of each model that an x86 node lists.
pub(crate) fn cpu_models() -> impl Iterator<Item = (String, &'static str)> {
    FAMILIES.into_iter().flat_map(|(vendor, families)| {
        families.iter().flat_map(move |family| {
            let (name, endings) = family.split_once(' ').unwrap_or((family, ""));
            let others = endings.split_whitespace().map(move |ending| format!("{name}-{ending}"));
            others.chain([name.to_owned()]).map(move |model| (model, vendor))
        })
    })
}

fn is_built_in(model: &str) -> bool {
    is_arm_cpu(model) || cpu_models().any(|(name, _)| name == model)
}

pub(super) fn check(cpu: &Map) -> Result<(), String> {
    let model = cpu.get("cputype").ok_or("CPU is missing cputype")?;
    if !model.starts_with("custom-") && !is_built_in(model) {
        return Err(format!(
            "Built-in cputype '{model}' is not defined (missing 'custom-' prefix?)"
        ));
    }
    let mut flags = cpu.get("flags").into_iter().flat_map(|flags| flags.split(';'));
    if flags.any(|flag| FLAGS.split(", ").all(|known| known != &flag[1..])) {
        return Err(format!("VM-specific CPU flags must be a subset of: {FLAGS}"));
    }
    if cpu.contains_key("reported-model") {
        return Err("Property 'reported-model' not allowed in VM-specific CPU config.".into());
    }
    Ok(())
}
