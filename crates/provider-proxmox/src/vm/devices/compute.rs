//! Processors and memory.

use slipway_plugin::Model;

use crate::vm::link::{Device, Link};
use crate::vm::values::{EMPTY, Word, no_blank_items, slot_on};

pub const NUMA_SLOTS: &[(&str, u32)] = &[("numa", 8)];

#[derive(Model, Clone, Default)]
pub(crate) struct Cpu {
    /// The emulated CPU architecture. Only `root@pam` may set it. Defaults to the host's
    /// architecture. A change restarts a running VM.
    #[tf(default = "", one_of = &["", "x86_64", "aarch64"])]
    pub architecture: Option<String>,
    /// The number of cores in each socket. A change restarts a running VM.
    #[tf(default = 1, range = 1..=2304)]
    pub cores: Option<u32>,
    /// The number of CPU sockets. A change restarts a running VM.
    #[tf(default = 1, range = 1..=16)]
    pub sockets: Option<u32>,
    /// The emulated CPU model, such as `host` or `x86-64-v2-AES`. Talos needs at least `x86-64-v2`.
    /// A change restarts a running VM.
    #[tf(default = "qemu64")]
    pub r#type: Option<Word>,
    /// CPU flags to turn on or off, such as `+aes` or `-pcid`. Unset by default. A change restarts
    /// a running VM.
    #[tf(default = EMPTY, check = no_blank_items)]
    pub flags: Option<Vec<Word>>,
    /// The number of vCPUs that are plugged in, out of `sockets` times `cores`. 0 plugs in all of
    /// them. A change restarts a running VM, unless `hotplug` includes `cpu`. Even then, a decrease
    /// restarts the VM if the guest does not release the CPUs.
    #[tf(default = 0, range = 0..=2304)]
    pub hotplugged: Option<u32>,
    /// The most CPU time that the VM may use, as a number of host CPUs. 0 means no limit. A change
    /// needs no restart.
    #[tf(default = 0, range = 0..=128)]
    pub limit: Option<f64>,
    /// The VM's CPU weight relative to other VMs on its node. 0 uses Proxmox's default, and Proxmox
    /// treats any value above 10000 as 10000. With `proxmox_virtual_environment_vm`, a change made
    /// outside Terraform is not reset to the default. A change needs no restart.
    #[tf(default = 0, range = 0..=262_144)]
    pub units: Option<u32>,
    /// Whether NUMA is enabled for the guest. A change restarts a running VM.
    #[tf(default = false)]
    pub numa: Option<bool>,
    /// The host CPUs that the VM may run on, such as `0-3,8`. Only `root@pam` may set it. Without
    /// it, the VM may run on any. A change restarts a running VM.
    #[tf(default = "")]
    pub affinity: Option<String>,
}

impl Cpu {
    pub const MOST_UNITS: u32 = 10_000;
    pub const KEYS: &[&str] =
        &["cores", "sockets", "cpu", "arch", "vcpus", "cpulimit", "cpuunits", "numa", "affinity"];

