use std::fs;
use std::net::TcpStream;
use std::process::{Output, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::{DEADLINE, SLIPWAY, eventually};

/// A shell function that calls the Proxmox API.
const PVE: &str = r#"pve() {
    path=$1; shift
    curl -ksSf -H "Authorization: PVEAPIToken=$PROXMOX_VE_API_TOKEN" \
        "${PROXMOX_VE_ENDPOINT}api2/json/$path" "$@"
}"#;

/// The lab's binary with a `slipway` beside it, and a temporary folder of its own.
struct Installed(TempDir);

impl Installed {
    fn new() -> Self {
        let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_slipway-lab"), dir.path().join("slipway-lab")).unwrap();
        std::os::unix::fs::symlink(SLIPWAY, dir.path().join("slipway")).unwrap();
        fs::create_dir(dir.path().join("tmp")).unwrap();
        Self(dir)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut lab = Command::new(self.0.path().join("slipway-lab"));
        lab.arg("run")
            .args(arguments)
            .current_dir(&self.0)
            .env("TMPDIR", self.0.path().join("tmp"));
        lab.process_group(0).stdout(Stdio::piped()).kill_on_drop(true);
        lab
    }

    /// Runs a script until it has printed a line, and returns that line.
    async fn start(&self, script: &str) -> (Child, String) {
        self.start_with(&[], script).await
    }

    async fn start_with(&self, flags: &[&str], script: &str) -> (Child, String) {
        let script = format!("{PVE}\n{script}");
        let mut lab =
            self.command(&[flags, &["--", "sh", "-ec", &script]].concat()).spawn().unwrap();
        let mut lines = BufReader::new(lab.stdout.take().unwrap()).lines();
        (lab, timeout(DEADLINE, lines.next_line()).await.unwrap().unwrap().unwrap())
    }

    fn left_files(&self) -> bool {
        self.0.path().join("tmp").read_dir().unwrap().next().is_some()
    }
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap()
}

#[track_caller]
fn assert_fails(output: &Output, status: i32, text: &str) {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && errors.contains(text), "{output:?}");
}

#[tokio::test]
async fn returns_the_commands_status_and_leaves_nothing() {
    let installed = Installed::new();
    let script = r#"export https_proxy=http://${LAB_SUBNET%0/24}1:9
        pve version >/dev/null; cat "$LAB_REQUEST_LOG"; exit 7"#;
    let (mut lab, line) = installed.start(script).await;
    let wanted = serde_json::json!({
        "service": "proxmox", "method": "GET", "path": "/api2/json/version", "status": 200,
    });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap(), wanted);
    assert_eq!(lab.wait().await.unwrap().code(), Some(7));
    assert!(!installed.left_files());
}

#[tokio::test]
async fn a_load_balancer_listens_only_where_it_is_asked_for() {
    let installed = Installed::new();
    let script = r#"for at in 210/6443 211/443 211/6443; do
          bash -c ": </dev/tcp/${LAB_SUBNET%0/24}$at" 2>/dev/null && printf 'open ' || printf 'closed '
        done; echo"#;
    let (mut lab, line) =
        installed.start_with(&["--load-balancer", "210", "211:443"], script).await;
    assert_eq!(line, "open open closed ");
    lab.wait().await.unwrap();
    let outside = installed.command(&["--load-balancer", "127.0.0.1", "--", "true"]).output();
    assert_fails(&outside.await.unwrap(), 125, "127.0.0.1 is not in the subnet");
}

#[tokio::test]
async fn says_what_is_missing() {
    let installed = Installed::new();
    let run = async |arguments: &[&str]| installed.command(arguments).output().await.unwrap();
    assert_fails(&run(&["--", "./absent"]).await, 127, "cannot run ./absent");
    assert_fails(&run(&["--host", "--", "true"]).await, 2, "--host");

    let mut without_tools = installed.command(&["--", "true"]);
    let output = without_tools.env("SLIPWAY_TOOLS", "tmp").output().await.unwrap();
    assert_fails(&output, 125, "run scripts/setup");
    fs::remove_file(installed.0.path().join("slipway")).unwrap();
    assert_fails(&run(&["--", "true"]).await, 125, "`cargo build` makes it");
    assert!(!installed.left_files());
}

