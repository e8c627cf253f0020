//! The VMs that get a host, and their agents.

use serde_json::Value;
use slipway_lab::proxmox::ApiError;

use crate::support::World;
use crate::support::hosts::Shell;

const VMS: &str = "/nodes/pve01/qemu";

fn call(
    world: &World,
    method: &str,
    path: &str,
    params: &[(&str, &str)],
) -> Result<Value, ApiError> {
    world.wait(world.lab().proxmox().call(method, &format!("{VMS}{path}"), params))
}

/// The addresses of the first card, if the agent answers.
fn reported(world: &World, vmid: u32) -> Option<Vec<String>> {
    let reply = call(world, "GET", &format!("/{vmid}/agent/network-get-interfaces"), &[]).ok()?;
    let addresses = reply["result"][1]["ip-addresses"].as_array().unwrap().iter();
    Some(addresses.map(|it| it["ip-address"].as_str().unwrap().into()).collect())
}

#[test]
#[ignore = "needs root"]
fn a_host_gets_a_lease_and_its_agent_answers_only_while_it_is_installed_and_runs() {
    let world = World::with_hosts();
    let image = "local:import/debian-12-genericcloud-amd64.raw";
    world.lab().proxmox().add_file("pve01", image, &[0; 1 << 20]).unwrap();
    let disk = format!("local-lvm:0,import-from={image}");
    let hardware = [("scsi0", &*disk), ("ide2", "local-lvm:cloudinit"), ("boot", "order=scsi0")];
    call(&world, "POST", "/9000/clone", &[("newid", "100")]).unwrap();
    call(&world, "POST", "", &[&[("vmid", "101"), ("agent", "1")], &hardware[..]].concat())
        .unwrap();
    for vmid in [100, 101] {
        let card = format!("virtio=BC:24:11:00:0{}:0{},bridge=vmbr0", vmid / 100, vmid % 100);
        let network = [("net0", &*card), ("ipconfig0", "ip=dhcp"), ("ciupgrade", "0")];
        call(&world, "PUT", &format!("/{vmid}/config"), &network).unwrap();
        call(&world, "POST", &format!("/{vmid}/status/start"), &[]).unwrap();
    }
    let (clone, imported) = (world.host(150), world.host(151));
    clone.wait_for_cloud_init();
    assert_eq!(reported(&world, 100).unwrap(), ["198.18.77.150", "fe80::be24:11ff:fe00:100"]);
    clone.sh("systemctl stop qemu-guest-agent").ok();
    assert_eq!(reported(&world, 100), None);

    imported.wait_for_cloud_init();
    assert_eq!(reported(&world, 101), None);
    imported.sh("apt-get update; apt-get install --yes qemu-guest-agent").ok();
    imported.sh("systemctl start qemu-guest-agent").ok();
    imported.until("test -S /run/qemu-ga.sock");
    assert_eq!(reported(&world, 101).unwrap()[0], "198.18.77.151");
}
