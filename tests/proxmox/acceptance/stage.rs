//! Where the VMs go, and their configuration at each stage of their life.

use std::env;

use super::api::Api;
use crate::block;

#[derive(Clone)]
pub struct Place {
    pub node: String,
    pub storage: String,
    pub iso_storage: String,
    pub bridge: String,
    pub import_storage: Option<String>,
    pub second_storage: Option<String>,
    pub second_node: Option<String>,
    pub can_link: bool,
}

fn variable(name: &str) -> Option<String> {
    env::var(format!("TF_VAR_{name}")).ok().filter(|value| !value.is_empty())
}

impl Place {
    /// Says which steps it has no place for.
    pub fn from_environment(api: &Api<'_>) -> Self {
        let optional = |name, step| {
            let value = variable(name);
            if value.is_none() {
                println!("skipped: {step}, which needs TF_VAR_{name}");
            }
            value
        };
        let second_node = optional("second_node", "the migration");
        let node = variable("node").unwrap_or_else(|| {
            let online = api.list("/nodes").into_iter().filter(|node| node["status"] == "online");
            let names = online.map(|node| node["node"].as_str().unwrap().to_owned());
            names.filter(|name| Some(name) != second_node.as_ref()).min().expect("a node is online")
        });
        let storage = variable("storage").unwrap_or("local-lvm".into());
        let can_link = api.get(&format!("/nodes/{node}/storage/{storage}/status"))["type"] != "lvm";
        if !can_link {
            println!("skipped: the linked clone, which thick LVM cannot hold");
        }
        Self {
            node,
            storage,
            iso_storage: variable("iso_storage").unwrap_or("local".into()),
            bridge: variable("bridge").unwrap_or("vmbr0".into()),
            import_storage: optional("import_storage", "importing an image"),
            second_storage: optional("second_storage", "moving a disk"),
            second_node,
            can_link,
        }
    }
}

/// What the full clone is to be like.
#[derive(Clone)]
pub struct Stage {
    pub node: String,
    pub started: bool,
    pub may_restart: bool,
    pub cores: u32,
    pub user_data: &'static str,
    pub has_iso: bool,
    /// The storage, size and options of `scsi0`.
    pub storage: String,
    pub size: u64,
    pub options: &'static str,
    pub more_disks: &'static [&'static str],
    pub boot_order: &'static [&'static str],
    pub deletes_disks: bool,
}

impl Stage {
    pub fn first(place: &Place) -> Self {
        Self {
            node: place.node.clone(),
            started: true,
            may_restart: true,
            cores: 1,
            user_data: "first",
            has_iso: true,
            storage: place.storage.clone(),
            size: 2,
            options: "",
            more_disks: &[],
            boot_order: &["scsi0"],
            deletes_disks: false,
        }
    }

    /// The card is unplugged and the disk at most halts, so nothing runs and nothing reaches a network.
    pub fn hcl(&self, name: &str, place: &Place) -> String {
        let Place { node, storage, iso_storage, bridge, .. } = place;
        let resource = |kind, label, body: String| {
            block(&format!("resource \"proxmox_{kind}\" \"{label}\""), &body)
        };
        let vm = |label, body: String| {
            let ours_alone = "on_boot = false; delete_unreferenced_disks_on_destroy = false";
            resource("vm", label, format!("name = \"{name}-{label}\"; {ours_alone}; {body}"))
        };
        let disk = |slot: &str, storage: &str, size: u64, more: &str| {
            block(
                "disk",
                &format!("interface = {slot:?}; datastore_id = {storage:?}; size = {size}; {more}"),
            )
        };
        let file = |label, storage: &str, content: &str, extension: &str| {
            let source = block(
                "source_file",
                &format!("path = \"halt.raw\"; file_name = \"{name}.{extension}\""),
            );
            let place = format!("node_name = {node:?}; datastore_id = {storage:?}");
            resource("file", label, format!("{place}; content_type = {content:?}; {source}"))
        };

        let mut hcl = resource("pool", "pool", format!("pool_id = {name:?}"))
            + &file("iso", iso_storage, "iso", "iso");
        let mut image = "";
        if let Some(storage) = &place.import_storage {
            hcl += &file("image", storage, "import", "raw");
            image = "import_from = proxmox_file.image.id";
        }
        let card = block("network_device", &format!("bridge = {bridge:?}; disconnected = true"));
        hcl += &vm(
            "template",
            format!(
                "node_name = {node:?}; template = true; kvm = false; memory {{ dedicated = 128 }}; {card}{}",
                disk("scsi0", storage, 1, image)
            ),
        );
        let source = |full: bool| {
            block("clone", &format!("vm_id = proxmox_vm.template.vm_id; full = {full}"))
        };
        if place.can_link {
            hcl +=
                &vm("linked", format!("node_name = {node:?}; started = false; {}", source(false)));
        }

        let Self {
            node, started, may_restart, cores, user_data, boot_order, deletes_disks, ..
        } = self;
        let medium = if self.has_iso { "proxmox_file.iso.id" } else { "\"none\"" };
        let blocks = [
            source(true),
            block("cpu", &format!("cores = {cores}")),
            block("cdrom", &format!("file_id = {medium}")),
            block(
                "initialization",
                &format!("user_data = {user_data:?}; iso_datastore_id = {iso_storage:?}"),
            ),
            disk("scsi0", &self.storage, self.size, self.options),
            self.more_disks.iter().map(|slot| disk(slot, storage, 1, "")).collect(),
        ];
        hcl + &vm(
            "full",
            format!(
                "node_name = {node:?}; migrate = true; pool_id = proxmox_pool.pool.pool_id; \
             started = {started}; reboot_after_update = {may_restart}; timeout_shutdown_vm = 2; \
             boot_order = {boot_order:?}; delete_removed_disks = {deletes_disks}; {}",
                blocks.concat()
            ),
        )
    }
}
