//! Looks at a VM.

use slipway_api::{Kind, Result};
use slipway_proxmox::{GuestInterface, Snapshot};

use crate::caller::VmCaller;
use crate::cluster::ProxmoxCluster;
use crate::config::is_template;
use crate::disks::{LastSeenDisks, note_stale_slots};
use crate::guest::Addresses;
use crate::machine::Machine;
use crate::model::{ObservedVm, VmRecord, VmSpec};
use crate::ownership::{Owner, owner};
use crate::power::{START_OWED, owes_start};

/// What became of a VM that we have a record of.
pub enum VmLookup {
    Found(ObservedVm),
    Gone,
    /// It is gone, and another VM has its ID.
    IdReused,
    /// The VM with its ID is being made or destroyed, and shows no identity.
    Unclear,
}

impl ProxmoxCluster {
    /// One try. What the record says spares requests, as long as the listing agrees with it.
    pub async fn read_vm(
        &self,
        record: &VmRecord,
        asks_agent: bool,
        caller: &dyn VmCaller,
    ) -> Result<VmLookup> {
        let Some((machine, snapshot)) = Machine::find(self, caller, record.identity.id).await?
        else {
            return Ok(VmLookup::Gone);
        };
        Ok(match owner(&record.identity, &snapshot) {
            Owner::Us => {
                VmLookup::Found(machine.observe(snapshot, Some(record), asks_agent).await?)
            }
            Owner::Unclear => VmLookup::Unclear,
            Owner::Another => VmLookup::IdReused,
        })
    }

    /// Whichever VM has this ID. One try.
    pub async fn find_vm(&self, id: u32, caller: &dyn VmCaller) -> Result<Option<ObservedVm>> {
        match Machine::find(self, caller, id).await? {
            Some((machine, snapshot)) => machine.observe(snapshot, None, true).await.map(Some),
            None => Ok(None),
        }
    }
}

impl Machine<'_> {
    async fn observe(
        mut self,
        mut snapshot: Snapshot,
        record: Option<&VmRecord>,
        asks_agent: bool,
    ) -> Result<ObservedVm> {
        note_stale_slots(self.correct_stale_entries(&mut snapshot).await?, self.caller);
        let last_seen = record.map(|record| LastSeenDisks::recall(record, self.caller));
        last_seen.unwrap_or_default().update(&snapshot, self.qemu.id, self.caller);
        if !is_template(&snapshot.config) {
            // The listing is up to ten seconds old, so news from it is checked.
            let listed = self.listed.is_running();
            let was_stopped = owes_start(self.caller);
            let running = match record.and_then(|record| record.running).filter(|_| !was_stopped) {
                Some(known) if listed.is_none_or(|listed| listed == known) => known,
                _ => self.qemu.is_running().await?,
            };
            if running && was_stopped {
                START_OWED.clear(self.caller);
            }
            self.running = Some(running);
        }
        let pool = self.pool(record.and_then(|record| record.pool.as_deref())).await?;
        let interfaces =
            if asks_agent { self.ask_agent(&snapshot.config).await } else { Some(Vec::new()) };
        Ok(self.describe(snapshot, pool, interfaces))
    }

    /// The listing leaves out a pool that we may not audit, which is not the same as none.
    async fn pool(&self, known: Option<&str>) -> Result<Option<String>> {
        match (&self.listed.pool, known) {
            (None, Some(pool)) => match self.cluster.client.pool(pool).await {
                Err(error) if error.kind == Kind::Denied => Ok(Some(pool.to_owned())),
                found => found.map(|_| None),
            },
            (listed, _) => Ok(listed.clone()),
        }
    }

    /// The VM as a create or a change leaves it.
    pub async fn outcome(&mut self, spec: &VmSpec) -> Result<ObservedVm> {
        let snapshot = self.seen(&self.caller.deadline(spec.timeouts.configure)).await?;
        LastSeenDisks::default().update(&snapshot, self.qemu.id, self.caller);
        let interfaces = match &spec.address_wait {
            Some(wanted) => self.await_addresses(wanted, &snapshot.config).await?,
            None => Vec::new(),
        };
        Ok(self.describe(snapshot, spec.pool.clone(), Some(interfaces)))
    }

    fn describe(
        &self,
        Snapshot { config, pending, .. }: Snapshot,
        pool: Option<String>,
        interfaces: Option<Vec<GuestInterface>>,
    ) -> ObservedVm {
        let has_answered = interfaces.is_some();
        let addresses = Addresses { config: &config, interfaces: interfaces.unwrap_or_default() };
        ObservedVm {
            id: self.qemu.id,
            node: self.qemu.node.clone(),
            running: self.running,
            pool,
            ipv4: addresses.ipv4(),
            macs: addresses.cards().map(|(_, mac)| mac).collect(),
            interfaces: has_answered.then_some(addresses.interfaces),
            config,
            pending,
        }
    }
}
