//! Files, downloads, pools and data sources. One provider makes them, and the other edits them.

use std::io::Write;
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use flate2::write::GzEncoder;

use crate::support::upstream::{BPG, Side, Switching};
use crate::support::web::Web;
use crate::support::{Cli, World};

const PREFIX: &str = "proxmox_virtual_environment_";

/// `PVE_` stands for the prefix, and `WEB` for the web server.
const STACK: &str = r##"
resource "PVE_download_file" "latest" {
  node_name    = "pve01"
  datastore_id = "local"
  content_type = "iso"
  url          = "WEB/latest.iso"
}
resource "PVE_download_file" "checked" {
  node_name    = "pve02"
  datastore_id = "shared"
  content_type = "import"
  url          = "WEB/disk.raw"
  file_name    = "checked.raw"
  verify       = false
  # checksum
}
resource "PVE_download_file" "packed" {
  node_name               = "pve01"
  datastore_id            = "local"
  content_type            = "iso"
  url                     = "WEB/packed.img.gz"
  file_name               = "packed.img"
  decompression_algorithm = "gz"
  overwrite               = false
  upload_timeout          = 60
}
resource "PVE_download_file" "templates" {
  for_each     = toset(["debian", "alpine"])
  node_name    = "pve03"
  datastore_id = "local"
  content_type = "vztmpl"
  url          = "WEB/${each.key}.tar.gz"
}
resource "PVE_file" "tools" {
  node_name    = "pve01"
  datastore_id = "local"
  file_mode    = "0644"
  source_file { path = "tools.iso" }
}
resource "PVE_file" "fetched" {
  node_name    = "pve02"
  datastore_id = "local"
  source_file {
    path      = "WEB/user.yaml"
    file_name = "user+data"
  }
}
resource "PVE_file" "hook" {
  node_name    = "pve01"
  datastore_id = "local"
  content_type = "snippets"
  # file_mode
  source_file { path = "hook.sh" }
}
resource "PVE_file" "text" {
  node_name    = "pve01"
  datastore_id = "shared"
  source_raw {
    data      = "#cloud-config\n"
    file_name = "text.yaml"
    resize    = 20
  }
}
resource "PVE_pool" "team" {
  pool_id = "team"
  comment = "The team's"
}
resource "PVE_pool" "others" {
  for_each = toset(["spare", "debian"])
  pool_id  = each.key
}

data "PVE_version" "it" {}
data "PVE_nodes" "it" {}
data "PVE_node" "it" { node_name = "pve02" }
data "PVE_datastores" "it" {
  node_name = "pve01"
  filters   = { content_types = ["images"], target = "pve02" }
}
data "PVE_vms" "all" {}
data "PVE_vms" "some" {
  tags = ["db"]
  filter {
    name   = "name"
    values = ["^by-"]
    regex  = true
  }
}
data "PVE_vm" "it" {
  node_name = "pve02"
  vm_id     = 200
  template  = true
}
output "cluster" {
  value = [
    data.PVE_version.it,
    [for key in ["names", "online", "cpu_count", "cpu_utilization", "ssl_fingerprints"] : data.PVE_nodes.it[key]],
    [for key in ["cpu_model", "cpu_sockets", "memory_total"] : data.PVE_node.it[key]],
    [for it in data.PVE_datastores.it.datastores : [it.id, it.type, it.content_types, it.shared]],
    [for it in data.PVE_vms.all.vms : [it.vm_id, it.node_name, it.name, it.tags, it.template, it.status]],
    data.PVE_vms.some.vms[*].vm_id,
    data.PVE_vm.it,
  ]
}
output "files" {
  value = [
    [for it in [PVE_download_file.latest, PVE_download_file.packed] : [it.id, it.file_name]],
    [for it in [PVE_file.tools, PVE_file.fetched] : [it.id, it.content_type, it.file_size, it.file_tag, it.file_modification_date]],
  ]
}
"##;

/// What bpg 0.85 lacks.
const NEWER: &str = r#"
resource "proxmox_download_file" "short" {
  node_name    = "pve02"
  datastore_id = "local"
  content_type = "iso"
  url          = "WEB/latest.iso"
}
resource "PVE_file" "by_sftp" {
  node_name    = "pve01"
  datastore_id = "local"
  upload_mode  = "sftp"
  source_file { path = "WEB/user.yaml" }
}
data "proxmox_vm" "it" {
  node_name = "pve02"
  id        = 200
}
output "newer" {
  value = [
    [for key in ["name", "description", "status", "template", "cpu", "cdrom", "rng", "vga"] : data.proxmox_vm.it[key]],
    [tonumber(data.proxmox_vm.it.id), toset(data.proxmox_vm.it.tags), data.PVE_node.it.cpu_count],
  ]
}
"#;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The SSH login comes from the lab's variables. Only another port needs a block.
fn provider(world: &World) -> String {
    let moved = world.lab().proxmox().ssh_addresses().iter().filter(|(_, at)| at.port() != 22);
    let nodes: String = moved
        .map(|(name, at)| {
            format!(
                "node {{\nname = {name:?}\naddress = \"{}\"\nport = {}\n}}\n",
                at.ip(),
                at.port()
            )
        })
        .collect();
    let ssh = if nodes.is_empty() { nodes } else { format!("ssh {{\n{nodes}}}\n") };
    format!("provider \"proxmox\" {{\n{ssh}}}\n")
}

