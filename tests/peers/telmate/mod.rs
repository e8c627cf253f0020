//! Telmate/proxmox, from 2.9.0 to 2.9.14.

mod conformance;
mod real;

use serde_json::Value;

use crate::schemas::{assert_differences, ours};
use crate::support::upstream::TELMATE;

/// Compares the provider's settings and `proxmox_vm_qemu` with those of a release.
#[track_caller]
fn assert_takes_the_schema_of(mut release: Value) {
    // Its pool has other arguments than bpg's, whose short name ours bears.
    release["resource_schemas"].as_object_mut().unwrap().remove("proxmox_pool");
    let mut expected = vec![
        // Text, so that it takes the number of the early releases and the boolean of the late ones.
        "proxmox_vm_qemu.disk.backup: type",
        // Secrets. Nothing can refer to a provider's settings, so no HCL notices.
        "provider.pm_otp: sensitive",
        "provider.pm_http_headers: sensitive",
        // A VM has room for no more.
        "proxmox_vm_qemu.hostpci: fewer blocks",
        "proxmox_vm_qemu.network: fewer blocks",
        "proxmox_vm_qemu.serial: fewer blocks",
        "proxmox_vm_qemu.usb: fewer blocks",
        "proxmox_vm_qemu.vga: fewer blocks",
    ];
    let declared = release.to_string();
    expected.retain(|line| {
        let name = line.split(['.', ':']).nth_back(1).unwrap();
        declared.contains(&format!("\"{name}\":"))
    });
    assert_differences(&release, &ours(TELMATE), 2, &expected);
}
