//! Inline cloud-init data. The API takes no snippets, so it travels as a NoCloud ISO.

use aws_lc_rs::digest::{SHA256, digest};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use slipway_api::Result;
use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox::{Config, Params, Upload, VolumeId};
use slipway_wait::Deadline;

use super::Vm;
use super::devices::cloud_init::Initialization;
use super::devices::network::NIC_SLOTS;
use super::devices::volume::Drive;
use super::link::slots;
use super::machine::{Machine, Owner, owner, refusal};
use super::text::{given, split_list};
use crate::Proxmox;

/// In private state: the node and file ID of every ISO that we may have uploaded.
const SEEDS: &str = "seeds";
const PREFIX: &str = "iso/slipway-vm-";
const TAKE_BACK_LIMIT: std::time::Duration = std::time::Duration::from_secs(10);

pub fn is_seed(volume: &VolumeId) -> bool {
    volume.name.starts_with(PREFIX)
}

fn short_hash(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..8])
}

/// The three files. JSON is YAML too, and keeps the user's text from becoming structure.
fn files(block: &Initialization, config: &Config) -> [(&'static str, String); 3] {
    let network = block.network_data.clone().unwrap_or_else(|| network_config(config).to_string());
    let host = config.get("name").unwrap_or("localhost");
    // A new instance ID makes cloud-init start over, which only a new name or network calls for.
    let identity = format!("{:?} {host} {network}", config.property("smbios1", "uuid"));
    let meta = json!({ "instance-id": short_hash(&identity), "local-hostname": host });
    let user = block
        .user_data
        .as_ref()
        .map(|data| data.expose_secret().trim_start_matches('\u{feff}').to_owned());
    [
        ("user-data", user.unwrap_or_else(|| format!("#cloud-config\n{}\n", user_config(block)))),
        ("meta-data", block.meta_data.clone().unwrap_or_else(|| meta.to_string())),
        ("network-config", network),
    ]
}

fn user_config(block: &Initialization) -> Value {
    let mut user =
        json!({ "manage_etc_hosts": true, "package_upgrade": block.upgrade != Some(false) });
    let Some(account) = &block.user_account else { return user };
    if let Some(name) = given(&account.username) {
        user["user"] = json!({ "name": name });
    }
    if let Some(password) = given(&block.password()) {
        user["password"] = password.into();
        user["chpasswd"] = json!({ "expire": false });
    }
    if let Some(keys) = account.keys.as_ref().filter(|keys| !keys.0.is_empty()) {
        user["ssh_authorized_keys"] = keys.0.clone().into();
    }
    user
}

/// Version 1 of the format, as Proxmox writes it, which cloud-init and Talos both read.
fn network_config(config: &Config) -> Value {
    let mut entries = Vec::new();
    for (index, card) in slots(NIC_SLOTS).enumerate() {
        let Some(mac) = config.property(&card, "macaddr") else { continue };
        let wanted = config.properties(&format!("ipconfig{index}"));
        let subnet = |address, gateway, [fixed, leased]: [&str; 2]| {
            Some(match wanted.get(address)? {
                "dhcp" => json!({ "type": leased }),
                "auto" => json!({ "type": "ipv6_slaac" }),
                address => {
                    let network: ipnet::IpNet = address.parse().ok()?;
                    let mut subnet = match network {
                        ipnet::IpNet::V4(v4) => {
                            json!({ "address": v4.addr(), "netmask": v4.netmask() })
                        }
                        ipnet::IpNet::V6(_) => json!({ "address": address }),
                    };
                    subnet["type"] = fixed.into();
                    wanted
                        .get(gateway)
                        .into_iter()
                        .for_each(|gateway| subnet["gateway"] = gateway.into());
                    subnet
                }
            })
        };
        let mut subnets = Vec::from_iter(subnet("ip", "gw", ["static", "dhcp4"]));
        subnets.extend(subnet("ip6", "gw6", ["static6", "dhcp6"]));
        // Any network data switches off cloud-init's own fallback, which is DHCP on the first card.
        if entries.is_empty() && !config.keys().any(|key| key.starts_with("ipconfig")) {
            subnets.push(json!({ "type": "dhcp4" }));
        }
        let (name, mac) = (format!("eth{index}"), mac.to_lowercase());
        entries.push(
            json!({ "type": "physical", "name": name, "mac_address": mac, "subnets": subnets }),
        );
    }
    let list = |key| split_list(config.get(key).unwrap_or_default()).collect::<Vec<_>>();
    if config.has("nameserver") || config.has("searchdomain") {
        entries.push(json!({ "type": "nameserver", "address": list("nameserver"), "search": list("searchdomain") }));
    }
    json!({ "version": 1, "config": entries })
}

impl Machine<'_> {
    /// Puts the right ISO in `slot`, and deletes the ones before it.
    pub async fn sow(&mut self, vm: &Vm, slot: Option<&str>, deadline: &Deadline) -> Result<()> {
        let (Some(slot), Some(block)) = (slot, &vm.initialization) else {
            let kept = vm.initialization.as_ref().and_then(|block| given(&block.iso_file_id));
            return discard(self.proxmox, self.cx, vm, Some(kept.unwrap_or_default()), deadline)
                .await;
        };
        let config = self.seen(deadline).await?.config;
        let files = files(block, &config);
        // The UUID in the hash keeps the name from giving a guessable secret away.
        let content = format!("{:?} {files:?}", config.property("smbios1", "uuid"));
        let iso = VolumeId {
            storage: given(&block.iso_datastore_id).unwrap_or("local").to_owned(),
            name: format!("{PREFIX}{}-{}.iso", self.qemu.id, short_hash(&content)),
        };
        let seeds: Option<Vec<(String, String)>> = self.cx.recall(SEEDS);
        // A destroy that failed halfway has deleted it, and may have left it in the drive.
        let is_deleted = seeds.as_ref().is_some_and(Vec::is_empty);
        if is_deleted || Drive::at(&config, slot).is_none_or(|drive| drive.volume != iso) {
            let bytes = files.each_ref().map(|(name, text)| (*name, text.as_bytes()));
            let image = slipway_images::nocloud_iso(&bytes)
                .map_err(|cause| refusal(format!("cannot build the ISO: {cause}")))?;
            let mut seeds = seeds.unwrap_or_default();
            seeds.push((self.qemu.node.clone(), iso.to_string()));
            self.cx.remember(SEEDS, &seeds);

            if let Err(error) = self.insert(slot, &iso, &image, deadline).await {
                self.take_back(slot, &iso).await;
                return Err(error);
            }
            self.restore_boot_order(&config, [slot].into_iter(), deadline).await?;
        }
        discard(self.proxmox, self.cx, vm, Some(&iso.to_string()), deadline).await
    }

    /// Ctrl-C takes a moment to end this. While one of its tasks still runs, there is no telling
    /// whether the ISO is going to be there, or in the drive.
    async fn insert(
        &mut self,
        slot: &str,
        iso: &VolumeId,
        image: &[u8],
        deadline: &Deadline,
    ) -> Result<()> {
        let patient = Context::default().deadline(deadline.remaining());
        let work = async {
            let upload =
                || self.proxmox.client.upload(&self.qemu.node, iso, Upload::Bytes(image), &patient);
            self.retry(&patient, "get its cloud-init ISO").run(upload).await?;
            self.set(Params::new().with(slot, format!("{iso},media=cdrom")), &patient).await
        };
        let mut work = std::pin::pin!(work);
        match deadline.race("its cloud-init ISO", &mut work).await {
            Ok(done) => done,
            Err(gave_up) => {
                tokio::time::timeout(TAKE_BACK_LIMIT, work).await.unwrap_or(Err(gave_up.into()))
            }
        }
    }

    /// For a VM that outlives its destroy: it could not start with an ISO that is gone, and an empty
    /// drive shows in the next plan.
    pub async fn eject_deleted_seed(&mut self, vm: &Vm) {
        if !vm.initialization.as_ref().is_some_and(Initialization::is_inline) {
            return;
        }
        let deadline = Context::default().deadline(TAKE_BACK_LIMIT);
        let eject = async {
            let snapshot = self.qemu.snapshot().await?;
            let is_idle = snapshot.lock.is_none() && matches!(owner(vm, &snapshot), Owner::Us);
            let config = &snapshot.config;
            let holds_seed =
                |slot: &&str| Drive::at(config, slot).is_some_and(|it| is_seed(&it.volume));
            match config.keys().find(holds_seed).filter(|_| is_idle) {
                Some(slot) => {
                    self.set(Params::new().with(slot, "none,media=cdrom"), &deadline).await
                }
                None => Ok(()),
            }
        };
        if let Ok(Err(error)) = deadline.race("its ISO to be ejected", eject).await {
            tracing::info!("cannot eject the ISO of {}: {error}", vm.label());
        }
    }

    /// Deletes an ISO that never reached its drive. The record of it would not outlive a failed
    /// create, since the CLI withholds private state when it replaces a tainted resource.
    async fn take_back(&self, slot: &str, iso: &VolumeId) {
        let deadline = Context::default().deadline(TAKE_BACK_LIMIT);
        let delete = async {
            let config = self.qemu.snapshot().await?.config;
            if Drive::at(&config, slot).is_some_and(|drive| drive.volume == *iso) {
                return Ok(());
            }
            self.proxmox.delete_file(&self.qemu.node, iso, &deadline).await
        };
        if let Err(error) = delete.await {
            self.cx.report(Diagnostic::warning(format!("{iso} may be left over"), error));
        }
    }
}

/// Deletes the VM's ISOs but for `keep`. With `None` the VM goes, and so does the one in its state.
pub async fn discard(
    proxmox: &Proxmox,
    cx: &Context,
    vm: &Vm,
    keep: Option<&str>,
    deadline: &Deadline,
) -> Result<()> {
    let mut seeds: Vec<(String, String)> = cx.recall(SEEDS).unwrap_or_default();
    let in_state = vm.initialization.as_ref().and_then(|block| given(&block.iso_file_id));
    // An imported VM has no record, and may hold the ISO of the VM that it was cloned from.
    let own_prefix = format!("{PREFIX}{}-", vm.vm_id.unwrap_or_default());
    if let Some(file) =
        in_state.filter(|file| keep.is_none() && seeds.is_empty() && file.contains(&own_prefix))
    {
        seeds.push((vm.current_node.clone().unwrap_or(vm.node_name.clone()), file.to_owned()));
    }
    while let Some(position) = seeds.iter().position(|(_, file)| Some(file.as_str()) != keep) {
        let (node, file) = seeds.remove(position);
        let file: VolumeId = file.parse().map_err(refusal)?;
        proxmox.delete_file(&node, &file, deadline).await?;
        cx.remember(SEEDS, &seeds);
    }
    Ok(())
}
