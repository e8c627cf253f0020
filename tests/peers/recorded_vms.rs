//! Puts the VMs that a recorded state describes into the lab.

use std::collections::BTreeMap;

use regex_lite::Regex;
use slipway_lab::proxmox::TEMPLATE_ID;

use crate::support::{World, conformance_dir};

pub fn read_recorded(release: &str, file: &str) -> String {
    let path = conformance_dir().join(format!("data/peers/states/{release}/{file}"));
    std::fs::read_to_string(path).unwrap()
}

/// `text`, like a `vm-configs.txt`, has lines such as `100 cores: 2` and `100 where: pve01 running POOL`.
pub fn restore_vms(world: &World, text: &str) {
    let mut configs = BTreeMap::<&str, BTreeMap<&str, String>>::new();
    for line in text.lines() {
        let (id, setting) = line.split_once(' ').unwrap();
        let (key, value) = setting.split_once(": ").unwrap();
        configs.entry(id).or_default().insert(key, as_new(value));
    }
    configs.remove(&*TEMPLATE_ID.to_string());

    let proxmox = world.lab().proxmox();
    for (id, mut config) in configs {
        let place = config.remove("where").unwrap();
        let [node, status, pool] = place.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{place}")
        };
        let mut params: Vec<_> = config.iter().map(|(key, value)| (*key, value.as_str())).collect();
        params.extend([("vmid", id), ("start", if status == "running" { "1" } else { "0" })]);
        params.extend((pool != "null").then_some(("pool", pool)));
        world.wait(proxmox.call("POST", &format!("/nodes/{node}/qemu"), &params)).unwrap();
    }
    world.wait(proxmox.settle());
    proxmox.refresh_statistics();
}

/// A value as it is sent to make the volume that it names.
fn as_new(value: &str) -> String {
    let volume =
        Regex::new(r"^([\w-]+):(\d+/)?(vm|base)-\d+-(disk-\d+|cloudinit)(\.(\w+))?(.*)").unwrap();
    let Some(found) = volume.captures(value) else { return value.replace(r"\n", "\n") };
    let mut options: Vec<_> = found[7].split(',').map(String::from).collect();
    let size = options.iter().find_map(|it| it.strip_prefix("size=")?.strip_suffix('G'));
    let size = if &found[4] == "cloudinit" { "cloudinit" } else { size.unwrap_or("1") }.to_owned();
    options.retain(|option| !option.starts_with("size="));
    options.extend(found.get(6).map(|format| format!("format={}", format.as_str())));
    format!("{}:{size}{}", &found[1], options.join(","))
}
