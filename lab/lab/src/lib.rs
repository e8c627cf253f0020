//! A simulated Proxmox cluster whose VMs boot simulated Talos nodes. See `docs/lab.md`.

mod cloud_guests;
mod dhcp;
mod guest_network;
mod guests;
mod host_guests;
mod load_balancer;
mod mirror;
mod namespace;
mod openstack;
mod options;
mod seeds;

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use ipnet::Ipv4Net;
use serde_json::json;
use tempfile::TempDir;

pub use load_balancer::LoadBalancerOption;
pub use namespace::Namespace;
pub use openstack::OpenStack;
pub use options::Options;
pub use slipway_lab_balancer::LoadBalancer;
pub use slipway_lab_factory as factory;
pub use slipway_lab_faults as faults;
pub use slipway_lab_hosts as hosts;
pub use slipway_lab_openstack as cloud;
pub use slipway_lab_proxmox as proxmox;
pub use slipway_lab_talos as talos;

const PROXMOX_PORT: u16 = 8006;
/// Providers dial 22 unless they are told otherwise, but it takes root, and another server may have it.
const SSH_PORTS: [u16; 2] = [22, 8022];
const REQUEST_LOG: &str = "requests.jsonl";

/// A running lab. Dropping it ends everything too, but only [`Lab::stop`] waits for that.
pub struct Lab {
    proxmox: proxmox::Simulator,
    talos: Arc<talos::Fleet>,
    factory: Arc<factory::Factory>,
    hosts: Option<Arc<hosts::HostFleet>>,
    openstack: Option<OpenStack>,
    subnet: Ipv4Net,
    path: OsString,
    cli_config: PathBuf,
    dir: TempDir,
}

impl Lab {
    pub async fn start(options: Options) -> Result<Self> {
        ensure!(
            Namespace::is_entered() || !options.needs_namespace(),
            "this lab must be started inside a `Namespace`"
        );
        let tools = std::path::absolute(&options.tools)?;
        let dir = tempfile::Builder::new()
            .prefix("slipway-lab-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make the lab's folder")?;
        let request_log = dir.path().join(REQUEST_LOG);
        let (subnet, listener) = claim_subnet()?;
        let mut openstack = None;
        if options.openstack {
            let address = Ipv4Addr::from_bits(subnet.network().to_bits() + 1);
            let log = request_log.clone();
            openstack = Some(OpenStack::start(&options, address, log).await?);
        }

        let talos = Arc::new(talos::Fleet::start(talos::FleetOptions {
            latency: options.latency,
            request_log: Some(request_log.clone()),
            ..talos::FleetOptions::new(&tools, subnet)
        })?);
        if options.controllers {
            talos.run_controllers();
        }
        let host = subnet.hosts().next().context("the subnet has no address")?;
        let factory = factory::Factory::start(host, log_to(&request_log, "factory")?).await;
        let factory = Arc::new(factory.context("cannot start the Image Factory")?);
        talos.pull_through(factory.clone());
        let mut guests: Arc<dyn proxmox::Guests> =
            Arc::new(guests::TalosGuests::new(talos.clone(), tools.clone(), subnet));
        let (mut hosts, mut subnet) = (None, subnet);
        if options.hosts {
            let options =
                hosts::HostFleetOptions { tools: tools.clone(), request_log: request_log.clone() };
            let fleet = Arc::new(hosts::HostFleet::start(options).await?);
            guests = Arc::new(host_guests::HostGuests::new(fleet.clone(), tools.clone(), guests));
            if let Some(openstack) = &mut openstack {
                openstack.boot_guests(fleet.clone());
            }
            (hosts, subnet) = (Some(fleet), hosts::SUBNET);
        }
        let cli_config = mirror::build(dir.path(), &options.slipway, &tools)?;
        let proxmox = proxmox::Simulator::start(proxmox::SimulatorOptions {
            guests,
            on_request: log_to(&request_log, "proxmox")?,
            latency: options.latency,
            version: options.proxmox_version,
            layout: options.proxmox_layout,
            ssh_ports: SSH_PORTS.into(),
            ..proxmox::SimulatorOptions::new(listener)
        });
        let proxmox = proxmox.await.context("cannot start the Proxmox simulator")?;

        let inherited = env::var_os("PATH");
        let folders = [tools.join("main/bin")].into_iter();
        let path = env::join_paths(folders.chain(inherited.iter().flat_map(env::split_paths)))?;
        let lab = Self { proxmox, talos, factory, hosts, openstack, subnet, path, cli_config, dir };
        for option in &options.load_balancers {
            lab.balance(option.resolve(|host| lab.address(host))).await?;
        }
        Ok(lab)
    }

    /// Starts a load balancer, before the hosts or the Talos nodes as its address says.
    pub async fn balance(&self, balancer: LoadBalancer) -> Result<()> {
        match self.hosts().filter(|_| hosts::SUBNET.contains(balancer.frontend.ip())) {
            Some(hosts) => hosts.balance(balancer).await,
            None => self.talos.balance(balancer).await,
        }
    }

