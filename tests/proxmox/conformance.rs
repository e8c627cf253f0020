//! Comparisons with what bpg's and Telmate's providers declare, and with a real user's file.

use std::fs;

use serde_json::Value;

use crate::arguments::EVERY_ARGUMENT;
use crate::site::Site;
use crate::support::{Cli, conformance_dir};
use crate::switching::{BPG, TELMATE_2};
use crate::vm;

/// A line of an upstream provider's schema.
struct Entry {
    path: Vec<String>,
    kind: String,
    mode: String,
    default: String,
    is_sensitive: bool,
}

fn entries(file: &str) -> Vec<Entry> {
    let table = fs::read_to_string(conformance_dir().join("data/proxmox").join(file)).unwrap();
    let entry = |line: &str| {
        let cells: Vec<_> = line.split('\t').collect();
        let path = cells[0].split('.').chain([cells[1]]).filter(|name| !name.is_empty());
        Entry {
            path: path.map(String::from).collect(),
            kind: cells[2].into(),
            mode: cells[3].into(),
            default: cells[4].into(),
            is_sensitive: cells[7].contains("sensitive"),
        }
    };
    table.lines().skip(1).map(entry).collect()
}

/// Why our schema does not take all that the upstream does, if it does not.
fn shortfall(schema: &Value, entry: &Entry) -> Option<&'static str> {
    let (name, parents) = entry.path.split_last().unwrap();
    let mut block = &schema["block"];
    for parent in parents {
        let members = &block["attributes"][parent];
        if members.is_object() {
            let is_there = members.to_string().contains(&format!("\"{name}\":"));
            return (!is_there).then_some("missing");
        }
        block = &block["block_types"][parent]["block"];
    }
    let ours = &block["attributes"][name];
    let kind = match entry.kind.as_str() {
        "block_list" | "block_set" => {
            let nesting = &block["block_types"][name]["nesting_mode"];
            return (*nesting != entry.kind["block_".len()..] && ours.is_null())
                .then_some("missing");
        }
        // Telmate's is a number or a boolean, by its release, and text takes both.
        "int" if name == "backup" => r#""string""#,
        "int" | "float" => r#""number""#,
        "bool" => r#""bool""#,
        "string" => r#""string""#,
        "map" => r#"["map","string"]"#,
        "list(string)" => r#"["list","string"]"#,
        _ => r#"["list",["list","string"]]"#,
    };
    let type_as_json = ours["type"].to_string();
    let checks = [
        (type_as_json == kind, "missing, or of another type"),
        (ours["required"] != true || entry.mode == "required", "required"),
        (ours["required"] == true || ours["optional"] == true || entry.mode == "computed", "fixed"),
        (ours["sensitive"] == true || !entry.is_sensitive, "not sensitive"),
    ];
    checks.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn every_entry_of_the_upstream_schemas_is_there() {
    let site = Site::start();
    let printed = site.project(&vm("a", "")).run(&["providers", "schema", "-json"]).ok().stdout;
    let schemas: Value = serde_json::from_str(&printed).unwrap();
    let ours = &schemas["provider_schemas"]["registry.opentofu.org/slipway/proxmox"];
    let resources = &ours["resource_schemas"];
    assert_eq!(resources["proxmox_vm"], resources["proxmox_virtual_environment_vm"]);
    for (file, schema) in [
        ("bpg-vm-schema.tsv", &resources["proxmox_vm"]),
        ("bpg-provider-args.tsv", &ours["provider"]),
        ("telmate-2.9.3-vm-qemu-schema.tsv", &resources["proxmox_vm_qemu"]),
        ("telmate-2.9.3-provider-args.tsv", &ours["provider"]),
    ] {
        let entries = entries(file);
        let faults = entries.iter().filter_map(|it| Some((&it.path, shortfall(schema, it)?)));
        assert_eq!(Vec::from_iter(faults), [], "{file}");
    }
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn the_upstream_states_have_the_shape_of_their_schemas() {
    for (file, states, address) in [
        ("bpg-vm-schema.tsv", BPG, "proxmox_virtual_environment_vm.blank"),
        ("bpg-vm-schema.tsv", BPG, "proxmox_virtual_environment_vm.copy"),
        ("telmate-2.9.3-vm-qemu-schema.tsv", TELMATE_2, "proxmox_vm_qemu.a"),
    ] {
        let entries = entries(file);
        let states: Value = serde_json::from_str(states).unwrap();
        let is_lacking = |entry: &&Entry| {
            let (name, parents) = entry.path.split_last().unwrap();
            let object = parents.iter().fold(&states[address], |object, parent| &object[parent][0]);
            object.is_object() && object.get(name).is_none()
        };
        let lacking: Vec<_> =
            entries.iter().filter(is_lacking).map(|it| it.path.join(".")).collect();
        assert_eq!(lacking, [""; 0], "{address}");
    }
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn every_default_of_bpgs_is_ours() {
    let entries = entries("bpg-vm-schema.tsv");
    let site = Site::start();
    let body = r#"
        agent {
          wait_for_ip {}
        }
        disk {
          interface = "scsi0"
          speed {}
        }
        initialization {
          dns {}
          user_account {}
          ip_config {
            ipv4 {}
            ipv6 {}
          }
        }
        numa {
          device = "numa0"
          cpus   = "0"
          memory = 512
        }
        virtiofs { mapping = "share" }
    "#;
    let plain = "amd_sev audio_device cdrom cpu efi_disk memory network_device operating_system \
                 serial_device smbios startup tpm_state vga watchdog";
    let plain: String = plain.split_whitespace().map(|name| format!("{name} {{}}\n")).collect();
    // With all of those at their defaults it could not start.
    let blank = vm("a", &(plain + body + "started = false")).replace("name = \"a\"", "");
    let mut project = site.project(&(blank + &crate::clone("b", "")));
    project.set_env("PROXMOX_VE_API_TOKEN", "");
    project.set_env("PROXMOX_VE_USERNAME", "root@pam");
    project.set_env("PROXMOX_VE_PASSWORD", site.root_password());
    let changes = project.plan().json["resource_changes"].take();
    let differs = |entry: &&Entry| {
        let planned = &changes[usize::from(["clone", "started"].contains(&&*entry.path[0]))]["change"]
            ["after"];
        let (name, parents) = entry.path.split_last().unwrap();
        let planned = &parents.iter().fold(planned, |object, parent| &object[parent][0])[name];
        let as_json = planned.to_string();
        !entry.default.is_empty() && as_json != entry.default
    };
    let different: Vec<_> = entries.iter().filter(differs).map(|it| it.path.join(".")).collect();
    // It is planned as the slot that it will get.
    assert_eq!(different, ["initialization.interface"]);
}

/// bpg's arguments that `every_argument.tf` cannot show, with the file that shows each at work.
const SHOWN_ELSEWHERE: &[(&str, &str)] = &[
    (
        include_str!("../../crates/provider-proxmox/tests/in_process/clones.rs"),
        "clone datastore_id node_name vm_id full retries template timeout_clone",
    ),
    (
        include_str!("../../crates/provider-proxmox/tests/in_process/disks.rs"),
        "path_in_datastore delete_unreferenced_disks_on_destroy",
    ),
    (include_str!("../../crates/provider-proxmox/tests/in_process/files.rs"), "import_from"),
    (include_str!("over_ssh.rs"), "file_id"),
    (include_str!("arguments.rs"), "mac_addresses"),
    (
        include_str!("../../crates/provider-proxmox/tests/in_process/moves.rs"),
        "migrate purge_on_destroy",
    ),
    (
        include_str!("../../crates/provider-proxmox/tests/in_process/power.rs"),
        "started protection reboot reboot_after_update stop_on_destroy timeout wait_for_ip disabled \
         ipv4 ipv6 timeout_create timeout_migrate timeout_move_disk \
         timeout_shutdown_vm timeout_start_vm timeout_stop_vm",
    ),
    (
        include_str!("../../crates/provider-proxmox/tests/in_process/reboot_groups.rs"),
        "timeout_reboot",
    ),
];

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn every_argument_of_bpgs_is_exercised() {
    let entries = entries("bpg-vm-schema.tsv");
    let (mut open, mut written) = (Vec::new(), Vec::new());
    for line in EVERY_ARGUMENT.lines().skip_while(|line| !line.starts_with("  ")).map(str::trim) {
        let path = |name: &str| open.iter().copied().chain([name]).collect::<Vec<_>>().join(".");
        written.extend(line.split(' ').next().map(path));
        match line.strip_suffix(" {") {
            Some(name) => open.push(name),
            None => drop(open.pop_if(|_| line == "}")),
        }
    }
    let is_shown_elsewhere = |name: &String| {
        let shows = |(source, names): &(&str, &str)| {
            names.split_whitespace().any(|own| own == name) && source.contains(name.as_str())
        };
        SHOWN_ELSEWHERE.iter().any(shows)
    };
    let unexercised = (entries.iter())
        .filter(|it| it.mode != "computed" && !is_shown_elsewhere(it.path.last().unwrap()))
        .map(|entry| entry.path.join("."))
        .filter(|path| !written.contains(path));
    assert_eq!(Vec::from_iter(unexercised), ["cdrom.enabled"]);
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn a_real_users_talos_vm_applies_with_only_its_sources_changed() {
    let folder = conformance_dir();
    let theirs = fs::read_to_string(folder.join("reference/talos-proxmox-vm.tf")).unwrap();
    let changed = [("bpg/", "slipway/"), ("siderolabs/", "slipway/")]
        .into_iter()
        .chain(["0.85.1", "0.9.0"].map(|version| (version, env!("CARGO_PKG_VERSION"))))
        .fold(theirs, |text, (old, new)| text.replace(old, new));
    for cli in Cli::BOTH {
        let site = Site::start();
        site.guests.silence("cp1");
        let project = site.project_for(cli, "");
        project.put("main.tf", &changed);
        project.put(
            "variables.tf",
            r#"variable "controlplane" {
              default = {
                node_name = "cp1", cpu = 2, memory = 4, disk = 1, storagepool = "local-lvm"
                talos_version = "v1.12.6"
                node_ipv4_address = "127.78.0.11/24", ipv4_gateway = "127.78.0.1"
              }
            }"#,
        );
        project.init();
        project.apply();
        site.assert_config(
            100,
            "bios: ovmf\nvirtio0: size=1T\ntpmstate0: version=v2.0\ntags: tofu",
        );
        site.clean_up(&project);
    }
}
