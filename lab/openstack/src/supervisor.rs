//! The process tree: a shell outside the namespaces, and `cloud/run` as process 1 inside.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

macro_rules! embed {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("../cloud/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embed!(
    "run",
    "migrate",
    "etc/account.conf",
    "etc/shared.conf",
    "etc/keystone.conf",
    "etc/glance.conf",
    "etc/placement.conf",
    "etc/nova.conf",
    "etc/neutron.conf",
    "etc/cinder.conf",
    "etc/rabbitmq.conf",
    "python/lab_binding.py",
    "python/lab_volumes.py",
    "python/lab_wsgi.py",
    "python/sitecustomize.py",
    "python/lab.dist-info/METADATA",
    "python/lab.dist-info/entry_points.txt"
);

/// The folder goes when the lab's end of the pipe closes, which even SIGKILL brings about.
const OUTER_SHELL: &str = r#"
unshare --net --uts --pid --fork --kill-child --mount-proc bash run "$1" >run.log 2>&1
touch ended
cat >/dev/null
rm -rf "$2"
"#;

/// Why no cloud can start on this machine, if none can.
pub fn missing_requirement(tools: &Path) -> Option<&'static str> {
    if !rustix::process::geteuid().is_root() {
        return Some("OpenStack needs root");
    }
    let is_installed = tools.join("openstack/.pinned").exists();
    (!is_installed).then_some("OpenStack is not installed: run scripts/setup-openstack")
}

pub(crate) struct Supervisor {
    shell: Child,
    pub dir: PathBuf,
}

impl Supervisor {
    pub fn spawn(tools: &Path) -> Result<Self> {
        if let Some(missing) = missing_requirement(tools) {
            bail!(missing);
        }
        let dir = tempfile::Builder::new()
            .prefix("slipway-lab-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        for (name, text) in FILES {
            let path = dir.path().join(name);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, text)?;
        }
        let shell = Command::new("sh")
            .args(["-c", OUTER_SHELL, "sh"])
            .arg(std::path::absolute(tools)?.join("openstack"))
            .arg(dir.path())
            .current_dir(&dir)
            .env_clear()
            .envs([("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"), ("LANG", "C.UTF-8")])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the terminal's Ctrl-C.
            .process_group(0)
            .spawn()
            .context("cannot start a shell")?;
        Ok(Self { shell, dir: dir.keep() })
    }

    pub fn start_workers(&self) -> Result<()> {
        let mut pipe = self.shell.stdin.as_ref().context("the cloud has been stopped")?;
        Ok(pipe.write_all(b"\n")?)
    }

    pub fn has_ended(&self) -> bool {
        self.dir.join("ended").exists()
    }

    /// The last line of each log.
    pub fn last_words(&self) -> String {
        let logs = fs::read_dir(self.dir.join("log")).into_iter().flatten().flatten();
        let last_line = |path: PathBuf| {
            let text = fs::read_to_string(&path).ok()?;
            Some(format!("\n  {}: {}", path.file_name()?.display(), text.lines().last()?))
        };
        logs.map(|log| log.path()).chain([self.dir.join("run.log")]).filter_map(last_line).collect()
    }

    /// Returns once every process has ended and the folder is gone.
    pub async fn stop(mut self) {
        // Waiting closes the pipe first.
        let _ = tokio::task::spawn_blocking(move || self.shell.wait()).await;
    }
}
