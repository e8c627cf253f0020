//! State that Telmate's provider wrote.

use secrecy::ExposeSecret;
use slipway_plugin::{Result, Stored};

use super::model::VmQemu;
use crate::vm::values::given;

pub fn open(stored: &Stored<'_>) -> Result<VmQemu> {
    let mut qemu: VmQemu = stored.decode().map_err(|error| {
        error.advise(
            "`proxmox_vm_qemu` can read only state from Telmate's provider 2.9. For \
             state from version 3, add a `moved` block that moves the resource to a \
             `proxmox_vm`.",
        )
    })?;
    if qemu.is_from_telmate() {
        qemu.forget_what_was_never_set();
        qemu.correct_disks();
    }
    Ok(VmQemu { vmid: qemu.vmid.or(qemu.real_id()), ..qemu })
}

impl VmQemu {
    /// Telmate's provider has no such output, and each of our operations fills it.
    pub fn is_from_telmate(&self) -> bool {
        self.running.is_none()
    }

    /// Its last releases list a CD-ROM drive among the disks. Where it could not read the disks, it
    /// stores the configuration, though it put each on its position, whatever its `slot`.
    fn correct_disks(&mut self) {
        for (disk, position) in self.disk.iter_mut().zip(0..) {
            if given(&disk.volume).is_none() {
                disk.slot = Some(position);
            }
        }
        self.disk.retain(|disk| disk.media.as_deref() != Some("cdrom"));
    }

    /// Telmate's provider stores a value for each argument that is unset.
    fn forget_what_was_never_set(&mut self) {
        fn forget_empty<T: ToString, const N: usize>(fields: [&mut Option<T>; N]) {
            for field in fields {
                field.take_if(|text| text.to_string().is_empty());
            }
        }
        forget_empty([
            &mut self.tags,
            &mut self.pool,
            &mut self.args,
            &mut self.hastate,
            &mut self.hagroup,
            &mut self.ciuser,
            &mut self.startup,
        ]);
        forget_empty([&mut self.storage, &mut self.storage_type, &mut self.nic, &mut self.bridge]);
        forget_empty([&mut self.mac]);
        forget_empty([&mut self.sshkeys]);
        forget_empty([&mut self.cicustom]);
        forget_empty(self.ipconfigs_mut());
        self.disk.iter_mut().for_each(|disk| forget_empty([&mut disk.discard, &mut disk.aio]));
        self.cipassword.take_if(|password| password.expose_secret().is_empty());
        self.vga.0.iter_mut().for_each(|vga| vga.memory = vga.memory.filter(|size| *size > 0));
        self.disk_gb.take_if(|size| *size == 0.0);
    }
}
