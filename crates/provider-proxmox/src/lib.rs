//! The `proxmox` provider: schemas, and their translation for `slipway-proxmox-vm`.

mod explain;
mod files;
mod lookups;
mod mac_address;
mod pool;
mod provider;
mod settings;
mod vm;
mod vm_qemu;

use slipway_plugin::{Context, Provider, Registry, Result, async_trait};

pub use self::provider::Proxmox;
use self::settings::ProxmoxBlock;

#[async_trait]
impl Provider for Proxmox {
    const NAME: &'static str = "proxmox";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = ProxmoxBlock;

    async fn configure(block: ProxmoxBlock, cx: &Context) -> Result<Self> {
        Self::connect(block, cx).await
    }

    fn register(registry: &mut Registry<Self>) {
        // Each of bpg's types has a long and a short name.
        macro_rules! under_both_names {
            ($($kind:ident $ty:ty: $name:literal),* $(,)?) => {$(
                registry.$kind::<$ty>(concat!("proxmox_", $name));
                registry.$kind::<$ty>(concat!("proxmox_virtual_environment_", $name));
            )*};
        }
        under_both_names! {
            resource vm::Vm: "vm",
            resource files::DownloadFile: "download_file",
            resource files::File: "file",
            resource pool::Pool: "pool",
            data_source lookups::Version: "version",
            data_source lookups::Nodes: "nodes",
            data_source lookups::Node: "node",
            data_source lookups::Datastores: "datastores",
            data_source lookups::Vms: "vms",
        }
        registry.data_source::<lookups::OneVm>("proxmox_virtual_environment_vm");
        registry.data_source::<lookups::VmDetails>("proxmox_vm");
        registry.resource::<vm_qemu::VmQemu>("proxmox_vm_qemu");
        registry.function::<mac_address::MacAddress>("mac_address");
    }
}
