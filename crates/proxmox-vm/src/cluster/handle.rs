use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use slipway_api::Result;
use slipway_proxmox::{Config, ProxmoxClient, Resources};
use slipway_wait::Deadline;
use tokio::sync::Mutex;

use super::activity::Activity;
use super::ids::Ids;
use super::known_vms::KnownVms;
use super::listing::Listing;
use super::locks::Locks;
use super::shell::{NodeShell, SshAccess, failed};
use super::storage_load::{Risk, Room, StorageLoads};

/// Make one for each run, and share it: its locks and queues keep the operations on many VMs out of
/// each other's way.
pub struct ProxmoxCluster {
    pub client: ProxmoxClient,
    /// Where images are kept between download and upload.
    pub temp_dir: Option<PathBuf>,
    ssh: Option<SshAccess>,
    listing: Listing,
    ids: Ids,
    loads: StorageLoads,
    pub(crate) known_vms: KnownVms,
    pub(crate) activity: Activity,
    /// For each storage, the creates that have lost its lock and are trying again.
    pub(crate) create_retries: Locks<()>,
    /// For each source of clones, whether they must be made beside it and then migrated.
    pub(crate) local_sources: Locks<bool>,
    /// For each source, how many operations on it had ended when its config was read, and that.
    pub(crate) source_configs: Locks<Option<(usize, Config)>>,
    /// For each node, the CPU models that it lists, once it has been asked.
    pub(crate) cpu_models: Locks<Vec<String>>,
    /// For each node, the question that one of its guest agents is being asked.
    pub(crate) agent_questions: Locks<()>,
    /// The uploads that the server has hung up on, and that are trying again.
    pub(super) upload_retries: Mutex<()>,
    /// For each group, the label of the VM that went down and has not come back.
    pub(crate) reboot_groups: Locks<Option<String>>,
}

impl ProxmoxCluster {
    pub(crate) fn new(
        client: ProxmoxClient,
        ssh: Option<SshAccess>,
        temp_dir: Option<PathBuf>,
        random_ids: Option<RangeInclusive<u32>>,
    ) -> Self {
        Self {
            client,
            temp_dir,
            ssh,
            listing: Listing::default(),
            ids: Ids::new(random_ids),
            loads: StorageLoads::default(),
            known_vms: KnownVms::default(),
            activity: Activity::default(),
            create_retries: Locks::default(),
            local_sources: Locks::default(),
            source_configs: Locks::default(),
            cpu_models: Locks::default(),
            agent_questions: Locks::default(),
            upload_retries: Mutex::default(),
            reboot_groups: Locks::default(),
        }
    }

    /// The list of guests and storages. It is fetched once, unless a `fresh` one is asked for.
    pub async fn listing(&self, fresh: bool) -> Result<Arc<Resources>> {
        self.listing.get(&self.client, fresh).await
    }

    /// The last list that was fetched. It sends no request.
    pub async fn cached_listing(&self) -> Option<Arc<Resources>> {
        self.listing.cached().await
    }

    pub fn has_ssh(&self) -> bool {
        self.ssh.is_some()
    }

    pub async fn shell_on(&self, node: &str, deadline: &Deadline) -> Result<NodeShell> {
        let access = self.ssh.as_ref().ok_or_else(|| {
            failed(node, "the provider has no SSH user. Set `ssh.username` in the provider block")
        })?;
        access.connect(&self.client, node, deadline).await
    }

    /// Says that a VM is accounted for, so that no warning takes it for an abandoned one.
    pub fn account_for(&self, id: u32) {
        self.known_vms.account_for(id);
    }

    /// Says that a plan changes or replaces a VM, so that its clones are not judged by how it is now.
    /// Without an ID, the name tells which.
    pub fn expect_change(&self, id: Option<u32>, name: Option<&str>) {
        self.known_vms.expect_change(id, name);
    }

    pub(crate) async fn take_id(&self, chosen: Option<u32>, deadline: &Deadline) -> Result<u32> {
        self.ids.take(chosen, &self.client, &self.listing, deadline).await
    }

    pub(crate) async fn take_id_after_collision(&self, deadline: &Deadline) -> Result<u32> {
        self.ids.take_after_collision(&self.client, &self.listing, deadline).await
    }

    /// Waits for room on a storage.
    pub(crate) async fn room_on(
        &self,
        node: &str,
        storage: &str,
        risk: Risk,
        deadline: &Deadline,
    ) -> Result<Room> {
        let listing = self.listing(false).await.unwrap_or_default();
        let place = format!("{}/{storage}", if listing.is_shared(storage) { "" } else { node });
        Ok(deadline
            .race("operations of other VMs on the same storage", self.loads.enter(place, risk))
            .await?)
    }
}
