//! One host: its disk, its power, and a way in that needs no SSH.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use tokio::process::{Child, Command};

use crate::{GATEWAY, SUBNET, Seed, network};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const POLL: Duration = Duration::from_millis(20);
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(120);

/// What the hosts share.
pub(crate) struct Site {
    pub tools: PathBuf,
    pub dir: PathBuf,
}

#[derive(Clone)]
pub struct Machine {
    pub address: Ipv4Addr,
    pub seed: Seed,
    pub image: Image,
}

/// What a new disk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    /// Debian with the guest agent.
    Template,
    /// Debian's cloud image, which lacks it.
    Cloud,
}

impl Image {
    /// What an image of Proxmox or Glance is taken for.
    pub fn named(name: &str) -> Option<Self> {
        (name == "lab-image" || name.to_lowercase().contains("debian")).then_some(Self::Cloud)
    }
}

/// A handle; its clones are the same host.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    site: Arc<Site>,
    name: String,
    machine: Mutex<Machine>,
    /// Runs `power.sh`, which cuts the power when its input closes.
    power: tokio::sync::Mutex<Option<Child>>,
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Host {
    pub(crate) fn new(site: Arc<Site>, serial: u32, machine: Machine) -> Self {
        let name = format!("host{serial}");
        Self(Arc::new(Inner { site, name, machine: machine.into(), power: None.into() }))
    }

    pub fn address(&self) -> Ipv4Addr {
        self.0.machine.lock().unwrap().address
    }

    /// Changes what the next boot finds.
    pub fn refit(&self, machine: Machine) {
        *self.0.machine.lock().unwrap() = machine;
    }

    /// Returns once systemd runs, which is before the host has booted.
    pub async fn power_on(&self) -> Result<()> {
        let mut power = self.0.power.lock().await;
        if is_alive(&mut power) {
            return Ok(());
        }
        let Machine { address, seed, image } = self.0.machine.lock().unwrap().clone();
        network::assign(address).await?;
        seed.write(&self.path("seed"))?;
        let console = File::create(self.path("console"))?;
        let child = Command::new("bash")
            .arg(self.0.site.dir.join("power.sh"))
            .current_dir(self.path(""))
            .env_clear()
            .envs([("PATH", PATH), ("BRIDGE", network::BRIDGE), ("NAME", &self.0.name)])
            .env("SITE", &self.0.site.dir)
            .env("TOOLS", &self.0.site.tools)
            .env("ADDRESS", format!("{address}/{}", SUBNET.prefix_len()))
            .env("GATEWAY", GATEWAY.to_string())
            .env("HAS_AGENT", (image == Image::Template).to_string())
            .env("MAC", network::mac(address))
            .stdin(Stdio::piped())
            .stdout(console.try_clone()?)
            .stderr(console)
            // Ctrl-C is for the command in the lab, which may need its hosts to finish cleanly.
            .process_group(0)
            .spawn()
            .context("cannot run bash")?;
        *power = Some(child);
        let started = tokio::time::Instant::now();
        while self.init().is_none() {
            if !is_alive(&mut power) || started.elapsed() > LAUNCH_TIMEOUT {
                cut(&mut power).await;
                bail!("the host at {address} did not start: {}", self.console().trim());
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Cuts the power: every process is killed at once, and the disk stays.
    pub async fn power_off(&self) {
        cut(&mut *self.0.power.lock().await).await;
    }

    /// Boots the same machine from a new disk, as after a rebuild.
    pub async fn wipe(&self) -> Result<()> {
        self.erase().await?;
        self.power_on().await
    }

    pub(crate) async fn erase(&self) -> Result<()> {
        self.power_off().await;
        tokio::fs::remove_dir_all(self.path("")).await.context("cannot discard a host's disk")
    }

    /// False too once the host has powered itself off.
    pub async fn is_running(&self) -> bool {
        is_alive(&mut *self.0.power.lock().await)
    }

    /// Whether the boot has come as far as ordinary services.
    pub(crate) fn has_booted(&self) -> bool {
        let socket = |init| PathBuf::from(format!("/proc/{init}/root/run/dbus/system_bus_socket"));
        self.init().map(socket).is_some_and(|socket| socket.exists())
    }

    pub fn runs_guest_agent(&self) -> bool {
        let connect = |init| UnixStream::connect(format!("/proc/{init}/root/run/qemu-ga.sock"));
        self.init().is_some_and(|init| connect(init).is_ok())
    }

    /// Those in its subnet that it has now, beside the one that it was given.
    pub fn added_addresses(&self) -> BTreeSet<Ipv4Addr> {
        let read = |init| fs::read_to_string(format!("/proc/{init}/net/fib_trie")).ok();
        let (routes, own) = (self.init().and_then(read).unwrap_or_default(), self.address());
        let subnet = Ipv4Net::new_assert(own, SUBNET.prefix_len());
        let leaves = routes.split("|-- ").filter(|leaf| leaf.contains("/32 host LOCAL"));
        let addresses = leaves.filter_map(|leaf| leaf.lines().next()?.parse().ok());
        addresses.filter(|address| subnet.contains(address) && *address != own).collect()
    }

    /// A command that runs as root in the host, with no capability that the host itself lacks.
    pub fn command(&self, program: &str) -> Result<std::process::Command> {
        let init = self.init().with_context(|| format!("the host at {} is off", self.address()))?;
        let mut command = std::process::Command::new("nsenter");
        // Each by name: `--all` may pass over one, which would leave the command on the machine.
        command.args(["--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup"]);
        command.args(["--target", &init.to_string(), "--"]);
        command.args(["setpriv", "--inh-caps=-all", "--bounding-set", &capabilities(init)?]);
        command.args(["--", program]);
        command.env_clear().envs([("PATH", PATH), ("HOME", "/root")]);
        Ok(command)
    }

    /// What the last boot has printed.
    pub fn console(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("console")).unwrap_or_default()).into()
    }

    /// The process ID of the host's systemd.
    fn init(&self) -> Option<u32> {
        let processes = fs::read_to_string(self.path("cgroup/payload/init.scope/cgroup.procs"));
        // Its children pass through the same group, and are never the first in their namespace.
        let is_first = |id: &&str| {
            let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
            status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
        };
        processes.ok()?.lines().find(is_first)?.parse().ok()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.site.dir.join(&self.0.name).join(name)
    }
}

/// A process's bounding set, as `setpriv` takes it.
fn capabilities(process: u32) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let mask = status.lines().find_map(|line| line.strip_prefix("CapBnd:"));
    let mask = u64::from_str_radix(mask.context("the kernel shows no CapBnd")?.trim(), 16)?;
    let held = (0..u64::BITS).filter(|bit| mask >> bit & 1 == 1).map(|bit| format!(",+cap_{bit}"));
    Ok(format!("-all{}", held.collect::<String>()))
}

fn is_alive(power: &mut Option<Child>) -> bool {
    power.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
}

async fn cut(power: &mut Option<Child>) {
    // Waiting closes its input.
    if let Some(child) = power
        && let Err(error) = child.wait().await
    {
        tracing::warn!("cannot wait for a host to stop: {error}");
    }
    *power = None;
}
