//! The lab's own files, which lie over the Debian root file system in every host.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

macro_rules! embed {
    ($from:literal, $to:literal: $($name:literal),+ $(,)?) => {
        &[$((concat!($to, $name), include_str!(concat!($from, $name)))),+]
    };
}

const FILES: [&[(&str, &str)]; 4] = [
    embed!("", "": "power.sh"),
    embed!("../layer/", "layer/":
        "etc/cloud/cloud.cfg.d/99-lab.cfg",
        "etc/systemd/system/lab-kine.service",
        "etc/systemd/system/mariadb.service.d/lab-kine.conf",
        "etc/systemd/system/multi-user.target.d/lab-agent.conf",
        "opt/slipway-lab/uninstall-agent.sh",
        "usr/lib/systemd/system/qemu-guest-agent.service",
    ),
    embed!("../k3s_standin/", "layer/opt/slipway-lab/k3s_standin/":
        "__init__.py", "agent.py", "bootstrap.py", "cli.py", "commands.py", "config.py",
        "control_plane.py", "datastore.py", "etcd.py", "flags.py", "kubelet.py",
        "kubelet_checks.py", "manifests.py", "members.py", "nodes.py", "pki.py", "runtime.py",
        "server.py", "snapshots.py", "supervisor.py", "tokens.py", "web.py",
    ),
    embed!("../k3s_standin/", "layer/opt/slipway-lab/k3s_standin/": "kube_vip.py", "s3.py"),
];

/// The modes do not follow the lab's umask, since a folder here decides the mode of the host's.
pub(crate) fn write(site: &Path) -> io::Result<()> {
    for (name, text) in FILES.concat() {
        let path = site.join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&path, text)?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        for folder in path.ancestors().skip(1).take_while(|folder| *folder != site) {
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}
