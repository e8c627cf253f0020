//! Guests that run nothing, and behave as a test tells them to.

use std::collections::BTreeSet;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use slipway_lab_proxmox::{GuestOs, GuestSpec, Guests, Interface};
use slipway_plugin::async_trait;

/// Each VM boots, obeys a shutdown and has an agent, unless its name is listed here.
#[derive(Default)]
pub struct Puppets {
    /// Their agents do not answer.
    pub silent: Mutex<BTreeSet<String>>,
    /// They hang: no agent answers, and a shutdown is ignored.
    pub hung: Mutex<BTreeSet<String>>,
    /// No guest gives up a PCI device while it runs.
    clings: AtomicBool,
    /// `start`, `answer` and `stop`, each with the VM's ID, without repeats in a row.
    pub events: Mutex<Vec<(&'static str, u32)>>,
}

impl Puppets {
    pub fn silence(&self, name: &str) {
        self.silent.lock().unwrap().insert(name.into());
    }

    pub fn hang(&self, name: &str) {
        self.hung.lock().unwrap().insert(name.into());
    }

    pub fn cling_to_devices(&self) {
        self.clings.store(true, Ordering::Relaxed);
    }

    pub fn take_events(&self) -> Vec<(&'static str, u32)> {
        std::mem::take(&mut self.events.lock().unwrap())
    }

    fn note(&self, event: &'static str, id: u32) {
        let mut events = self.events.lock().unwrap();
        events.push((event, id));
        events.dedup();
    }
}

#[async_trait]
impl Guests for Puppets {
    async fn start(&self, vm: GuestSpec) -> io::Result<GuestOs> {
        self.note("start", vm.vmid);
        let hangs = self.hung.lock().unwrap().contains(&vm.name);
        Ok(if hangs { GuestOs::Absent } else { GuestOs::Running })
    }

    async fn stop(&self, id: u32) {
        self.note("stop", id);
    }

    async fn destroy(&self, _: u32) {}

    async fn releases_devices(&self, _: u32) -> bool {
        !self.clings.load(Ordering::Relaxed)
    }

    /// A CNI's bridge comes before the cards. One without a static address has a lease.
    async fn agent(&self, vm: &GuestSpec) -> Option<Vec<Interface>> {
        if self.silent.lock().unwrap().contains(&vm.name) {
            return None;
        }
        self.note("answer", vm.vmid);
        let mut interfaces = vm.interfaces();
        for card in interfaces.iter_mut().filter(|card| card.addresses.is_empty()) {
            let lease = format!("127.78.0.{}/24", vm.vmid % 256);
            card.addresses = ["169.254.0.9/16", &lease].map(|it| it.parse().unwrap()).into();
        }
        let addresses = vec!["127.79.0.1/24".parse().unwrap()];
        interfaces.insert(
            1,
            Interface { name: "cni0".into(), mac: "02:00:00:00:0c:01".into(), addresses },
        );
        Some(interfaces)
    }
}
