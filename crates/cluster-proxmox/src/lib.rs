//! Proxmox VE as the infrastructure of a pool, on the VM engine.

mod boot_images;
mod caller;
mod changes;
mod config;
mod disks;
mod hosts;
mod import;
mod listing;
mod marks;
mod review;
mod settings;
mod templates;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;
use secrecy::SecretString;
use slipway_api::Result;
use slipway_cluster::{Freshness, Hardware, Host, Infrastructure, Inventory, Machine, Mark, Scope};
use slipway_proxmox_vm::ProxmoxCluster;
use slipway_wait::Deadline;

pub use self::boot_images::BootImage;
pub use self::import::{FoundVm, ImportedVm, find_vms};
pub use self::review::{Setting, SettingFault};
pub use self::settings::{NetworkCard, System, VmSettings};

/// The VMs of one pool.
pub struct ProxmoxPool {
    proxmox: Arc<ProxmoxCluster>,
    settings: VmSettings,
    downloads: boot_images::Downloads,
    warnings: caller::Warnings,
}

impl ProxmoxPool {
    pub fn new(proxmox: Arc<ProxmoxCluster>, settings: VmSettings) -> Self {
        Self { proxmox, settings, downloads: Default::default(), warnings: Default::default() }
    }

    /// What the VM engine has warned of since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }
}

#[async_trait]
impl Infrastructure for ProxmoxPool {
    async fn list(
        &self,
        scope: Scope<'_>,
        known: &[Machine],
        freshness: Freshness,
        deadline: &Deadline,
    ) -> Result<Inventory> {
        self.inventory(scope, known, freshness, deadline).await
    }

    async fn hosts(&self, machines: &[Machine]) -> Result<Vec<Host>> {
        self.list_hosts(machines).await
    }

    async fn marked_addresses(&self) -> Result<BTreeSet<Ipv4Addr>> {
        self.list_marked_addresses().await
    }

    async fn fetch_boot_image(&self, host: &str, deadline: &Deadline) -> Result<()> {
        match &self.settings.system {
            System::Image(image) => self.download_image(image, host, deadline).await,
            System::Template { .. } => self.check_template(host, deadline).await,
        }
    }

    async fn delete_boot_images(&self, scope: Scope<'_>, deadline: &Deadline) -> Result<()> {
        self.delete_unused_images(scope, deadline).await
    }

    async fn create(
        &self,
        mark: &Mark,
        host: &str,
        hardware: &Hardware,
        user_data: Option<&SecretString>,
        deadline: &Deadline,
    ) -> Result<Machine> {
        let machine = self.create_vm(mark, host, hardware, deadline).await?;
        if let Some(user_data) = user_data {
            self.insert_user_data(&machine, user_data, deadline).await?;
        }
        Ok(machine)
    }

    async fn edit_mark(
        &self,
        machine: &Machine,
        edit: &(dyn for<'m> Fn(&'m mut Mark) + Send + Sync),
        deadline: &Deadline,
    ) -> Result<Mark> {
        self.rewrite_mark(machine, edit, deadline).await
    }

    async fn start(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        self.power_on(machine, deadline).await
    }

    async fn stop(&self, machine: &Machine, is_graceful: bool, deadline: &Deadline) -> Result<()> {
        self.power_off(machine, is_graceful, deadline).await
    }

    async fn leased_address(&self, machine: &Machine) -> Result<Option<Ipv4Addr>> {
        self.ask_agent(machine).await
    }

    async fn release_boot_image(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        self.eject_image(machine, deadline).await
    }

    async fn resize(&self, machine: &Machine, to: &Hardware, deadline: &Deadline) -> Result<()> {
        self.resize_vm(machine, to, deadline).await
    }

    async fn configure(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        self.configure_vm(machine, deadline).await
    }

    async fn migrate(&self, machine: &Machine, host: &str, deadline: &Deadline) -> Result<()> {
        self.migrate_vm(machine, host, deadline).await
    }

    async fn move_disks(
        &self,
        names: &[String],
        from: &Machine,
        to: &Machine,
        deadline: &Deadline,
    ) -> Result<()> {
        self.reassign_disks(names, from, to, deadline).await
    }

    async fn delete(&self, machine: &Machine, deadline: &Deadline) -> Result<()> {
        self.delete_vm(machine, deadline).await
    }
}
