//! The data source `proxmox_vm`, which takes `vm_id`, or `id` as bpg's does.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_plugin::{Context, DataSource, Diagnostic, Model, Partial, Result, Set, async_trait};
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::split_list;

use super::look_up::look_up;
use super::vms::find_vm;
use crate::explain::Explain;
use crate::provider::Proxmox;
use crate::vm::devices::compute;

/// Reads the configuration of one VM or template. A hardware setting that the VM's Proxmox config
/// does not contain is null.
#[derive(Model)]
pub(crate) struct VmDetails {
    /// The name of the node that the VM is on.
    node_name: String,
    /// The ID of the VM. Set either `vm_id` or `id`. Defaults to the value of `id`.
    #[tf(optional, computed)]
    vm_id: Option<u32>,
    /// The ID of the VM, as a string. Set either `vm_id` or `id`. Defaults to the value of `vm_id`.
    #[tf(optional, computed, check = |id: String| parse_id(&id).map(drop))]
    id: Option<String>,
    /// A time limit for reading the VM. Defaults to 60 seconds of retries for each request, with no
    /// overall limit.
    timeouts: Option<Timeouts>,
    /// The name of the VM.
    #[tf(computed)]
    name: Option<String>,
    /// The VM's notes in the Proxmox web interface. Empty if there are none.
    #[tf(computed)]
    description: Option<String>,
    /// The VM's power state: `running` or `stopped`.
    #[tf(computed)]
    status: Option<String>,
    /// The VM's tags, sorted.
    #[tf(computed)]
    tags: Option<Vec<String>>,
    /// Whether the VM is a template.
    #[tf(computed)]
    template: Option<bool>,
    /// The VM's CPU settings.
    #[tf(computed)]
    cpu: Option<Cpu>,
    /// The VM's CD-ROM drives, keyed by slot, such as `ide2`.
    #[tf(computed)]
    cdrom: Option<BTreeMap<String, Cdrom>>,
    /// The VM's random number generator.
    #[tf(computed)]
    rng: Option<Rng>,
    /// The VM's display.
    #[tf(computed)]
    vga: Option<Vga>,
}

#[derive(Model)]
struct Timeouts {
    /// How long reading the VM may take in total, such as `"30s"`. Without it, there is no overall
    /// limit.
    read: Option<Duration>,
}

#[derive(Model)]
struct Cpu {
    /// The host CPUs that the VM may run on, such as `0-3,8`.
    affinity: Option<String>,
    /// The emulated CPU architecture.
    architecture: Option<String>,
    /// The number of cores in each socket.
    cores: Option<u32>,
    /// The CPU flags that are turned on or off, such as `+aes`.
    flags: Option<Set<String>>,
    /// The most CPU time that the VM may use, as a number of host CPUs.
    limit: Option<f64>,
    /// Whether NUMA is enabled.
    numa: Option<bool>,
    /// The number of CPU sockets.
    sockets: Option<u32>,
    /// The emulated CPU model.
    r#type: Option<String>,
    /// The VM's CPU weight relative to other VMs on its node.
    units: Option<u32>,
    /// The number of vCPUs that are plugged in.
    vcpus: Option<u32>,
}

#[derive(Model)]
struct Cdrom {
    /// The ID of the ISO in the drive, `none` for an empty drive, or `cdrom` for the host's drive.
    file_id: String,
}

#[derive(Model)]
struct Rng {
    /// The host device that supplies entropy.
    source: Option<String>,
    /// The most bytes that the guest may read in each `period`.
    max_bytes: Option<u64>,
    /// The length of the period for `max_bytes`, in milliseconds.
    period: Option<u64>,
}

#[derive(Model)]
struct Vga {
    /// The clipboard type, such as `vnc`.
    clipboard: Option<String>,
    /// The video memory, in MiB.
    memory: Option<u32>,
    /// The emulated graphics card.
    r#type: Option<String>,
}

fn parse_id(id: &str) -> Result<u32, String> {
    id.parse().map_err(|_| format!("{id:?} is not a VM's ID."))
}

fn cpu(config: &Config) -> Option<Cpu> {
    let number = |key| config.get(key)?.parse().ok();
    let flags = config.property("cpu", "flags");
    compute::Cpu::KEYS.iter().any(|key| config.has(key)).then(|| Cpu {
        affinity: config.get("affinity").map(String::from),
        architecture: config.get("arch").map(String::from),
        cores: number("cores"),
        flags: flags.map(|flags| Set(split_list(&flags).map(String::from).collect())),
        limit: config.get("cpulimit").and_then(|limit| limit.parse().ok()),
        numa: config.get("numa").map(|numa| numa == "1"),
        sockets: number("sockets"),
        r#type: config.property("cpu", "cputype"),
        units: number("cpuunits"),
        vcpus: number("vcpus"),
    })
}

fn cdroms(config: &Config) -> Option<BTreeMap<String, Cdrom>> {
    let drives =
        config.keys().filter(|key| config.property(key, "media").as_deref() == Some("cdrom"));
    let cdrom =
        |key: &str| Some((key.to_owned(), Cdrom { file_id: config.property(key, "file")? }));
    Some(BTreeMap::from_iter(drives.filter_map(cdrom))).filter(|found| !found.is_empty())
}

fn rng(config: &Config) -> Option<Rng> {
    let number = |name| config.property("rng0", name)?.parse().ok();
    config.has("rng0").then(|| Rng {
        source: config.property("rng0", "source"),
        max_bytes: number("max_bytes"),
        period: number("period"),
    })
}

fn vga(config: &Config) -> Option<Vga> {
    config.has("vga").then(|| Vga {
        clipboard: config.property("vga", "clipboard"),
        memory: config.property("vga", "memory").and_then(|memory| memory.parse().ok()),
        r#type: config.property("vga", "type"),
    })
}

impl VmDetails {
    async fn fetch(self, id: u32, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let listed = find_vm(&self.node_name, id, proxmox, cx).await?;
        let qemu = proxmox.cluster.client.qemu(&self.node_name, id);
        let config = look_up(&format!("VM {id}"), cx, || qemu.snapshot()).await?.config;
        Ok(Self {
            vm_id: Some(id),
            id: Some(id.to_string()),
            name: Some(config.get("name").unwrap_or_default().into()),
            description: Some(config.get("description").unwrap_or_default().into()),
            status: Some(listed.status),
            tags: Some(listed.tags),
            template: Some(listed.template),
            cpu: cpu(&config),
            cdrom: cdroms(&config),
            rng: rng(&config),
            vga: vga(&config),
            ..self
        })
    }
}

#[async_trait]
impl DataSource for VmDetails {
    type Provider = Proxmox;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        if config.is_set(Self::ID) == config.is_set(Self::VM_ID) {
            cx.report(Diagnostic::invalid("Set either `vm_id` or `id`."));
        }
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let id = self.vm_id.map_or_else(|| parse_id(self.id.as_deref().unwrap_or_default()), Ok);
        let id = id.map_err(Diagnostic::invalid)?;
        let limit = self.timeouts.as_ref().and_then(|it| it.read).unwrap_or(Duration::MAX);
        let read =
            cx.deadline(limit).race("the config of the VM", self.fetch(id, proxmox, cx)).await;
        read.map_err(slipway_api::Error::from).explain(format!("Cannot read VM {id}"))?
    }
}
