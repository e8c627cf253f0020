//! Starting and stopping a simulator, and acting on it from outside.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::access::{Accounts, ROOT};
use crate::api::{self, qemu::process};
use crate::call::Call;
use crate::error::fail;
use crate::locks::{storage_lock_file, vm_lock_file};
use crate::model::{GIB, MIB, PciMapping, Vm, Volume, random_mac};
use crate::schema::API_ROOT;
use crate::server::Server;
use crate::spool::Spool;
use crate::tasks::Outcome;
use crate::{
    ApiError, BootSource, Fault, Grant, HeldLock, Injected, SimulatorOptions, TALOS_ISO,
    TEMPLATE_ID, http, ssh,
};

/// How often a real node refreshes the statistics behind `/cluster/resources`, in seconds.
const STATISTICS_PERIOD: f64 = 10.0;

/// A running cluster. Dropping it stops the server; it never stops the guests, which belong to their owner.
pub struct Simulator {
    pub(crate) server: Arc<Server>,
    address: SocketAddr,
    api_token: String,
    ca_pem: String,
    ssh_addresses: BTreeMap<String, SocketAddr>,
}

impl Simulator {
    pub async fn start(options: SimulatorOptions) -> io::Result<Self> {
        let SimulatorOptions {
            listener,
            guests,
            on_request,
            latency,
            version,
            qemu,
            time_scale,
            layout,
            ssh_ports,
        } = options;
        let Some(own_node) = layout.nodes.first().filter(|_| time_scale > 0.0) else {
            let problem = "a simulator needs a node and a time scale above zero";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        };
        let address = listener.local_addr()?;
        let (tls, ca_pem) =
            http::tls::acceptor(address.ip(), own_node).map_err(io::Error::other)?;
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;

        let mut accounts = Accounts::default();
        accounts.add(ROOT, &[Grant::all("/")]);
        let server = Arc::new(Server {
            version,
            qemu: qemu.unwrap_or(version.qemu()),
            workers: api::Workers::of(&layout.nodes),
            layout,
            time_scale,
            latency,
            address: address.ip(),
            guests,
            on_request,
            accounts: Mutex::new(accounts),
            cluster: Default::default(),
            tasks: Default::default(),
            locks: Default::default(),
            faults: Default::default(),
            requests: Default::default(),
            stopping: Default::default(),
            running: Default::default(),
        });
        if server.layout.seeded {
            seed(&server).map_err(io::Error::other)?;
        }
        server.spawn(http::listen(server.clone(), listener, tls));
        server.spawn(gather_statistics(server.clone()));

        let (api_token, ssh_addresses) = Default::default();
        let mut simulator = Self { server, address, api_token, ca_pem, ssh_addresses };
        for node in &simulator.server.layout.nodes {
            let address = ssh::start(&simulator.server, node, &ssh_ports).await?;
            simulator.ssh_addresses.extend(address.map(|address| (node.clone(), address)));
        }
        simulator.api_token = simulator.add_token("slipway@pve!lab", &[Grant::all("/")]);
        Ok(simulator)
    }

    /// Closes the listener and every connection, and abandons running tasks.
    pub async fn shutdown(self) {
        self.server.stopping.cancel();
        self.server.running.close();
        self.server.running.wait().await;
    }

    /// `https://IP:PORT/`
    pub fn endpoint(&self) -> String {
        format!("https://{}/", self.address)
    }

    /// Where each node answers SSH, for root with [`Self::root_password`].
    pub fn ssh_addresses(&self) -> &BTreeMap<String, SocketAddr> {
        &self.ssh_addresses
    }

    /// `user@realm!name=secret`, with every privilege. Like any token, it is not root.
    pub fn api_token(&self) -> String {
        self.api_token.clone()
    }

    /// The CA that signed the server's certificate.
    pub fn ca_pem(&self) -> String {
        self.ca_pem.clone()
    }

    /// Adds the token `user@realm!name`, and returns it with its secret.
    pub fn add_token(&self, id: &str, grants: &[Grant]) -> String {
        format!("{id}={}", self.add_user(id, grants))
    }

    /// Adds the user `name@realm`, and returns the password.
    pub fn add_user(&self, name: &str, grants: &[Grant]) -> String {
        self.server.accounts.lock().unwrap().add(name, grants)
    }

    /// The password of `root@pam`.
    pub fn root_password(&self) -> String {
        Call::as_root(&self.server).user.secret.clone()
    }

