//! Child processes that cannot outlive the lab.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

const EXIT_POLL: Duration = Duration::from_millis(100);

type Order = (Command, mpsc::Sender<io::Result<Child>>);

/// Linux sends the death signal when the *thread* that forked ends, so one thread that never ends
/// does all the forking.
static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
    let (sender, orders) = mpsc::channel::<Order>();
    std::thread::spawn(move || {
        for (mut command, reply) in orders {
            reply.send(command.spawn()).ok();
        }
    });
    sender
});

/// Killed and reaped when dropped, so its ports and files are free at once.
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(program: &Path, flags: &[(&str, String)], log: PathBuf) -> Result<Self> {
        log.parent().map(fs::create_dir_all).transpose()?;
        let output = File::create(&log)?;
        let mut command = Command::new(program);
        command
            .args(flags.iter().map(|(name, value)| format!("--{name}={value}")))
            // Keeps proxies and ETCD_* settings out.
            .env_clear()
            // Trades memory for a start that takes less CPU.
            .env("GOGC", "300")
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            // Ctrl-C is for the command in the lab, which may need its cluster to finish cleanly.
            .process_group(0);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        signal_when_orphaned(&mut command, Signal::KILL);

        let (reply, started) = mpsc::channel();
        SPAWNER.send((command, reply)).map_err(|_| anyhow!("the spawning thread has ended"))?;
        let child = started.recv()?.with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { child, log })
    }

    /// Waits for the process to end by itself, and says why it did.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            match self.child.try_wait() {
                Ok(None) => tokio::time::sleep(EXIT_POLL).await,
                Ok(Some(status)) => {
                    let log = fs::read_to_string(&self.log).unwrap_or_default();
                    return anyhow!(
                        "{status}: {}",
                        log.trim_end().lines().last().unwrap_or_default()
                    );
                }
                Err(error) => return error.into(),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Runs a program that ends by itself in a moment.
pub(crate) async fn run(program: &Path, arguments: &[String]) -> Result<()> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env_clear().stdin(Stdio::null()).kill_on_drop(true).process_group(0);
    let output = command.output().await;
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let last_line = errors.trim_end().lines().last().unwrap_or_default();
    ensure!(output.status.success(), "{}: {last_line}", output.status);
    Ok(())
}

/// Has the kernel signal the child when the thread that spawns it ends, however it ends.
#[allow(unsafe_code)]
pub fn signal_when_orphaned(command: &mut Command, signal: Signal) {
    let parent = getpid();
    let arm = move || {
        set_parent_process_death_signal(Some(signal))?;
        // The lab may have died before the signal was armed.
        if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: between fork and exec, `arm` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(arm) };
}
