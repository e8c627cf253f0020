//! Adds a disk from an image that the API will not import.

use slipway_api::{Error, Result};
use slipway_proxmox::Properties;
use slipway_wait::Deadline;

use crate::edit::SshImport;
use crate::machine::Machine;

impl Machine<'_> {
    pub async fn import_over_ssh(&mut self, import: &SshImport, deadline: &Deadline) -> Result<()> {
        self.snapshot = None;
        let mut host = self.cluster.shell_on(&self.qemu.node, deadline).await?;
        let path = host.path_of(&import.image, deadline).await?;
        let mut drive = Properties::parse(&import.slot, &import.drive);
        if path.contains(',') {
            return Err(Error::refused(format!(
                "the image's path, {path}, contains a comma, which Proxmox \
                 cannot import from. Rename the file"
            )));
        }
        drive.set("import-from", path);
        let (id, slot) = (self.qemu.id.to_string(), format!("--{}", import.slot));
        host.run(&["qm", "set", &id, &slot, &drive.to_string()], deadline).await?;
        Ok(())
    }
}
