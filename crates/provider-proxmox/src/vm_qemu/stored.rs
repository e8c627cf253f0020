//! State that Telmate's provider wrote.

use secrecy::ExposeSecret;
use slipway_plugin::{Result, Stored};

use super::model::VmQemu;

pub fn open(stored: &Stored<'_>) -> Result<VmQemu> {
    let mut qemu: VmQemu = stored.decode().map_err(|error| {
        error.advise("This type reads the state of Telmate's provider 2.9.3. From a later one, add a `moved` block that leads to a `proxmox_vm`.")
    })?;
    if qemu.running.is_none() {
        qemu.forget_what_was_never_set();
    }
    Ok(VmQemu { vmid: qemu.vmid.or(qemu.real_id()), ..qemu })
}

impl VmQemu {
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
        ]);
        forget_empty([&mut self.sshkeys]);
        forget_empty([
            &mut self.cicustom,
            &mut self.ipconfig0,
            &mut self.ipconfig1,
            &mut self.ipconfig2,
            &mut self.ipconfig3,
            &mut self.ipconfig4,
            &mut self.ipconfig5,
        ]);
        self.disk.iter_mut().for_each(|disk| forget_empty([&mut disk.discard]));
        self.cipassword.take_if(|password| password.expose_secret().is_empty());
        self.vga.0.iter_mut().for_each(|vga| vga.memory = vga.memory.filter(|size| *size > 0));
        (self.clone_wait, self.additional_wait, self.ci_wait) = (None, None, None);
        (self.preprovision, self.disk_gb, self.vlan) = (None, None, None);
        (self.storage, self.storage_type) = (None, None);
        (self.nic, self.bridge, self.mac) = (None, None, None);
    }
}
