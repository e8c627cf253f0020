//! `slipway-lab run -- COMMAND...`

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use rustix::process::{Pid, Signal, kill_process};
use slipway_lab::proxmox::Version;
use slipway_lab::{Lab, LoadBalancerOption, Namespace, Options};
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind};

// As `env` and the shells use them.
const LAB_FAILED: u8 = 125;
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const KILLED_BY_SIGNAL: i32 = 128;

/// A simulated Proxmox cluster with simulated Talos nodes, on loopback addresses.
#[derive(Parser)]
#[command(version)]
enum Cli {
    /// Start a lab, run a command in it, stop the lab, and exit with the command's status.
    Run {
        /// Give each VM or OpenStack server that boots Debian a real host. Needs root.
        #[arg(long)]
        hosts: bool,
        /// Delay every request to Proxmox, OpenStack and a Talos node by this many milliseconds.
        #[arg(long, value_name = "MS", default_value_t = 0)]
        latency: u32,
        /// Put a load balancer before the control planes, such as `10` for port 6443 of the tenth
        /// address in LAB_SUBNET. `10:443=11,12` also gives the port and the backends.
        #[arg(long = "load-balancer", value_name = "ADDRESS", num_args = 1..)]
        load_balancers: Vec<LoadBalancerOption>,
        /// Run no controller manager and no scheduler in Talos clusters, to save CPU and memory.
        #[arg(long)]
        no_controllers: bool,
        /// Also start a real OpenStack control plane. Needs root and `scripts/setup-openstack`.
        #[arg(long)]
        openstack: bool,
        /// The release of Proxmox VE: 8.0, 8.4 or 9.1. Telmate's provider 2.9 needs 8.0.
        #[arg(long, value_name = "RELEASE", default_value = "9.1")]
        proxmox: Version,
        /// The program and its arguments.
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let Cli::Run { hosts, latency, load_balancers, no_controllers, openstack, proxmox, command } =
        Cli::parse();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(io::stderr)
        .with_target(false)
        .without_time()
        .init();
    let latency = Duration::from_millis(latency.into());
    let options = Options {
        hosts,
        controllers: !no_controllers,
        openstack,
        latency,
        load_balancers,
        proxmox_version: proxmox,
        ..Options::default()
    };
    ExitCode::from(isolate_and_run(options, &command).unwrap_or_else(|error| {
        eprintln!("slipway-lab: {error:#}");
        LAB_FAILED
    }))
}

/// The namespace comes first, so that the runtime's threads are born inside it.
fn isolate_and_run(options: Options, command: &[OsString]) -> Result<u8> {
    let _namespace = options.needs_namespace().then(Namespace::enter).transpose()?;
    tokio::runtime::Runtime::new()?.block_on(run(options, command))
}

async fn run(options: Options, command: &[OsString]) -> Result<u8> {
    let mut signals = Signals::catch()?;
    let lab = tokio::select! {
        biased;
        signal = signals.next() => return Ok(u8::try_from(KILLED_BY_SIGNAL + signal.as_raw())?),
        lab = Lab::start(options) => lab?,
    };
    let status = supervise(&lab, command, &mut signals).await;
    lab.stop().await;
    status
}

/// The lab stays up until the command has ended, so that an interrupted apply can finish cleanly.
async fn supervise(lab: &Lab, words: &[OsString], signals: &mut Signals) -> Result<u8> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(lab.env());
    // This runs on the main thread, which lasts as long as the process.
    slipway_lab::talos::signal_when_orphaned(command.as_std_mut(), Signal::TERM);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            eprintln!("slipway-lab: cannot run {}: {error}", words[0].display());
            return Ok(if error.kind() == io::ErrorKind::NotFound {
                NOT_FOUND
            } else {
                NOT_RUNNABLE
            });
        }
    };
    loop {
        tokio::select! {
            status = child.wait() => {
                let status = status?;
                let killed = || KILLED_BY_SIGNAL + status.signal().unwrap_or_default();
                return Ok(status.code().unwrap_or_else(killed).try_into()?);
            }
            signal = signals.next() => {
                // The terminal has sent Ctrl-C to the command too, and Terraform takes a second
                // one as an order to quit at once.
                let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
                if let Some(pid) = pid.filter(|_| signal != Signal::INT) {
                    kill_process(pid, signal)?;
                }
            }
        }
    }
}

struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hang_up: unix::Signal,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hang_up: unix::signal(SignalKind::hangup())?,
        })
    }

    async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.hang_up.recv() => Signal::HUP,
        }
    }
}