#[tokio::test]
async fn stays_up_while_the_command_handles_a_signal() {
    let installed = Installed::new();
    let script = "trap 'pve version >/dev/null && exit 3' INT
        trap 'pve version >/dev/null && exit 4' TERM
        echo ready; for _ in $(seq 1200); do sleep 0.1 || true; done";

    let (mut lab, _) = installed.start(script).await;
    kill_process_group(pid(&lab), Signal::INT).unwrap();
    assert_eq!(lab.wait().await.unwrap().code(), Some(3));

    let (mut lab, _) = installed.start(script).await;
    kill_process(pid(&lab), Signal::TERM).unwrap();
    assert_eq!(lab.wait().await.unwrap().code(), Some(4));
    assert!(!installed.left_files());
}

#[tokio::test]
async fn etcd_and_the_command_die_with_a_killed_lab() {
    let installed = Installed::new();
    // Other tests take the subnet as soon as it is free, and none of them uses this address.
    let script = r#"node=${LAB_SUBNET%0/24}222
        retry() { for _ in $(seq 600); do "$@" 2>/dev/null && return; sleep 0.1; done; false; }
        iso=local:iso/talos-v1.12.6-nocloud-amd64-secureboot.iso
        pve nodes/pve01/qemu $(printf ' --data-urlencode %s' vmid=100 start=1 scsi0=local-lvm:8 \
            "ide0=$iso,media=cdrom" ide2=local-lvm:cloudinit \
            net0=virtio,bridge=vmbr0 "ipconfig0=ip=$node/24") >/dev/null
        talosctl gen config lab "https://$node:6443" --talos-version v1.6 2>/dev/null
        retry talosctl apply-config --insecure -n "$node" -f controlplane.yaml
        retry talosctl bootstrap --talosconfig talosconfig -e "$node" -n "$node"
        echo "$node $$"; exec sleep 600"#;
    let (mut lab, line) = installed.start(script).await;
    let (address, command) = line.split_once(' ').unwrap();
    let etcd_is_up = || TcpStream::connect((address, 2379)).is_ok();
    // A zombie has no program.
    let command_is_up = || fs::read_link(format!("/proc/{command}/exe")).is_ok();
    eventually("etcd to start", etcd_is_up).await;
    assert!(command_is_up());

    lab.kill().await.unwrap();
    eventually("both to end", || !etcd_is_up() && !command_is_up()).await;
}

mod as_root {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn hosts_leave_nothing_behind_even_when_the_lab_is_killed() {
        slipway_lab::Namespace::enter().expect("this test needs root");
        let setup = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/setup-hosts");
        assert!(Command::new(setup).status().await.unwrap().success());
        let script = r#"host=${LAB_SUBNET%0/24}11
        retry() { for _ in $(seq 1200); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done; false; }
        retry curl -f "$K3S_RELEASE_URL/channels/stable"
        retry pve nodes/pve01/qemu/9000/clone -d newid=100
        retry pve nodes/pve01/qemu/100/config -X PUT --data-urlencode "ipconfig0=ip=$host/24"
        retry pve nodes/pve01/qemu/100/status/start -X POST
        retry bash -c "echo >/dev/tcp/$host/22"
        readlink "$TMPDIR"/slipway-lab-hosts-*/host0/cgroup; exec sleep 600"#;
        for signal in [Signal::TERM, Signal::KILL] {
            let installed = Installed::new();
            let (mut lab, cgroup) = installed.start_with(&["--hosts"], script).await;
            // The kernel removes no group that still has a process, and mounts end with the processes.
            let has_host = || std::path::Path::new(&cgroup).exists();
            let has_disks = || {
                let mut entries = installed.0.path().join("tmp").read_dir().unwrap().flatten();
                entries.any(|it| it.file_name().to_string_lossy().starts_with("slipway-lab-hosts-"))
            };
            assert!(has_host() && has_disks());
            kill_process(pid(&lab), signal).unwrap();
            lab.wait().await.unwrap();
            if signal == Signal::KILL {
                eventually("the clean-up", || !has_disks()).await;
            }
            assert!(!has_host() && !has_disks());
        }
    }
}
