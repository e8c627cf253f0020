use std::net::TcpStream;

use serde_json::Value;
use slipway_lab::proxmox::TALOS_ISO;
use slipway_lab::talos::Mode;
use slipway_lab::{Lab, Options};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{SLIPWAY, eventually};

async fn start() -> Lab {
    Lab::start(Options { slipway: SLIPWAY.into(), ..Options::default() }).await.unwrap()
}

async fn create_vm(lab: &Lab, vmid: &str, address: &str, cdrom: &str) {
    let params = [
        ("vmid", vmid),
        ("name", "first"),
        ("virtio1", "local-lvm:8"),
        ("ide0", &format!("{cdrom},media=cdrom")),
        ("ide2", "local-lvm:cloudinit"),
        ("net0", "virtio,bridge=vmbr0"),
        ("ipconfig0", &format!("ip={address}/24")),
    ];
    lab.proxmox().call("POST", "/nodes/pve01/qemu", &params).await.unwrap();
    power(lab, vmid, "start").await;
}

async fn power(lab: &Lab, vmid: &str, action: &str) {
    let path = format!("/nodes/pve01/qemu/{vmid}/status/{action}");
    lab.proxmox().call("POST", &path, &[]).await.unwrap();
}

async fn shell(lab: &Lab, dir: &TempDir, script: &str) -> String {
    let mut shell = Command::new("sh");
    let output =
        shell.args(["-ec", script]).envs(lab.env()).current_dir(dir).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn a_node_follows_its_vm() {
    let (lab, dir) = (start().await, TempDir::new().unwrap());
    let address = lab.address(10);
    create_vm(&lab, "100", &address.to_string(), TALOS_ISO).await;
    let node = lab.talos().node(address).unwrap();
    eventually("maintenance mode", || node.mode() == Mode::Maintenance).await;

    let get = |what| format!("talosctl get {what} --insecure --nodes {address}");
    assert!(shell(&lab, &dir, &get("disks")).await.contains(" vda "));
    assert!(shell(&lab, &dir, &get("hostname")).await.contains(" first"));
    let smbios = lab.proxmox().vm(100).unwrap().config["smbios1"].replace("uuid=", "");
    assert!(shell(&lab, &dir, &get("systeminformation")).await.contains(&smbios));

    let apply = format!(
        "talosctl gen config lab https://{address}:6443 --talos-version v1.6 --install-disk /dev/vda
         talosctl apply-config --insecure --nodes {address} --file controlplane.yaml"
    );
    shell(&lab, &dir, &apply).await;
    eventually("the install", || node.mode() == Mode::Configured).await;
    power(&lab, "100", "stop").await;
    assert_eq!(node.mode(), Mode::Off);
    eventually("the port to close", || TcpStream::connect((address, 50000)).is_err()).await;
    let iso_first = [("boot", "order=ide0;virtio1")];
    lab.proxmox().call("PUT", "/nodes/pve01/qemu/100/config", &iso_first).await.unwrap();
    power(&lab, "100", "start").await;
    assert_eq!(node.mode(), Mode::Off, "the ISO halts a machine that has Talos on its disk");
    lab.proxmox().call("GET", "/nodes/pve01/qemu/100/status/current", &[]).await.unwrap();
    assert!(lab.proxmox().vm(100).unwrap().running);
    power(&lab, "100", "stop").await;
    lab.proxmox().call("PUT", "/nodes/pve01/qemu/100/config", &[("delete", "ide0")]).await.unwrap();
    power(&lab, "100", "start").await;
    eventually("a boot from the disk", || node.mode() == Mode::Configured).await;

    power(&lab, "100", "stop").await;
    lab.proxmox().call("DELETE", "/nodes/pve01/qemu/100", &[]).await.unwrap();
    assert!(lab.talos().nodes().is_empty());

    let log = std::fs::read_to_string(lab.request_log()).unwrap();
    let mut calls = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let apply = calls.find(|call| call["method"] == "ApplyConfiguration").unwrap();
    assert_eq!((&apply["service"], &apply["status"]), (&"talos".into(), &0.into()));
    lab.stop().await;
}

#[tokio::test]
async fn other_vms_get_no_node_and_labs_keep_apart() {
    let (lab, other) = (start().await, start().await);
    assert_ne!(lab.subnet(), other.subnet());
    create_vm(&lab, "100", &lab.address(10).to_string(), "none").await;
    create_vm(&lab, "101", &other.address(10).to_string(), TALOS_ISO).await;
    assert!(lab.proxmox().vm(101).unwrap().running);
    assert!(lab.talos().nodes().is_empty() && other.talos().nodes().is_empty());
    tokio::join!(lab.stop(), other.stop());
}

#[tokio::test]
async fn a_vm_without_a_node_has_an_agent_that_reports_a_documentation_address() {
    let lab = start().await;
    let clone = [("newid", "100")];
    lab.proxmox().call("POST", "/nodes/pve01/qemu/9000/clone", &clone).await.unwrap();
    power(&lab, "100", "start").await;
    let path = "/nodes/pve01/qemu/100/agent/network-get-interfaces";
    let reply = lab.proxmox().call("GET", path, &[]).await.unwrap();
    assert_eq!(reply["result"][1]["ip-addresses"][0]["ip-address"], "198.51.100.102");
    lab.stop().await;
}

/// An ISO of the factory's, with the guest agent.
async fn download_iso(lab: &Lab, platform: &str) -> String {
    let post = "curl -fsS $TALOS_IMAGE_FACTORY_URL/schematics --data-binary \
        'customization: {systemExtensions: {officialExtensions: [siderolabs/qemu-guest-agent]}}'";
    let reply = shell(lab, &TempDir::new().unwrap(), post).await;
    let id = serde_json::from_str::<Value>(&reply).unwrap()["id"].take();
    let name = format!("{platform}-amd64.iso");
    let url = format!("{}/image/{}/v1.12.6/{name}", lab.factory().url(), id.as_str().unwrap());
    let params = [("content", "iso"), ("filename", &name), ("url", &url)];
    lab.proxmox().call("POST", "/nodes/pve01/storage/local/download-url", &params).await.unwrap();
    format!("local:iso/{name},media=cdrom")
}

/// What the agent reports once the node at this address is up: each name, and its addresses.
async fn reported(lab: &Lab, vmid: &str, host: u8) -> Vec<String> {
    let node = lab.talos().node(lab.address(host)).expect("a node has the lease");
    eventually("maintenance mode", || node.mode() == Mode::Maintenance).await;
    let path = format!("/nodes/pve01/qemu/{vmid}/agent/network-get-interfaces");
    let reply = lab.proxmox().call("GET", &path, &[]).await.unwrap();
    let describe = |interface: &Value| {
        let addresses = interface["ip-addresses"].as_array().into_iter().flatten();
        let words = [&interface["name"]].into_iter().chain(addresses.map(|it| &it["ip-address"]));
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    reply["result"].as_array().unwrap().iter().map(describe).collect()
}

#[tokio::test]
async fn a_talos_vm_keeps_its_lease_and_reports_it_on_the_eighth_interface() {
    let lab = start().await;
    let (nocloud, metal) = (download_iso(&lab, "nocloud").await, download_iso(&lab, "metal").await);
    let create = async |vmid, mac: u8, iso: &str, ip: Option<&str>| {
        let card = format!("virtio=BC:24:11:00:00:0{mac},bridge=vmbr0");
        let mut params = vec![("vmid", vmid), ("agent", "1"), ("ide0", iso), ("net0", &card)];
        params.extend(
            ip.into_iter().flat_map(|ip| [("ide2", "local-lvm:cloudinit"), ("ipconfig0", ip)]),
        );
        lab.proxmox().call("POST", "/nodes/pve01/qemu", &params).await.unwrap();
        power(&lab, vmid, "start").await;
    };
    create("100", 1, &nocloud, None).await;
    create("101", 2, &nocloud, Some("ip=dhcp")).await;
    // The image for bare metal reads no cloud-init drive.
    create("102", 3, &metal, Some(&format!("ip={}/24", lab.address(10)))).await;

    let card = |name, host, mac| format!("{name} {} fe80::be24:11ff:fe00:{mac}", lab.address(host));
    let devices = ["lo 127.0.0.1 ::1", "bond0", "dummy0", "teql0", "tunl0", "sit0", "ip6tnl0"];
    assert_eq!(reported(&lab, "100", 150).await, [&devices[..], &[&card("eth0", 150, 1)]].concat());
    assert_eq!(reported(&lab, "101", 151).await[7], card("eth0", 151, 2));
    assert_eq!(reported(&lab, "102", 152).await[7], card("ens18", 152, 3));

    for vmid in ["100", "101"] {
        power(&lab, vmid, "stop").await;
        lab.proxmox().call("DELETE", &format!("/nodes/pve01/qemu/{vmid}"), &[]).await.unwrap();
    }
    create("103", 2, &nocloud, None).await;
    assert_eq!(reported(&lab, "103", 151).await[7], card("eth0", 151, 2));
    lab.stop().await;
}

#[tokio::test]
async fn both_clis_find_hashicorps_providers_in_the_mirror() {
    let lab = start().await;
    for cli in ["tofu", "terraform"] {
        let dir = TempDir::new().unwrap();
        let config = "resource \"random_id\" \"a\" { byte_length = 4 }\n";
        std::fs::write(dir.path().join("main.tf"), config).unwrap();
        let applied = shell(&lab, &dir, &format!("{cli} init && {cli} apply -auto-approve")).await;
        assert!(applied.contains("1 added"), "{applied}");
    }
    lab.stop().await;
}
