use std::time::Duration;

/// How a VM is deleted.
#[derive(Debug, Clone)]
pub struct VmDeletion {
    /// How long the guest gets to shut down. Without it, the power is cut at once.
    pub grace: Option<Duration>,
    /// Whether the VM also leaves HA, backup jobs and replication jobs.
    pub purges: bool,
    /// Whether volumes that bear the VM's ID go too, though they are not in its config.
    pub deletes_unreferenced_disks: bool,
    /// How long cutting the power may take, and then deleting the VM.
    pub limit: Duration,
}
