//! Gives each clone of the Debian template a real host.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use ipnet::IpNet;

use crate::hosts::{Host, HostFleet, Machine, SUBNET, Seed};
use crate::proxmox::{BootSource, GuestOs, GuestSpec, Guests, Interface, TEMPLATE_ID};

pub(crate) struct HostGuests {
    fleet: Arc<HostFleet>,
    hosts: Mutex<HashMap<u32, Host>>,
    /// For every other VM.
    others: Arc<dyn Guests>,
}

impl HostGuests {
    pub fn new(fleet: Arc<HostFleet>, others: Arc<dyn Guests>) -> Self {
        Self { fleet, hosts: Mutex::default(), others }
    }

    fn host(&self, vmid: u32) -> Option<Host> {
        self.hosts.lock().unwrap().get(&vmid).cloned()
    }

    async fn boot(&self, vm: &GuestSpec) -> Result<GuestOs> {
        let seed = self.seed(vm).await?;
        let Some(address) = seed.addresses().into_iter().find(|it| SUBNET.contains(it)) else {
            let id = vm.vmid;
            tracing::warn!("VM {id} gets no host: it has no static address in {SUBNET}");
            self.discard(id).await;
            return Ok(GuestOs::Absent);
        };
        let machine = Machine { address, seed };
        if let Some(host) = self.host(vm.vmid) {
            host.refit(machine);
            host.power_on().await?;
        } else {
            let host = self.fleet.add(machine).await?;
            self.hosts.lock().unwrap().insert(vm.vmid, host);
        }
        Ok(GuestOs::Running)
    }

    async fn seed(&self, vm: &GuestSpec) -> Result<Seed> {
        let mut seeds = Vec::from_iter(vm.cloud_init.as_ref().map(|files| {
            Seed::default()
                .with("user-data", &files.user_data)
                .with("meta-data", &files.meta_data)
                .with("network-config", &files.network_config)
        }));
        for iso in vm.cdroms.iter().filter_map(|cdrom| cdrom.path.as_ref()) {
            seeds.extend(self.fleet.read_seed(iso).await?);
        }
        if seeds.len() > 1 {
            let id = vm.vmid;
            tracing::warn!("VM {id} has several cidata drives, and cloud-init reads only one");
        }
        Ok(seeds.pop().unwrap_or_default())
    }

    async fn discard(&self, vmid: u32) {
        let Some(host) = self.hosts.lock().unwrap().remove(&vmid) else { return };
        if let Err(error) = self.fleet.remove(&host).await {
            tracing::warn!("VM {vmid}: {error:#}");
        }
    }
}

#[async_trait]
impl Guests for HostGuests {
    async fn start(&self, vm: GuestSpec) -> io::Result<GuestOs> {
        let is_debian =
            |it: &BootSource| matches!(it, BootSource::Template { vmid: TEMPLATE_ID, .. });
        if vm.boot.iter().any(is_debian) {
            return self.boot(&vm).await.map_err(|error| io::Error::other(format!("{error:#}")));
        }
        self.discard(vm.vmid).await;
        self.others.start(vm).await
    }

    async fn stop(&self, vmid: u32) {
        match self.host(vmid) {
            Some(host) => host.power_off().await,
            None => self.others.stop(vmid).await,
        }
    }

    async fn destroy(&self, vmid: u32) {
        self.discard(vmid).await;
        self.others.destroy(vmid).await;
    }

    async fn is_running(&self, vmid: u32) -> bool {
        match self.host(vmid) {
            Some(host) => host.is_running().await,
            None => self.others.is_running(vmid).await,
        }
    }

    async fn agent(&self, vm: &GuestSpec) -> Option<Vec<Interface>> {
        let Some(host) = self.host(vm.vmid) else { return self.others.agent(vm).await };
        // An address from a CD-ROM is news to the simulator.
        let address = IpNet::new_assert(host.address().into(), SUBNET.prefix_len());
        let mut interfaces = vm.interfaces();
        let is_listed = vm.addresses().iter().any(|listed| listed.addr() == host.address());
        if let Some(first_card) = interfaces.get_mut(1).filter(|_| !is_listed) {
            first_card.addresses = vec![address];
        }
        host.has_booted().then_some(interfaces)
    }
}
