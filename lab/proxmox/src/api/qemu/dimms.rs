//! Memory that can be hotplugged comes in modules of fixed sizes, after qemu-server's `Memory.pm`.

use crate::model::Vm;

/// The MiB that are there without any module.
pub(super) fn static_memory(vm: &Vm) -> u64 {
    let has_huge_pages = vm.get("hugepages") == Some("1024");
    1024 * if has_huge_pages { vm.number("sockets").unwrap_or(1) } else { 1 }
}

/// Each size in MiB that the VM can have, from the least, with that of its last module.
pub(super) fn steps(vm: &Vm) -> impl Iterator<Item = (u64, u64)> {
    let smallest = if vm.get("hugepages") == Some("1024") { 1024 } else { 512 };
    let modules = (0..256).map(move |index| smallest << (index / 32));
    [0].into_iter().chain(modules).scan(static_memory(vm), |total, module| {
        *total += module;
        Some((*total, module))
    })
}
