//! The nodes' shells.

use std::sync::Arc;

use russh::ChannelMsg;
use russh::client::{Handle, Handler, connect};
use russh::keys::PublicKeyOrCertificate;

use crate::lab::{Lab, qcow2};

struct Trusting;

impl Handler for Trusting {
    type Error = russh::Error;

    async fn check_server_key(&mut self, _: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(true)
    }
}

async fn start() -> Lab {
    Lab::with(|options| options.ssh_ports = vec![0]).await
}

async fn log_in(lab: &Lab, node: &str, password: &str) -> Option<Handle<Trusting>> {
    let mut ssh = connect(Arc::default(), lab.sim.ssh_addresses()[node], Trusting).await.unwrap();
    ssh.authenticate_password("root", password).await.unwrap().success().then_some(ssh)
}

/// The exit status, and all that was printed.
async fn run(lab: &Lab, node: &str, script: &str) -> (u32, String) {
    let ssh = log_in(lab, node, &lab.sim.root_password()).await.unwrap();
    let mut channel = ssh.channel_open_session().await.unwrap();
    channel.exec(true, script).await.unwrap();
    channel.eof().await.unwrap();
    let (mut status, mut printed) = (None, Vec::new());
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => {
                printed.extend_from_slice(&data);
            }
            ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
            _ => {}
        }
    }
    (status.unwrap(), String::from_utf8(printed).unwrap())
}

#[tokio::test]
async fn the_shell_does_what_a_real_one_does() {
    let lab = start().await;
    for script in [
        r#"a='x  y'; echo $a "$a" ${b:-z}"\$\n" \' ''"#,
        r#"f(){ if [ -z "$1" ]; then echo none; elif [ "$1" = a ]; then echo a; else "$@"; fi; }; f; f a; f echo "b  c""#,
        r#"set -e; a=$(echo "u: v 'w:x'" | grep v | cut -d : -f 3 | cut -d \' -f 1); echo "$a""#,
        "set -e; [ a = b ] && echo no; [ 1 -eq 2 ] || echo yes; a=$([ a = b ]); echo too far",
        r#"a=$(missing 2>/dev/null); n=$(echo a | wc -l); [ $n -gt 1 ] || [ $n -gt 0 ] && echo "$a$n""#,
        r#"sh -c 'trap "echo bye" EXIT; echo "$2" | wc -c; [ a = b ]' sh one three"#,
    ] {
        let real = std::process::Command::new("bash").args(["-c", script]).output().unwrap();
        let real = (real.status.code().unwrap() as u32, String::from_utf8(real.stdout).unwrap());
        assert_eq!(run(&lab, "pve01", script).await, real, "{script}");
    }
}

#[tokio::test]
async fn a_node_has_only_its_storages_and_only_root_logs_in() {
    let (lab, outside) = (start().await, tempfile::tempdir().unwrap());
    assert!(log_in(&lab, "pve01", "wrong").await.is_none());
    let address = lab.sim.ssh_addresses()["pve02"].ip().to_string();
    assert_eq!(lab.get("/nodes/pve02/network").await[0]["address"], address);

    assert_eq!(run(&lab, "pve02", "echo a >/var/lib/vz/snippets/a.yaml").await.0, 0);
    let listed = async |node| {
        let path = format!("/nodes/{node}/storage/local/content");
        lab.ask("GET", &path, &[("content", "snippets")]).await.data()[0]["size"].as_u64()
    };
    assert_eq!((listed("pve01").await, listed("pve02").await), (None, Some(2)));

    let path = outside.path().join("a").display().to_string();
    for (script, status) in [
        (format!("echo a >{path}"), 1),
        (format!("echo a >/var/lib/vz/snippets/../../../..{path}"), 1),
        (format!("touch {path}"), 127),
        (format!("echo a >>{path}"), 127),
    ] {
        assert_eq!(run(&lab, "pve01", &script).await.0, status, "{script}");
    }
    assert_eq!(outside.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn qm_imports_an_image_as_an_unused_disk_and_attaches_it() {
    let lab = start().await;
    lab.create(&[]).await;
    lab.sim.add_file("pve01", "local:iso/os.img", &qcow2(2 << 30, 512)).unwrap();
    let import = "qm disk import 100 $(pvesm path local:iso/os.img) local-lvm -format qcow2";
    let (status, printed) = run(&lab, "pve01", import).await;
    assert_eq!(
        (status, printed.lines().last().unwrap()),
        (0, "unused0: successfully imported disk 'local-lvm:vm-100-disk-0'")
    );
    let attach = "qm set 100 -scsi0 local-lvm:vm-100-disk-0,ssd=1";
    assert_eq!(run(&lab, "pve02", attach).await.0, 1, "the VM is on another node");
    assert_eq!(run(&lab, "pve01", attach).await.0, 0);
    assert_eq!(lab.vm().config["scsi0"], "local-lvm:vm-100-disk-0,size=2G,ssd=1");
}
