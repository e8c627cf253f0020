//! A lab with real Debian hosts. See `docs/contributing/lab-hosts.md`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Once;
use std::time::{Duration, Instant};

use serde_json::json;
use slipway_lab::Options;
use slipway_lab::hosts::{Host, HostFleet, Image, Machine, Seed};
use tempfile::TempDir;

use super::project::LIMIT;
use super::{Ran, World};

/// The options of a lab with hosts. It makes their root file system if need be.
pub fn with_hosts() -> Options {
    static SETUP: Once = Once::new();
    SETUP.call_once(|| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/setup-hosts");
        assert!(Command::new(script).status().unwrap().success());
    });
    Options { hosts: true, ..Options::default() }
}

impl World {
    /// A lab with `--hosts`. It needs root.
    ///
    /// The calling thread is in the lab's network namespace until the world is dropped, and so is
    /// every thread, process and socket that it makes.
    pub fn with_hosts() -> Self {
        Self::with(with_hosts())
    }

    pub fn hosts(&self) -> &HostFleet {
        self.lab().hosts().expect("the world was started with hosts")
    }

    /// Powers on a host at `NET.<number>`, with no VM. It has yet to boot when this returns.
    pub fn boot(&self, number: u8, name: &str, user_data: &str) -> Host {
        let (address, seed) = (self.lab().address(number), Seed::new(name, user_data));
        let machine = Machine { address, seed, image: Image::Template };
        self.wait(self.hosts().add(machine)).unwrap()
    }

    /// The host at `NET.<number>`, whether a VM's or not.
    #[track_caller]
    pub fn host(&self, number: u8) -> Host {
        self.hosts().host(self.lab().address(number)).expect("a host has this address")
    }
}

/// Root's shell in a host, without SSH.
pub trait Shell {
    fn sh(&self, script: &str) -> Ran;

    /// Repeats the script until it succeeds.
    #[track_caller]
    fn until(&self, script: &str) -> Ran {
        let started = Instant::now();
        loop {
            let ran = self.sh(script);
            if ran.code == Some(0) {
                return ran;
            }
            if started.elapsed() > LIMIT {
                let journal = self.sh("journalctl --lines=40").stdout;
                panic!("`{script}` never succeeded:\n{}{}\n{journal}", ran.stdout, ran.stderr);
            }
            std::thread::sleep((started.elapsed() / 10).max(Duration::from_millis(50)));
        }
    }

    #[track_caller]
    fn wait_for_cloud_init(&self) {
        self.until("test -e /run/cloud-init/result.json");
        self.sh("cloud-init status --long").ok();
    }
}

impl Shell for Host {
    fn sh(&self, script: &str) -> Ran {
        let output = self.command("timeout").and_then(|mut command| {
            command.args([&LIMIT.as_secs().to_string(), "bash", "-euc", script]);
            Ok(command.stdin(Stdio::null()).output()?)
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match output {
            Ok(it) => {
                Ran { code: it.status.code(), stdout: text(&it.stdout), stderr: text(&it.stderr) }
            }
            Err(cause) => Ran { code: None, stdout: String::new(), stderr: cause.to_string() },
        }
    }
}

/// A new ed25519 key pair.
pub struct SshKey {
    pub private: String,
    pub public: String,
    folder: TempDir,
}

impl SshKey {
    pub fn generate() -> Self {
        let folder = TempDir::new().unwrap();
        let mut keygen = Command::new(judge("ssh-keygen"));
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", "id"]);
        assert!(keygen.current_dir(&folder).status().unwrap().success());
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        Self { private: read("id"), public: read("id.pub").trim().into(), folder }
    }

    /// The file that holds the private key.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("id")
    }

    /// User data for an account with this key and sudo without a password.
    pub fn user_data(&self, user: &str) -> String {
        let config = json!({
            "user": {"name": user},
            "ssh_authorized_keys": [self.public],
            "manage_etc_hosts": true,
        });
        format!("#cloud-config\n{config}\n")
    }
}

/// The path of a pinned OpenSSH program.
pub fn judge(name: &str) -> String {
    Options::default().tools.join("judges/bin").join(name).to_str().unwrap().into()
}

#[track_caller]
pub fn etcdctl(server: &Host, arguments: &str) -> String {
    let command = "cd /var/lib/rancher/k3s/server/tls/etcd
        /opt/slipway-lab/tools/main/bin/etcdctl --endpoints https://127.0.0.1:2379 \
          --cacert server-ca.crt --cert client.crt --key client.key";
    server.sh(&format!("{command} {arguments}")).ok().stdout
}

/// The Nodes that vote in etcd, as etcdctl lists them on a server.
#[track_caller]
pub fn voters(server: &Host) -> Vec<String> {
    let describe = |line: &str| match line.split(", ").collect::<Vec<_>>()[..] {
        [_, _, name, .., "false"] => name.rsplit_once('-').unwrap().0.to_owned(),
        _ => line.to_owned(),
    };
    let mut names: Vec<_> = etcdctl(server, "member list").lines().map(describe).collect();
    names.sort();
    names
}
