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

/// Goes by a model's family, since each release of QEMU adds versions of them.
fn is_built_in(model: &str) -> bool {
    let generic = regex!("^(host|max|(kvm|qemu)64|x86-64-v(2|2-AES|3|4)|core2duo|phenom)$");
    let named = regex!(
        "^(Conroe|Penryn|Nehalem|Westmere|(Sandy|Ivy)Bridge|Haswell|Broadwell|Cooperlake|KnightsMill\
         |(Sky|Cascade|Ice)lake-(Client|Server)|(Sapphire|Granite)Rapids|(Sierra|Clearwater)Forest\
         |Opteron_G[1-5]|EPYC(-(Rome|Milan|Genoa|Turin))?)(-(noTSX|IBRS|IBPB|v[0-9]))*$"
    );
    generic.is_match(model) || named.is_match(model) || is_32_bit_cpu(model) || is_arm_cpu(model)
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
