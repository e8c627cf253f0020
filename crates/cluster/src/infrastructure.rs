//! What a pool asks of Proxmox, or of a cloud.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use async_trait::async_trait;
use secrecy::SecretString;
use slipway_api::Result;
use slipway_wait::Deadline;

use crate::{Hardware, Host, Machine, Mark};

/// The machines of one pool, or of all pools of the clusters that have a name.
#[derive(Debug, Clone, Copy)]
pub struct Scope<'a> {
    pub cluster: &'a str,
    pub pool: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// For a refresh. A listing may be shared, and seconds old.
    Recent,
    Current,
    /// Also waits for machines that are being made, as by an apply that was just killed.
    Settled,
}

#[derive(Debug, Clone, Default)]
pub struct Inventory {
    pub machines: Vec<Machine>,
    /// Describes each machine that may be in the scope, cannot be read, and is not known.
    pub unidentified: Vec<String>,
}

/// It holds one pool's settings, such as its storage, its network and its boot image.
///
/// Every call is safe to repeat. One that is given a machine acts only on the machine that has that
/// UUID. Writes try again by themselves after a transient error, and reads do not.
#[async_trait]
pub trait Infrastructure: Send + Sync {
    /// Each machine in the scope that has a mark. One of the `known` that is not among them comes
    /// back as unreachable or, with proof, as gone. A machine that cannot be read is no proof
    /// against any that had its ID.
    async fn list(
        &self,
        scope: Scope<'_>,
        known: &[Machine],
        freshness: Freshness,
        deadline: &Deadline,
    ) -> Result<Inventory>;

    /// As of the last listing, which found these `machines`.
    async fn hosts(&self, machines: &[Machine]) -> Result<Vec<Host>>;

    /// The static addresses in the marks of all machines, of any cluster.
    async fn marked_addresses(&self) -> Result<BTreeSet<Ipv4Addr>>;

    /// Makes sure that a new machine on this host has something to boot from.
    async fn fetch_boot_image(&self, host: &str, deadline: &Deadline) -> Result<()>;

    /// Deletes those that no machine needs any more.
    async fn delete_boot_images(&self, scope: Scope<'_>, deadline: &Deadline) -> Result<()>;

    /// The call that makes the machine also writes its mark. It is left off.
    async fn create(
        &self,
        mark: &Mark,
        host: &str,
        hardware: &Hardware,
        user_data: Option<&SecretString>,
        deadline: &Deadline,
    ) -> Result<Machine>;

    /// Edits the mark that the machine has now, and returns it.
    async fn edit_mark(
        &self,
        machine: &Machine,
        edit: &(dyn for<'m> Fn(&'m mut Mark) + Send + Sync),
        deadline: &Deadline,
    ) -> Result<Mark>;

    async fn start(&self, machine: &Machine, deadline: &Deadline) -> Result<()>;

    /// Unless it `is_graceful`, the power is cut at once.
    async fn stop(&self, machine: &Machine, is_graceful: bool, deadline: &Deadline) -> Result<()>;

    /// The address that the guest reports, once it does.
    async fn leased_address(&self, machine: &Machine) -> Result<Option<Ipv4Addr>>;

    /// Takes out the boot image or the user data, so that the machine depends on no file of its host.
    async fn release_boot_image(&self, machine: &Machine, deadline: &Deadline) -> Result<()>;

    /// The machine must be off.
    async fn resize(&self, machine: &Machine, to: &Hardware, deadline: &Deadline) -> Result<()>;

    /// Gives it the settings behind [`Digests::machine`](crate::Digests).
    async fn configure(&self, machine: &Machine, deadline: &Deadline) -> Result<()>;

    /// One with host devices must be off.
    async fn migrate(&self, machine: &Machine, host: &str, deadline: &Deadline) -> Result<()>;

    /// Moves extra disks from a machine that is off.
    async fn move_disks(
        &self,
        names: &[String],
        from: &Machine,
        to: &Machine,
        deadline: &Deadline,
    ) -> Result<()>;

    /// With its disks.
    async fn delete(&self, machine: &Machine, deadline: &Deadline) -> Result<()>;
}
