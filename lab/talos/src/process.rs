//! Child processes that cannot outlive the lab.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

use crate::logs::Log;

const EXIT_POLL: Duration = Duration::from_millis(100);

/// Settings of Go's runtime that save CPU: fewer collections, and no threads that spin for work.
const GO_SERVER: [(&str, &str); 2] = [("GOGC", "300"), ("GOMAXPROCS", "1")];
/// The same for a program that ends in a moment.
pub(crate) const GO_COMMAND: [(&str, &str); 2] = [("GOGC", "off"), ("GOMAXPROCS", "1")];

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
    /// Copies the output to the log, and returns its last line.
    logger: Option<JoinHandle<String>>,
}

pub(crate) struct Exit {
    pub code: i32,
    pub last_line: String,
}

impl Exit {
    /// That of a program which printed this, and did not start.
    pub fn refused(output: &str) -> Self {
        Self { code: 1, last_line: output.trim_end().lines().last().unwrap_or_default().to_owned() }
    }
}

impl Process {
    pub fn start(program: &Path, flags: &[(&str, String)], log: &Log) -> Result<Self> {
        let (log, mut file) = (log.clone(), log.open()?);
        let (lines, output) = io::pipe()?;
        let mut command = Command::new(program);
        command
            .args(flags.iter().map(|(name, value)| format!("--{name}={value}")))
            // Keeps proxies and ETCD_* settings out.
            .env_clear()
            .envs(GO_SERVER)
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
        let logger = std::thread::spawn(move || {
            let mut last = String::new();
            for line in BufReader::new(lines).split(b'\n').map_while(Result::ok) {
                last = String::from_utf8_lossy(&line).into_owned();
                file.write_all(log.entry(&last).as_bytes()).ok();
            }
            last
        });
        Ok(Self { child, logger: Some(logger) })
    }

    /// Waits for the process to end by itself.
    pub async fn exit(&mut self) -> Result<Exit> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                let last_line = self.logger.take().and_then(|logger| logger.join().ok());
                return Ok(Exit {
                    code: code.unwrap_or(1),
                    last_line: last_line.unwrap_or_default(),
                });
            }
            tokio::time::sleep(EXIT_POLL).await;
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
    let Output { status, stderr, .. } = output(program, arguments).await?;
    ensure!(
        status.success(),
        "{status}: {}",
        Exit::refused(&String::from_utf8_lossy(&stderr)).last_line
    );
    Ok(())
}

/// What a program of Kubernetes prints if it refuses these flags. It starts nothing.
pub(crate) async fn judge(program: &Path, flags: &[String]) -> Result<Option<String>> {
    if flags.is_empty() {
        return Ok(None);
    }
    let output = output(program, &[flags, &["--help".into()]].concat()).await?;
    Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}

async fn output(program: &Path, arguments: &[String]) -> Result<Output> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env_clear().envs(GO_COMMAND);
    command.stdin(Stdio::null()).kill_on_drop(true).process_group(0);
    let output = slipway_lab_clock::hold(command.output()).await;
    output.with_context(|| format!("cannot run {}", program.display()))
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
