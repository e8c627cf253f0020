//! What cloud-init's NoCloud source reads.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

const FILES: [&str; 4] = ["user-data", "meta-data", "network-config", "vendor-data"];
/// Where ISO 9660 keeps the volume's label.
const LABEL: std::ops::Range<usize> = 0x8028..0x8048;

#[derive(Clone, Default)]
pub struct Seed(BTreeMap<&'static str, Vec<u8>>);

impl Seed {
    /// The least that a host needs. `name` is its host name and its instance ID.
    pub fn new(name: &str, user_data: &str) -> Self {
        let meta_data = json!({"instance-id": name, "local-hostname": name});
        Self::default().with("user-data", user_data).with("meta-data", &meta_data.to_string())
    }

    pub fn with(mut self, file: &'static str, text: &str) -> Self {
        self.0.insert(file, text.into());
        self
    }

    /// `None` unless cloud-init would take the image: labelled `cidata`, with user and meta data.
    pub(crate) async fn from_iso(bsdtar: &Path, iso: &Path) -> Result<Option<Self>> {
        let mut label = [0; LABEL.end - LABEL.start];
        let file = fs::File::open(iso).with_context(|| format!("cannot open {}", iso.display()))?;
        let read = std::os::unix::fs::FileExt::read_exact_at(&file, &mut label, LABEL.start as u64);
        if read.is_err() || !matches!(label.trim_ascii_end(), b"cidata" | b"CIDATA") {
            return Ok(None);
        }
        let mut seed = Self::default();
        for name in FILES {
            let output = Command::new(bsdtar).arg("-xOf").arg(iso).arg(name).output().await;
            let output = output.context("cannot run bsdtar: run scripts/setup")?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            if !complaint.contains("Not found in archive") {
                ensure!(output.status.success(), "cannot read the cidata image: {complaint}");
                seed.0.insert(name, output.stdout);
            }
        }
        Ok(FILES[..2].iter().all(|name| seed.0.contains_key(name)).then_some(seed))
    }

    /// The static IPv4 addresses in the network configuration, of version 1 or 2.
    pub fn addresses(&self) -> Vec<Ipv4Addr> {
        let text = self.0.get("network-config").map(|bytes| String::from_utf8_lossy(bytes));
        let document: Value = serde_saphyr::from_str(&text.unwrap_or_default()).unwrap_or_default();
        let network = document.get("network").unwrap_or(&document);
        let subnets = items(&network["config"]).flat_map(|device| items(&device["subnets"]));
        let first = subnets.filter(|subnet| subnet["type"] == "static").map(|it| &it["address"]);
        let cards = network["ethernets"].as_object().into_iter().flat_map(|cards| cards.values());
        let second = cards.flat_map(|card| items(&card["addresses"]));
        let parse = |address: &Value| address.as_str()?.split('/').next()?.parse().ok();
        first.chain(second).filter_map(parse).collect()
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
        Ok(self.0.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn static_addresses_are_found_in_both_versions() {
        let found =
            |text| format!("{:?}", Seed::default().with("network-config", text).addresses());
        let first = "version: 1\nconfig:\n- type: nameserver\n  address: [10.0.0.9]\n\
                     - subnets: [{type: dhcp4}, {type: static, address: 10.0.0.1}]\n";
        assert_eq!(found(first), "[10.0.0.1]");
        let second = "network:\r\n  ethernets:\r\n    a: {addresses: ['fd00::1/64', 10.0.0.2/24]}";
        assert_eq!(found(second), "[10.0.0.2]");
        assert_eq!([found(""), found("{"), found("- a")], ["[]"; 3]);
    }
}