/// Switches. Only bpg's provider may plan anything: to unmark `source_raw.data` as sensitive.
#[track_caller]
fn switch(project: &mut Switching) {
    project.switch();
    let plan = project.plan();
    let unmarked = format!("{PREFIX}file.text: update");
    let mut changes = plan.changes();
    changes.retain(|change| project.side() == Side::Slipway || *change != unmarked);
    assert_eq!(changes, [""; 0], "{}", plan.ran.stdout);
    let resources =
        plan.json["resource_changes"].as_array().unwrap().iter().map(|it| &it["change"]);
    for change in resources.chain(plan.json["output_changes"].as_object().unwrap().values()) {
        assert_eq!(change["before"], change["after"], "{}", plan.ran.stdout);
    }
    project.run(&["apply", "saved.plan"]).ok();
}

fn there_and_back(cli: Cli, binary: &Path, first: Side) {
    let (world, web) = (World::start(), Web::start());
    let proxmox = world.lab().proxmox();
    let call = |method, path: &str, params: &[(&str, &str)]| {
        world.wait(proxmox.call(method, path, params)).unwrap()
    };
    #[rustfmt::skip]
    call("POST", "/nodes/pve02/qemu", &[
        ("vmid", "200"), ("name", "by-hand"), ("tags", "web;db"), ("description", "Notes"),
        ("cpu", "host,flags=+aes"), ("cores", "2"), ("cpulimit", "2"), ("vga", "qxl,memory=32"),
        ("ide0", "none,media=cdrom"), ("rng0", "/dev/urandom,period=500"),
    ]);
    proxmox.refresh_statistics();
    for name in ["latest.iso", "disk.raw", "user.yaml"] {
        web.publish(name, &[1; 512]);
    }
    for name in ["packed.img.gz", "debian.tar.gz", "alpine.tar.gz", "ubuntu.tar.gz"] {
        web.publish(name, &gzip(&[2; 4096]));
    }

    let start =
        |side| Switching::new(world.empty_project(cli), BPG, binary, side, &provider(&world));
    let schema = start(Side::Upstream).run(&["providers", "schema", "-json"]).ok().stdout;
    let is_newer = schema.contains("\"upload_mode\"");
    let hcl = [STACK, if is_newer { NEWER } else { "" }].concat();
    let mut project = start(first);
    project.write(&(provider(&world) + &hcl.replace("PVE_", PREFIX).replace("WEB", &web.origin)));
    project.put("tools.iso", "tools");
    project.put("hook.sh", "true");
    project.apply();
    switch(&mut project);

    let stored = |id: &str| proxmox.volumes().into_iter().find(|it| it.volid == id);
    let bytes = |id| std::fs::read(stored(id).unwrap().path.unwrap()).unwrap();
    assert_eq!(bytes("local:iso/packed.img"), [2; 4096]);
    assert_eq!(bytes("shared:snippets/text.yaml"), b"#cloud-config\n      ");
    // bpg's provider looks at the URL from 0.92 on.
    let follows_url = is_newer || project.side() == Side::Slipway;
    if follows_url {
        web.publish("latest.iso", &[3; 1024]);
    }
    web.publish("disk.raw", &[4; 512]);
    let sum = hex::encode(digest(&SHA256, &[4; 512]));
    project.edit("# checksum", &format!("checksum = \"{sum}\"\nchecksum_algorithm = \"sha256\""));
    project.edit("# file_mode", r#"file_mode = "0700""#);
    project.edit(r#""debian""#, r#""ubuntu""#);
    project.edit("#cloud-config", "#edited");
    project.edit(r#"comment = "The team's""#, "");
    project.edit("upload_timeout          = 60", "");
    project.apply();

    assert_eq!(bytes("local:iso/latest.iso").len(), if follows_url { 1024 } else { 512 });
    assert_eq!(bytes("shared:import/checked.raw"), [4; 512]);
    assert!(bytes("shared:snippets/text.yaml").starts_with(b"#edited\n"));
    assert_eq!(stored("local:snippets/hook.sh").unwrap().mode, 0o700);
    let has_template = |name| stored(&format!("local:vztmpl/{name}.tar.gz")).is_some();
    assert_eq!(["debian", "alpine", "ubuntu"].map(has_template), [false, true, true]);
    let pools = call("GET", "/pools", &[]).to_string();
    assert!(pools.contains("ubuntu") && !pools.contains("debian") && !pools.contains("The team"));

    switch(&mut project);
    project.destroy();
    assert!(proxmox.volumes().iter().all(|volume| volume.path.is_none()));
    assert_eq!(call("GET", "/pools", &[]), serde_json::json!([]));
}

/// The releases take turns with the CLIs.
fn with_each_release(first: Side, clis: [Cli; 2]) {
    for (binary, cli) in BPG.required_binaries().iter().zip(clis.into_iter().cycle()) {
        there_and_back(cli, binary, first);
    }
}

#[test]
#[ignore = "needs PEER_BPG"]
fn bpgs_stack_is_switched_edited_and_switched_back() {
    with_each_release(Side::Upstream, [Cli::Tofu, Cli::Terraform]);
}

#[test]
#[ignore = "needs PEER_BPG"]
fn our_stack_is_edited_by_bpg_and_comes_back() {
    with_each_release(Side::Slipway, [Cli::Terraform, Cli::Tofu]);
}