    /// From now on the user's logins need a code. Without one they answer `NeedTFA`, with a ticket
    /// that opens nothing. Returns a new code, which is good for one login.
    pub fn require_second_factor(&self, user: &str) -> String {
        let code = format!("{:06}", rand::random_range(0..1_000_000));
        let mut accounts = self.server.accounts.lock().unwrap();
        accounts.unused_codes.entry(user.into()).or_default().insert(code.clone());
        code
    }

    /// Ends every ticket, as two hours would.
    pub fn expire_tickets(&self) {
        self.server.accounts.lock().unwrap().tickets.clear();
    }

    /// Calls the API as `root@pam`, unlogged and free of faults. `path` is below `/api2/json`.
    /// If the call starts a task this waits for it, and a failed task is an error.
    pub async fn call(
        &self,
        method: &str,
        path: &str,
        params: &[(&str, &str)],
    ) -> Result<Value, ApiError> {
        let params = params.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let path = path.trim_start_matches(API_ROOT);
        let data = api::dispatch(Call::as_root(&self.server), method, path, params).await?;
        let task = self.server.tasks.lock().unwrap().iter().find(|task| data == task.upid).cloned();
        if let Some(task) = task {
            task.finished().await;
            if let Some((_, status)) =
                task.end().filter(|(_, status)| Outcome::of(status) == Outcome::Error)
            {
                fail!("{status}");
            }
        }
        Ok(data)
    }

    /// Puts a file such as `local:snippets/user.yaml` on a storage, as one would over SSH.
    /// A `.sh` file is executable.
    pub fn add_file(&self, node: &str, volid: &str, bytes: &[u8]) -> Result<(), ApiError> {
        self.server.check_node(node)?;
        let mut spool = Spool::new()?;
        spool.write_all(bytes)?;
        let call = Call::as_root(&self.server).about(node, 0);
        call.store_file(volid, spool.finish()?)?;
        let key = call.parse_volume(volid)?.0.key(node, volid);
        if volid.ends_with(".sh") {
            call.cluster().volumes.entry(key).and_modify(|script| script.mode = 0o755);
        }
        Ok(())
    }

    pub fn inject(&self, fault: Fault) -> Injected {
        let injected = Injected::new(fault);
        self.server.faults.lock().unwrap().push(injected.clone());
        injected
    }

    pub fn clear_faults(&self) {
        self.server.faults.lock().unwrap().clear();
    }

    /// Holds the VM's file lock on every node, so that others get `can't lock file ... - got timeout`.
    pub async fn hold_vm_lock(&self, vmid: u32) -> HeldLock {
        let nodes: Vec<_> = self.server.layout.nodes.iter().map(String::as_str).collect();
        self.server.locks.hold(&nodes, &vm_lock_file(vmid)).await
    }

    /// Holds the storage's lock on every node, so that allocating and freeing volumes time out.
    pub async fn hold_storage_lock(&self, storage: &str) -> HeldLock {
        let places: Vec<_> =
            self.server.layout.nodes.iter().map(String::as_str).chain([""]).collect();
        self.server.locks.hold(&places, &storage_lock_file(storage)).await
    }

    /// Cuts the node's power: its VMs stop, and calls for it get 595. Without a majority there is no quorum.
    /// If it is the first node, the endpoint stops answering.
    pub async fn kill_node(&self, node: &str) -> Result<(), ApiError> {
        self.server.check_node(node)?;
        self.server.cluster().dead_nodes.insert(node.into());
        for vmid in self.vm_ids() {
            let call = Call::as_root(&self.server).about(node, vmid);
            if call.edit(|vm| vm.power.take()).is_ok_and(|power| power.is_some()) {
                self.server.guests.stop(vmid).await;
            }
        }
        Ok(())
    }

    /// Brings a node back. Its VMs stay off.
    pub fn revive_node(&self, node: &str) {
        self.server.cluster().dead_nodes.remove(node);
    }

    /// While a storage is offline no node can activate it. The listing learns of it with the statistics.
    pub fn set_storage_online(&self, storage: &str, online: bool) {
        let offline = &mut self.server.cluster().offline_storages;
        if online {
            offline.remove(storage);
        } else {
            offline.insert(storage.into());
        }
    }

    /// How many seconds a node takes to run a command on another, which an upload for that one
    /// waits for. It is scaled, and none at first.
    pub fn set_ssh_delay(&self, seconds: f64) {
        self.server.cluster().ssh_delay = seconds;
    }

