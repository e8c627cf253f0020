//! Reads what `proxmox_vm` has no word for.

use slipway_plugin::Parsed;
use slipway_proxmox::{Config, Properties};
use slipway_proxmox_vm::config::{Drive, is_on};

use super::blocks::QemuDisk;
use super::from_vm::Optional;
use super::model::VmQemu;
use super::values::{Backup, Pairs};

impl VmQemu {
    pub fn absorb_config(&mut self, config: &Config, optional: &Optional) {
        self.absorb_boot(config);
        self.absorb_cpu(config, optional);
        let startup = config.properties("startup");
        let text = config.get("startup").unwrap_or_default().to_owned();
        optional.update_unless(&mut self.startup, text, |own| {
            Properties::parse("startup", own) == startup
        });

        // Without the drive they never reach the guest.
        let has_drive = Drive::with_cloud_init_data(config).is_some();
        let pairs = |key: &str| {
            Pairs(Properties::parse("", config.get(key).filter(|_| has_drive).unwrap_or_default()))
        };
        optional.update(&mut self.cicustom, pairs("cicustom").into());
        for (field, key) in self.ipconfigs_mut().into_iter().zip(Self::IPCONFIGS) {
            optional.update(field, pairs(key.name()).into());
        }
        for (position, disk) in self.disk.iter_mut().enumerate() {
            disk.absorb_options(&config.properties(&disk.interface(position)), optional);
        }
    }

    /// Beside the model and its flags, only the options that `cpu` names count.
    fn absorb_cpu(&mut self, config: &Config, optional: &Optional) {
        let (own, all) = (Properties::parse("cpu", &self.cpu), config.properties("cpu"));
        let mut found = Properties::parse("cpu", "kvm64");
        for (name, value) in all.iter() {
            if optional.is_import || matches!(name, "cputype" | "flags") || own.get(name).is_some()
            {
                found.set(name, value);
            }
        }
        if found != own {
            self.cpu = found.to_string();
        }
    }
}

impl QemuDisk {
    fn absorb_options(&mut self, drive: &Properties, optional: &Optional) {
        let flag = |name| drive.get(name).map(is_on);
        let backup = match (self.backup.map(|backup| *backup), flag("backup")) {
            (None | Some(Backup::True | Backup::False), Some(false)) => Backup::False,
            (Some(Backup::True | Backup::False), _) => Backup::True,
            (None, Some(true)) | (Some(Backup::One), Some(true) | None) => Backup::One,
            _ => Backup::Zero,
        };
        self.backup = Some(Parsed(backup));
        // 0 stands for the server's default, which is the same as 1.
        let is_replicated = match optional.is_import {
            true => flag("replicate") == Some(true),
            false => self.replicate == 1 && flag("replicate") != Some(false),
        };
        self.replicate = is_replicated.into();
        for (name, limit) in self.iops_limits() {
            optional.update_number(limit, drive.get(name).and_then(|text| text.parse().ok()));
        }
    }
}
