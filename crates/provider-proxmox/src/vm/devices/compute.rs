//! Processors and memory.

use slipway_plugin::Model;

use crate::vm::link::{Device, Link};
use crate::vm::values::{EMPTY, Word, no_blank_items, slot_on};

pub const NUMA_SLOTS: &[(&str, u32)] = &[("numa", 8)];

#[derive(Model, Clone, Default)]
pub(crate) struct Cpu {
    /// The emulated architecture; empty for the host's. Only `root@pam` may set it.
    #[tf(default = "", one_of = &["", "x86_64", "aarch64"])]
    pub architecture: Option<String>,
    /// Cores in each socket.
    #[tf(default = 1, range = 1..=2304)]
    pub cores: Option<u32>,
    /// Sockets.
    #[tf(default = 1, range = 1..=16)]
    pub sockets: Option<u32>,
    /// The CPU model, such as `host` or `x86-64-v2-AES`. Talos needs at least `x86-64-v2`.
    #[tf(default = "qemu64")]
    pub r#type: Option<Word>,
    /// Features to switch on or off, such as `+aes` or `-pcid`.
    #[tf(default = EMPTY, check = no_blank_items)]
    pub flags: Option<Vec<Word>>,
    /// How many of the CPUs are plugged in; 0 for all.
    #[tf(default = 0, range = 0..=2304)]
    pub hotplugged: Option<u32>,
    /// The most CPU time that the VM may use, in CPUs; 0 for no limit.
    #[tf(default = 0, range = 0..=128)]
    pub limit: Option<f64>,
    /// The VM's weight against others on its host; 0 for the server's default. Proxmox takes
    /// more than 10000 as 10000.
    #[tf(default = 0, range = 0..=262_144)]
    pub units: Option<u32>,
    /// Whether the guest sees NUMA.
    #[tf(default = false)]
    pub numa: Option<bool>,
    /// The host CPUs to run on, such as `0-3,8`. Only `root@pam` may set it.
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
    /// Memory in MiB.
    #[tf(default = 512, range = 16..=268_435_456)]
    pub dedicated: Option<u32>,
    /// The least that ballooning may leave, in MiB; 0 switches the balloon off.
    #[tf(default = 0)]
    pub floating: Option<u32>,
    /// Memory shared with the host, in MiB. Only `root@pam` may set it.
    #[tf(default = 0)]
    pub shared: Option<u32>,
    /// The size of huge pages in MiB. Only `root@pam` may set it.
    #[tf(default = "", one_of = &["", "2", "1024", "any"])]
    pub hugepages: Option<String>,
    /// Whether the huge pages stay reserved after a stop. Only `root@pam` may set it.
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
    /// `numa0` to `numa7`.
    #[tf(check = |slot: String| slot_on(&slot, NUMA_SLOTS))]
    pub device: String,
    /// The guest's CPUs in this node, such as `0-7;16-23`.
    pub cpus: Word,
    /// The node's memory in MiB.
    pub memory: u32,
    /// The host's NUMA nodes to use.
    #[tf(default = "")]
    pub hostnodes: Option<Word>,
    /// How memory is taken from those nodes.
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
    /// The kind of encryption.
    #[tf(default = "std", one_of = &["std", "es", "snp"])]
    pub r#type: Option<Word>,
    /// Whether the guest may use simultaneous multithreading, with `snp`.
    #[tf(default = true)]
    pub allow_smt: Option<bool>,
    /// Whether the firmware measures the kernel.
    #[tf(default = false)]
    pub kernel_hashes: Option<bool>,
    /// Forbids debugging the guest.
    #[tf(default = false)]
    pub no_debug: Option<bool>,
    /// Forbids sharing keys with other guests.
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
