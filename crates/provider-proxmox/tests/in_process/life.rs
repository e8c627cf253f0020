//! The VM that the sweeps create, update and destroy. The tests with real CLIs use it too.

use slipway_driver::Folder;

use crate::block;
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Created,
    Updated,
    Destroyed,
}

pub fn body(stage: Stage) -> String {
    let disk = |slot, size| block("disk", &format!("interface = \"{slot}\"; size = {size}"));
    let data = |text| block("initialization", &format!("user_data = \"{text}\""));
    match stage {
        Stage::Created => disk("scsi0", 5) + &data("one") + "cpu { cores = 1 }",
        _ => disk("scsi0", 6) + &disk("scsi1", 1) + &data("two") + "cpu { cores = 2 }",
    }
}

/// The cluster holds what was asked for, once, and nothing else.
pub fn assert_converged(site: &Site, project: &Folder, stage: Stage) {
    let mut volumes = site.new_volumes();
    let mut expected = vec![9000];
    if stage != Stage::Destroyed {
        let config = match stage {
            Stage::Created => "scsi0: size=5G",
            _ => "scsi0: size=6G\nscsi1: size=1G\ncores: 2",
        };
        let id = project.state("proxmox_vm.a")["vm_id"].as_u64().unwrap() as u32;
        site.assert_config(id, &format!("name: a\nunused0:\nlock:\n{config}"));
        let made = site.vm(id).unwrap();
        assert!(made.running && made.pending.is_empty(), "{made:#?}");
        let attached: Vec<_> = made.config.values().filter_map(|it| it.split(',').next()).collect();
        assert!(volumes.iter().any(|volume| made.config["ide2"].starts_with(volume)), "no ISO");
        volumes.retain(|volume| !attached.contains(&volume.as_str()));
        expected.insert(0, id);
    }
    assert_eq!(project.addresses().len(), expected.len() - 1);
    assert_eq!((site.vm_ids(), volumes), (expected, vec![]));
}
