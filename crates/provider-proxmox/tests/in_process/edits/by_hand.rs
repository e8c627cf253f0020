//! What an administrator does to the VM between two applies.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::hcl::Hcl;
use super::server::{SeenVm, Server};

const SETTINGS: &[(&str, &str)] = &[
    ("cores", "2"),
    ("sockets", "2"),
    ("memory", "256"),
    ("balloon", "64"),
    ("onboot", "0"),
    ("bios", "ovmf"),
    ("machine", "q35"),
    ("ostype", "win10"),
    ("hotplug", "0"),
    ("scsihw", "virtio-scsi-single"),
    ("tags", "by-hand"),
    ("protection", "1"),
    ("ciuser", "by-hand"),
    ("net0", "e1000,bridge=vmbr1"),
    ("boot", "order=net0"),
    ("scsi7", "shared:1"),
    ("delete", "net0"),
    ("delete", "cores"),
    ("delete", "efidisk0"),
    ("delete", "tpmstate0"),
    ("delete", "ide2"),
    ("delete", "ide3"),
];

/// Returns what was tried. The server may refuse it, or leave it pending.
pub fn meddle(server: &dyn Server, vm: &SeenVm, hcl: &mut Hcl, random: &mut StdRng) -> String {
    let slot = hcl.labels("disk").choose(random).map_or("scsi0".to_owned(), |it| it.to_string());
    let disk = vm.disk(&slot).map(|volume| format!("{volume},cache=writethrough"));
    let storage = *["local", "local-lvm", "shared"].choose(random).unwrap();
    let power = if vm.process.is_some() { "status/stop" } else { "status/start" };
    let (method, call, params) = match (random.random_range(0..14), &disk) {
        (0 | 1, _) => ("POST", power, vec![]),
        (2 | 3, Some(options)) => ("POST", "config", vec![(&*slot, &**options)]),
        (4, _) => ("POST", "config", vec![("delete", &*slot)]),
        (5, _) => {
            ("POST", "move_disk", vec![("disk", &*slot), ("storage", storage), ("delete", "1")])
        }
        (6, _) => ("PUT", "resize", vec![("disk", &*slot), ("size", "3G")]),
        (7, _) if !vm.config.contains_key("parent") => {
            ("POST", "snapshot", vec![("snapname", "before")])
        }
        (7 | 8, _) if vm.config.contains_key("parent") => ("DELETE", "snapshot/before", vec![]),
        _ => ("POST", "config", vec![*SETTINGS.choose(random).unwrap()]),
    };
    let outcome = server.request(method, &format!("{}/{call}", vm.path), &params);
    // A disk cannot shrink, so whoever grows one writes that down.
    let size = format!("disk:{slot}.size");
    if call == "resize" && outcome.is_ok() && hcl.get(&size).is_some() {
        hcl.set(&size, hcl.schema.largest_size);
    }
    format!("{call} {params:?}: {:?}", outcome.map(drop))
}