    /// Gives the node so many bytes of memory, of which it uses 2 GiB itself. From now on it refuses
    /// to start or take in a VM that does not fit beside those that run. Until then it refuses none.
    pub fn set_node_memory(&self, node: &str, bytes: u64) -> Result<(), ApiError> {
        self.server.check_node(node)?;
        self.server.cluster().memory_limits.insert(node.into(), bytes);
        Ok(())
    }

    /// Defines a PCI mapping with one device for each mention of a node. From now on a VM with that
    /// mapping starts only where a device is free. Any other mapping works everywhere.
    pub fn set_pci_mapping(&self, id: &str, nodes: &[&str]) -> Result<(), ApiError> {
        nodes.iter().try_for_each(|node| self.server.check_node(node))?;
        let nodes = nodes.iter().map(|&node| node.into()).collect();
        let mapping = PciMapping { nodes, is_enforced: true };
        self.server.cluster().pci_mappings.insert(id.into(), mapping);
        Ok(())
    }

    /// Does what HA does after a failure: the VM turns up on `node` and starts there.
    /// Its local disks come along, as if they were replicated.
    pub async fn fail_over(&self, vmid: u32, node: &str) -> Result<(), ApiError> {
        self.server.check_node(node)?;
        let Some(vm) = self.vm(vmid) else { fail!("VM {vmid} does not exist") };
        let call = Call::as_root(&self.server).about(&vm.node, vmid);
        if vm.running {
            process::power_off(&call).await?;
        }
        api::qemu::migration::relocate(&call, node)?;
        process::start_vm(call.about(node, vmid)).await
    }

    /// Brings names, states, template flags and memory in `/cluster/resources` up to date at once.
    pub fn refresh_statistics(&self) {
        self.server.cluster().gather_statistics();
    }

    /// While frozen, those statistics change only by [`Self::refresh_statistics`].
    pub fn freeze_statistics(&self, frozen: bool) {
        self.server.cluster().statistics_frozen = frozen;
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.server.stopping.cancel();
    }
}

async fn gather_statistics(server: Arc<Server>) {
    loop {
        server.sleep(STATISTICS_PERIOD).await;
        let vms: Vec<_> =
            server.cluster().vms.iter().map(|(&id, vm)| (vm.node.clone(), id)).collect();
        for (node, vmid) in vms {
            process::notice_power_off(&Call::as_root(&server).about(&node, vmid)).await;
        }
        let mut cluster = server.cluster();
        if !cluster.statistics_frozen {
            cluster.gather_statistics();
        }
    }
}

fn seed(server: &Server) -> Result<(), ApiError> {
    let (files, disks) = (server.storage("local")?, server.storage("local-lvm")?);
    let mut cluster = server.cluster();
    for node in &server.layout.nodes {
        cluster
            .volumes
            .insert(files.key(node, TALOS_ISO), Volume::new(300 * MIB, BootSource::Blank));
    }
    let disk = format!("local-lvm:base-{TEMPLATE_ID}-disk-0");
    let cloudinit = format!("local-lvm:vm-{TEMPLATE_ID}-cloudinit");
    for (volid, size) in [(&disk, 4 * GIB), (&cloudinit, 4 * MIB)] {
        cluster
            .volumes
            .insert(disks.key(server.own_node(), volid), Volume::new(size, BootSource::Blank));
    }
    let mut template = Vm::claim(server.schema(), server.own_node(), "create");
    template.config = [
        ("name", "debian-template"),
        ("template", "1"),
        ("agent", "1"),
        ("ostype", "l26"),
        ("cores", "1"),
        ("memory", "1024"),
        ("boot", "order=scsi0"),
        ("scsihw", "virtio-scsi-pci"),
        ("scsi0", &format!("{disk},size=4G")),
        ("ide2", &format!("{cloudinit},media=cdrom")),
        ("net0", &format!("virtio={},bridge=vmbr0", random_mac())),
        ("smbios1", &format!("uuid={}", uuid::Uuid::new_v4())),
        ("vmgenid", &uuid::Uuid::new_v4().to_string()),
        ("meta", &api::qemu::create::meta(server)),
    ]
    .map(|(key, value)| (key.into(), value.into()))
    .into();
    cluster.vms.insert(TEMPLATE_ID, template);
    let nodes = Vec::from_iter(server.layout.nodes.iter().skip(1).cloned());
    if !nodes.is_empty() {
        cluster.pci_mappings.insert("gpu".into(), PciMapping { nodes, is_enforced: false });
    }
    cluster.gather_statistics();
    Ok(())
}
