//! The `proxmox` provider.

mod explain;
mod files;
mod host;
mod jobs;
mod lookups;
mod mac_address;
mod pool;
mod settings;
mod shared;
mod vm;
mod vm_qemu;

use std::path::PathBuf;
use std::time::Duration;

use slipway_api::Error;
use slipway_plugin::{Context, Diagnostic, Model, Provider, Registry, Result, async_trait};
use slipway_proxmox::ProxmoxClient;
use tokio::sync::{Mutex, Semaphore};

use self::explain::{Explain, explain};
use self::settings::Settings;

/// A refresh makes one short try.
const REFRESH_LIMIT: Duration = Duration::from_secs(15);

pub struct Proxmox {
    client: ProxmoxClient,
    ssh: Option<host::Access>,
    temp_dir: Option<PathBuf>,
    listing: shared::Listing,
    ids: shared::Ids,
    jobs: jobs::Jobs,
    strays: vm::Strays,
    /// For each storage, the creates that have lost its lock.
    stragglers: shared::Turns<()>,
    /// For each source of clones, whether they must be made beside it and then migrated.
    local_sources: shared::Turns<bool>,
    reboot_groups: shared::Turns<Option<vm::Member>>,
    /// Why the server could not be reached at the start, and whether an error has said so.
    outage: Mutex<Option<(Error, bool)>>,
    /// Telmate's `pm_parallel` and `pm_timeout`.
    qemu_slots: Semaphore,
    qemu_timeout: Option<u64>,
}

#[async_trait]
impl Provider for Proxmox {
    const NAME: &'static str = "proxmox";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = Settings;

    async fn configure(settings: Settings, cx: &Context) -> Result<Self> {
        let proxmox = settings.build(cx)?;
        // Every run needs this listing, and asking here makes a bad login one error, not one a VM.
        match proxmox.probe().await {
            Err(error) if error.is_outage() => *proxmox.outage.lock().await = Some((error, false)),
            listed => listed.explain("Cannot use the Proxmox API")?,
        }
        Ok(proxmox)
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
            data_source lookups::OneVm: "vm",
        }
        registry.resource::<vm_qemu::VmQemu>("proxmox_vm_qemu");
        registry.function::<mac_address::MacAddress>("mac_address");
    }
}

impl Proxmox {
    /// The client of a provider whose block is empty, or `None` if no variable names an endpoint.
    pub fn client_from_environment() -> Option<Result<ProxmoxClient>> {
        let settings = Settings::from_fields([]).ok().filter(|it| it.endpoint().is_some())?;
        Some(settings.build(&Context::default()).map(|proxmox| proxmox.client))
    }

    async fn probe(&self) -> slipway_api::Result<()> {
        let deadline = Context::default().deadline(REFRESH_LIMIT);
        deadline.race("the list of VMs", self.listing.get(&self.client, true)).await?.map(drop)
    }

    /// Fails a plan that has work for a server that is out of reach. Only its first resource
    /// says so, which is enough to stop it.
    async fn require_reachable(&self) -> Result<()> {
        let mut outage = self.outage.lock().await;
        if outage.as_ref().is_none_or(|(_, is_reported)| *is_reported) {
            return Ok(());
        }
        let probed = self.probe().await;
        *outage = probed.clone().err().map(|error| (error, true));
        probed.explain("Cannot reach the Proxmox API")
    }

    /// Runs a refresh. What cannot be reached is not gone, so it keeps its state.
    async fn refresh<T>(
        &self,
        prior: T,
        label: &str,
        cx: &Context,
        read: impl Future<Output = slipway_api::Result<Option<T>>>,
    ) -> Result<Option<T>> {
        let outage = self.outage.lock().await.clone();
        let outcome = match outage {
            Some((error, _)) => Err(error),
            None => cx
                .deadline(REFRESH_LIMIT)
                .race(label, read)
                .await
                .unwrap_or_else(|late| Err(late.into())),
        };
        match outcome {
            Err(error) if error.is_outage() => {
                let detail = format!("{error}.\n\nThe plan uses the last known state of {label}.");
                cx.report(Diagnostic::warning("Proxmox did not answer a refresh", detail));
                Ok(Some(prior))
            }
            outcome => outcome.map_err(|error| explain(format!("Cannot refresh {label}"), &error)),
        }
    }
}