    /// What to add to a command's environment, so that it works against this lab.
    pub fn env(&self) -> Vec<(String, OsString)> {
        let mut direct = env::var_os("NO_PROXY").or(env::var_os("no_proxy")).unwrap_or_default();
        // A lone `*` already covers everything, and means nothing in a list.
        if direct != "*" {
            direct.push(if direct.is_empty() { "" } else { "," });
            // Not every program understands a range.
            direct.push(format!("localhost,{},127.0.0.0/8", self.address(1)));
            if self.hosts.is_some() {
                direct.push(format!(",{}", self.subnet));
                // A cloud's servers may have any address, and no proxy is in reach here.
                if self.openstack.is_some() {
                    direct.push(",0.0.0.0/0");
                }
            }
        }
        let ssh_port = self.proxmox.ssh_addresses().values().next().map(SocketAddr::port);
        let token = self.proxmox.api_token();
        let (token_id, token_secret) = token.split_once('=').unwrap_or_default();
        let variables: [(&str, OsString); _] = [
            ("PATH", self.path.clone()),
            ("TF_CLI_CONFIG_FILE", self.cli_config.clone().into()),
            ("CHECKPOINT_DISABLE", "1".into()),
            ("NO_PROXY", direct.clone()),
            ("no_proxy", direct),
            ("PROXMOX_VE_ENDPOINT", self.proxmox.endpoint().into()),
            ("PROXMOX_VE_API_TOKEN", token.as_str().into()),
            ("PROXMOX_VE_INSECURE", "true".into()),
            ("PROXMOX_VE_SSH_USERNAME", "root".into()),
            ("PROXMOX_VE_SSH_PASSWORD", self.proxmox.root_password().into()),
            ("LAB_SSH_PORT", ssh_port.unwrap_or_default().to_string().into()),
            ("PM_API_URL", format!("{}api2/json", self.proxmox.endpoint()).into()),
            ("PM_API_TOKEN_ID", token_id.into()),
            ("PM_API_TOKEN_SECRET", token_secret.into()),
            ("PM_TLS_INSECURE", "true".into()),
            ("LAB_ROOT_PASSWORD", self.proxmox.root_password().into()),
            ("TALOS_IMAGE_FACTORY_URL", self.factory.url().into()),
            ("LAB_SUBNET", self.subnet.to_string().into()),
            ("LAB_REQUEST_LOG", self.request_log().into()),
        ];
        let for_hosts =
            self.hosts().map(hosts::HostFleet::release_url).into_iter().flat_map(|url| {
                [
                    ("K3S_RELEASE_URL", url.into()),
                    ("K3S_CHANNEL_URL", format!("{url}/channels").into()),
                    ("LAB_S3_ENDPOINT", hosts::S3_ENDPOINT.to_string().into()),
                    ("LAB_S3_BUCKET", hosts::S3_BUCKET.into()),
                    ("LAB_S3_ACCESS_KEY", hosts::S3_ACCESS_KEY.into()),
                    ("LAB_S3_SECRET_KEY", hosts::S3_SECRET_KEY.into()),
                ]
            });
        let variables =
            variables.into_iter().chain(for_hosts).map(|(name, value)| (name.to_owned(), value));
        variables.chain(self.openstack.iter().flat_map(|it| it.env.clone())).collect()
    }

    pub fn subnet(&self) -> Ipv4Net {
        self.subnet
    }

    /// The address in the lab's subnet that ends in `host`. The lab itself has 1.
    pub fn address(&self, host: u8) -> Ipv4Addr {
        let [a, b, c, _] = self.subnet.network().octets();
        Ipv4Addr::new(a, b, c, host)
    }

    pub fn request_log(&self) -> PathBuf {
        self.dir.path().join(REQUEST_LOG)
    }

    pub fn proxmox(&self) -> &proxmox::Simulator {
        &self.proxmox
    }

    pub fn talos(&self) -> &talos::Fleet {
        &self.talos
    }

    pub fn factory(&self) -> &factory::Factory {
        &self.factory
    }

    pub fn hosts(&self) -> Option<&hosts::HostFleet> {
        self.hosts.as_deref()
    }

    pub fn openstack(&self) -> Option<&OpenStack> {
        self.openstack.as_ref()
    }

    /// Ends every process and removes every file. What cannot be removed is logged as a warning.
    pub async fn stop(self) {
        if let Some(openstack) = self.openstack {
            openstack.stop().await;
        }
        // The nodes go first: the subnet is free for another lab once Proxmox's port is.
        let mut stopped = self.talos.stop().await;
        self.proxmox.shutdown().await;
        if let Some(hosts) = &self.hosts {
            stopped = stopped.and(hosts.stop().await);
        }
        if let Err(error) = stopped.and(self.dir.close().map_err(Into::into)) {
            tracing::warn!("the lab left files behind: {error:#}");
        }
    }
}

/// Whoever holds the Proxmox port at a subnet's first address owns that subnet.
fn claim_subnet() -> Result<(Ipv4Net, TcpListener)> {
    for index in 0..=u8::MAX {
        let address = Ipv4Addr::new(127, 77, index, 1);
        match TcpListener::bind((address, PROXMOX_PORT)) {
            Ok(listener) => return Ok((Ipv4Net::new(address, 24)?.trunc(), listener)),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) => bail!("cannot listen on {address}:{PROXMOX_PORT}: {error}"),
        }
    }
    bail!("port {PROXMOX_PORT} is taken at every 127.77.N.1: is a program listening on 0.0.0.0?")
}

fn log_to(path: &Path, service: &'static str) -> Result<proxmox::OnRequest> {
    let log = File::options().create(true).append(true).open(path)?;
    Ok(Arc::new(move |method, path, status| {
        let line = json!({"service": service, "method": method, "path": path, "status": status});
        // One write for each line, since the Talos nodes append to the same file.
        if let Err(error) = (&log).write_all(format!("{line}\n").as_bytes()) {
            tracing::warn!("cannot write the request log: {error}");
        }
    }))
}