    pub fn link(&mut self, link: &mut Link) {
        link.key(&mut self.architecture, "arch", "");
        link.stated_key(&mut self.cores, "cores", 1);
        link.stated_key(&mut self.sockets, "sockets", 1);
        link.properties("cpu").with(&mut self.flags, "flags", []).custom(
            &mut self.r#type,
            "cputype",
            |model| model.unwrap_or("kvm64").into(),
            |model| Some(model.to_string()),
        );
        if let Some(model) = self.r#type.as_ref().filter(|_| link.spells_out("cpu", false)) {
            link.draft.config.edit("cpu", |cpu| cpu.set("cputype", &**model));
        }
        // The server refuses flags without a model.
        if link.draft.config.has("cpu") && link.draft.config.property("cpu", "cputype").is_none() {
            link.draft.config.edit("cpu", |cpu| cpu.set("cputype", "kvm64"));
        }
        link.key(&mut self.hotplugged, "vcpus", 0u32);
        link.key(&mut self.limit, "cpulimit", 0);
        link.key(&mut self.units, "cpuunits", 0u32);
        link.explicit_key(&mut self.numa, "numa", false);
        link.key(&mut self.affinity, "affinity", "");
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct Memory {
    /// The VM's memory, in MiB. A change restarts a running VM, unless `hotplug` includes `memory`.
    /// Even then, a decrease restarts the VM if the guest does not release the memory.
    #[tf(default = 512, range = 16..=268_435_456)]
    pub dedicated: Option<u32>,
    /// The minimum memory that ballooning leaves to the guest, in MiB. 0 disables the balloon
    /// device. A change to or from 0 restarts a running VM, and any other change needs no restart.
    #[tf(default = 0)]
    pub floating: Option<u32>,
    /// The size of the memory that is shared with the host (ivshmem), in MiB. 0 means none. Only
    /// `root@pam` may set it. A change restarts a running VM.
    #[tf(default = 0)]
    pub shared: Option<u32>,
    /// The size of the huge pages that back the VM's memory, in MiB, or `any`. Only `root@pam` may
    /// set it. Without it, huge pages are not used. A change restarts a running VM.
    #[tf(default = "", one_of = &["", "2", "1024", "any"])]
    pub hugepages: Option<String>,
    /// Whether the huge pages stay reserved after the VM stops. Only `root@pam` may set it. A
    /// change restarts a running VM.
    #[tf(default = false)]
    pub keep_hugepages: Option<bool>,
}

impl Memory {
    pub const KEYS: &[&str] = &["memory", "balloon", "ivshmem", "hugepages", "keephugepages"];

    pub fn link(&mut self, link: &mut Link) {
        link.properties("memory").explicit(&mut self.dedicated, "current", 512u32);
        link.stated_key(&mut self.floating, "balloon", 0);
        if self.shared == Some(0) && !link.reads() {
            link.draft.config.remove("ivshmem");
        }
        link.properties("ivshmem").with(&mut self.shared, "size", 0u32);
        link.key(&mut self.hugepages, "hugepages", "");
        link.key(&mut self.keep_hugepages, "keephugepages", false);
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct NumaNode {
    /// The name of the NUMA node, from `numa0` to `numa7`.
    #[tf(check = |slot: String| slot_on(&slot, NUMA_SLOTS))]
    pub device: String,
    /// The guest CPUs that belong to this NUMA node, such as `0-7;16-23`.
    pub cpus: Word,
    /// The memory of this NUMA node, in MiB.
    pub memory: u32,
    /// The host NUMA nodes that supply the memory, such as `0-1`. Unset by default.
    #[tf(default = "")]
    pub hostnodes: Option<Word>,
    /// The policy for allocating memory from `hostnodes`.
    #[tf(default = "preferred", one_of = &["", "preferred", "bind", "interleave"])]
    pub policy: Option<Word>,
}

impl Device for NumaNode {
    fn link(&mut self, link: &mut Link, key: &str) {
        link.properties(key)
            .mandatory(&mut self.cpus, "cpus")
            .mandatory(&mut self.memory, "memory")
            .with(&mut self.hostnodes, "hostnodes", "")
            .required(&mut self.policy, "policy");
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct AmdSev {
    /// The SEV variant: `std` for SEV, `es` for SEV-ES, or `snp` for SEV-SNP.
    #[tf(default = "std", one_of = &["std", "es", "snp"])]
    pub r#type: Option<Word>,
    /// Whether the guest may use simultaneous multithreading. It applies only to the type `snp`.
    #[tf(default = true)]
    pub allow_smt: Option<bool>,
    /// Whether the kernel's hashes are included in the firmware's launch measurement.
    #[tf(default = false)]
    pub kernel_hashes: Option<bool>,
    /// Whether debugging the guest is forbidden.
    #[tf(default = false)]
    pub no_debug: Option<bool>,
    /// Whether sharing encryption keys with other guests is forbidden.
    #[tf(default = false)]
    pub no_key_sharing: Option<bool>,
}

impl Device for AmdSev {
    fn link(&mut self, link: &mut Link, key: &str) {
        link.properties(key)
            .required(&mut self.r#type, "type")
            .explicit(&mut self.allow_smt, "allow-smt", true)
            .explicit(&mut self.kernel_hashes, "kernel-hashes", false)
            .explicit(&mut self.no_debug, "no-debug", false)
            .explicit(&mut self.no_key_sharing, "no-key-sharing", false);
    }
}
