//! The `proxmox` provider, through the real CLIs, against the simulator. "Report N" is a row of
//! `reports/proxmox.md` in the conformance folder.

#[path = "../support/mod.rs"]
mod support;

mod acceptance;
mod access;
mod arguments;
mod clones;
mod crowds;
mod disks;
mod doctor;
mod faults;
mod files;
mod guests;
mod imports;
mod lifecycle;
mod lookups;
mod mishaps;
mod moves;
mod over_ssh;
mod peers;
mod pending_disks;
mod power;
mod preflight;
mod refusals;
mod secrets;
mod site;
#[allow(dead_code)]
#[path = "../../crates/ssh/tests/ssh/sshd.rs"]
mod sshd;
mod storages;
mod switching;
mod telmate;
mod user_data;

use std::path::{Path, PathBuf};

use support::{is_soak, until};

/// One of the pinned programs that judge what we make.
fn judge(name: &str) -> PathBuf {
    let tools = std::env::var_os("SLIPWAY_TOOLS").expect("no pinned tools: run `make test`");
    Path::new(&tools).join("judges/bin").join(name)
}

/// The IDs of the provider processes that the project's CLI has running.
fn providers_of(project: &support::Project) -> Vec<u32> {
    let id_if_ours = |process: PathBuf| {
        let is_ours = process.join("cwd").read_link().ok()? == project.path("")
            && std::fs::read_to_string(process.join("comm")).ok()?.starts_with("slipway");
        process.file_name()?.to_str()?.parse().ok().filter(|_| is_ours)
    };
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| id_if_ours(entry.path()))
        .collect()
}

/// `proxmox_vm.NAME`, which is named so and lies on `pve01`.
fn vm(name: &str, body: &str) -> String {
    format!(
        "resource \"proxmox_vm\" \"{name}\" {{\nname = \"{name}\"\nnode_name = \"pve01\"\n{body}\n}}\n"
    )
}

/// The same, as a clone of the template.
fn clone(name: &str, body: &str) -> String {
    vm(name, &format!("clone {{ vm_id = 9000 }}\n{body}"))
}

/// Nested blocks on one line, with `;` between arguments: `block("a.b", "x = 1; y = 2")`.
fn block(path: &str, arguments: &str) -> String {
    let nest = |inner, name| format!("{name} {{\n{inner}\n}}\n");
    path.rsplit('.').fold(arguments.replace("; ", "\n"), nest)
}
