//! OpenSSH's own server and agent, on loopback, with accounts that exist for them alone.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use slipway_ssh::{Target, Trust};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use crate::until;

pub const PASSWORD: &str = "correct horse";

fn judge(path: &str) -> PathBuf {
    let tools = std::env::var_os("SLIPWAY_TOOLS").expect("no pinned tools: run `make test`");
    let path = Path::new(&tools).join("judges").join(path);
    assert!(path.exists(), "{} is missing: run `make test`", path.display());
    path
}

pub fn tool(name: &str) -> String {
    judge(&format!("bin/{name}")).to_str().unwrap().into()
}

pub struct Sshd {
    folder: tempfile::TempDir,
    pub port: u16,
    _listener: tokio_util::task::AbortOnDropHandle<()>,
}

impl Sshd {
    /// `settings` are lines of sshd_config that come before, and so override, the usual ones.
    pub async fn start(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().to_str().unwrap().to_owned();
        let owner = fs::metadata(&home).unwrap();
        let is_root = owner.uid() == 0;
        let (uid, gid) = if is_root { (1000, 1000) } else { (owner.uid(), owner.gid()) };

        // As under inetd, a server for each connection: no port to race for, and none outlives it.
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (sshd, preload) = (tool("sshd"), judge("lib/libnss_wrapper.so"));
        let at = home.clone();
        let accept = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let socket = std::os::fd::OwnedFd::from(socket.into_std().unwrap());
                let mut command = Command::new(if is_root { "unshare" } else { &sshd });
                if is_root {
                    // Root's sshd wants a system account and folder; anyone else's needs neither.
                    command.args(["--map-user=1000", "--map-group=1000", &sshd]);
                }
                command
                    .args(["-i", "-f", &format!("{at}/config"), "-E", &format!("{at}/log")])
                    .env("LD_PRELOAD", &preload)
                    .env("NSS_WRAPPER_PASSWD", format!("{at}/passwd"))
                    .env("NSS_WRAPPER_GROUP", format!("{at}/group"))
                    .stdin(socket.try_clone().unwrap())
                    .stdout(socket);
                command.spawn().unwrap();
            }
        });
        let this =
            Self { folder, port, _listener: tokio_util::task::AbortOnDropHandle::new(accept) };

        let hash = this.shell(&format!("openssl passwd -6 '{PASSWORD}'"));
        let account = |name| format!("{name}:{}:{uid}:{gid}::{home}:/bin/sh\n", hash.trim());
        this.write("passwd", &["tester", "root"].map(account).concat());
        this.write("group", &format!("testers:x:{gid}:\n"));
        this.shell("ssh-keygen -qN '' -t ed25519 -f host; ssh-keygen -qN '' -t ed25519 -f id");
        this.write("authorized", &this.read("id.pub"));
        let usual = format!(
            "HostKey {home}/host\nAuthorizedKeysFile {home}/authorized\nStrictModes no\n\
             PermitRootLogin yes\nKbdInteractiveAuthentication no\nLogLevel DEBUG1\n\
             SetEnv PATH={home}:/usr/bin:/bin\nSubsystem sftp internal-sftp -u 027\n"
        );
        this.write("config", &format!("{}\n{usual}", settings.replace('~', &home)));
        this
    }

    /// Logs in with the key `id`.
    pub fn target(&self) -> Target {
        Target {
            host: "127.0.0.1".into(),
            port: self.port,
            user: "tester".into(),
            private_key: Some(self.read("id").into()),
            trust: Trust::KnownHosts(self.path("known_hosts")),
            ..Target::default()
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Runs a script in the server's folder, with the pinned tools and the agent of `start_agent`.
    pub fn shell(&self, script: &str) -> String {
        let output = std::process::Command::new("/bin/sh")
            .args(["-ec", script])
            .current_dir(&self.folder)
            .env("PATH", format!("{}:/usr/bin:/bin", judge("bin").display()))
            .env("SSH_AUTH_SOCK", self.path("agent"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// An agent without keys, at the path `agent`.
    pub async fn start_agent(&self) -> Child {
        let mut command = Command::new(tool("ssh-agent"));
        command.arg("-Da").arg(self.path("agent")).stdout(Stdio::null()).stderr(Stdio::null());
        let agent = command.kill_on_drop(true).spawn().unwrap();
        let listens = || std::os::unix::net::UnixStream::connect(self.path("agent")).is_ok();
        until("the agent", listens).await;
        agent
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            log.lines().filter(|it| !it.starts_with("debug")).for_each(|it| println!("sshd: {it}"));
        }
    }
}
