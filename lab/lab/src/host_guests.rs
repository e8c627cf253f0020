//! Gives each VM that boots Debian a real host.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use ipnet::Ipv4Net;

use crate::guest_network::GuestNetwork;
use crate::hosts::{CardSettings, Host, HostFleet, Image, Machine, SUBNET, Seed};
use crate::proxmox::{BootSource, GuestOs, GuestSpec, Guests, Interface, TEMPLATE_ID};
use crate::seeds;

pub(crate) struct HostGuests {
    fleet: Arc<HostFleet>,
    tools: PathBuf,
    network: GuestNetwork,
    hosts: Mutex<HashMap<u32, Host>>,
    /// The last seed with network data. cloud-init has written that to the disk, where it stays.
    networks: Mutex<HashMap<u32, Seed>>,
    /// For every other VM.
    others: Arc<dyn Guests>,
}

impl HostGuests {
    pub fn new(fleet: Arc<HostFleet>, tools: PathBuf, others: Arc<dyn Guests>) -> Self {
        Self {
            fleet,
            tools,
            network: GuestNetwork::new(SUBNET),
            hosts: Mutex::default(),
            networks: Mutex::default(),
            others,
        }
    }

    fn host(&self, vmid: u32) -> Option<Host> {
        self.hosts.lock().unwrap().get(&vmid).cloned()
    }

    async fn boot(&self, vm: &GuestSpec, image: Image) -> Result<GuestOs> {
        let seed = seeds::read(vm, &self.tools).await?;
        let network = {
            let mut networks = self.networks.lock().unwrap();
            networks.extend(seed.text("network-config").map(|_| (vm.vmid, seed.clone())));
            networks.get(&vm.vmid).cloned()
        };
        // cloud-init falls back to DHCP only when there is no network data at all.
        let has_data = network.is_some();
        let settings = |index, mac: &str| {
            let fallback =
                CardSettings { uses_dhcp: index == 0 && !has_data, ..Default::default() };
            network.as_ref().and_then(|it| it.card(index, mac)).unwrap_or(fallback)
        };
        let Some((_, address)) = self.network.connect(vm, settings) else {
            return Ok(GuestOs::Absent);
        };
        let machine = Machine { address, seed, image };
        if let Some(host) = self.host(vm.vmid) {
            host.refit(machine);
            host.power_on().await?;
        } else {
            let host = self.fleet.add(machine).await?;
            self.hosts.lock().unwrap().insert(vm.vmid, host);
        }
        Ok(GuestOs::Running)
    }

    async fn discard(&self, vmid: u32) {
        self.network.forget(vmid);
        self.networks.lock().unwrap().remove(&vmid);
        let Some(host) = self.hosts.lock().unwrap().remove(&vmid) else { return };
        if let Err(error) = self.fleet.remove(&host).await {
            tracing::warn!("VM {vmid}: {error:#}");
        }
    }
}

#[async_trait]
impl Guests for HostGuests {
    async fn start(&self, vm: GuestSpec) -> io::Result<GuestOs> {
        let image = vm.boot.iter().find_map(|source| match source {
            BootSource::Template { vmid: TEMPLATE_ID, .. } => Some(Image::Template),
            BootSource::Image(name) => Image::named(name),
            _ => None,
        });
        if let Some(image) = image {
            let booted = self.boot(&vm, image).await;
            return booted.map_err(|error| io::Error::other(format!("{error:#}")));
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
        let own = Ipv4Net::new_assert(host.address(), SUBNET.prefix_len());
        let live = [own].into_iter().chain(host.added_addresses().into_iter().map(Ipv4Net::from));
        let name = |index| format!("eth{index}");
        host.runs_guest_agent().then(|| self.network.interfaces(vm, live.collect(), name))
    }
}
