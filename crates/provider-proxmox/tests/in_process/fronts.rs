//! One VM in the words of each of the three types.

use crate::{block, clone};

/// The HCL of `proxmox_vm`, and the same under bpg's name.
pub fn under_both_names(hcl: &str) -> [String; 2] {
    [hcl.into(), hcl.replace("\"proxmox_vm\"", "\"proxmox_virtual_environment_vm\"")]
}

/// `proxmox_vm_qemu.a`, which is named so and lies on `pve01`. Arguments have `;` between them.
pub fn telmate(arguments: &str) -> String {
    let arguments = format!(r#"name = "a"; target_node = "pve01"; {arguments}"#);
    block(r#"resource "proxmox_vm_qemu" "a""#, &arguments)
}

/// A clone of the template as each type, with `ours` or with `telmates` in it.
pub fn clones(ours: &str, telmates: &str) -> [String; 3] {
    let [own, bpg] = under_both_names(&clone("a", ours));
    [own, bpg, telmate(&format!(r#"clone = "debian-template"; {telmates}"#))]
}
