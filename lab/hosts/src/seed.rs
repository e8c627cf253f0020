//! What cloud-init's NoCloud source reads.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{CardSettings, cloud_init_network};

const FILES: [&str; 4] = ["user-data", "meta-data", "network-config", "vendor-data"];
/// Where ISO 9660 keeps the volume's label.
const LABEL: std::ops::Range<usize> = 0x8028..0x8048;

#[derive(Clone, Default)]
pub struct Seed(BTreeMap<&'static str, Vec<u8>>);

impl Seed {
    /// The least that a host needs. `name` is its host name and its instance ID.
    pub fn new(name: &str, user_data: &str) -> Self {
        let meta_data = json!({"instance-id": name, "local-hostname": name});
        Self::default().with("user-data", user_data).with("meta-data", meta_data.to_string())
    }

    pub fn with(mut self, file: &'static str, contents: impl AsRef<[u8]>) -> Self {
        self.0.insert(file, contents.as_ref().into());
        self
    }

    /// `None` unless cloud-init would take the image: labelled `cidata`, with user and meta data.
    pub async fn from_iso(tools: &Path, iso: &Path) -> Result<Option<Self>> {
        let mut label = [0; LABEL.end - LABEL.start];
        let file = fs::File::open(iso).with_context(|| format!("cannot open {}", iso.display()))?;
        let read = std::os::unix::fs::FileExt::read_exact_at(&file, &mut label, LABEL.start as u64);
        if read.is_err() || !matches!(label.trim_ascii_end(), b"cidata" | b"CIDATA") {
            return Ok(None);
        }
        let mut seed = Self::default();
        for name in FILES {
            let mut bsdtar = Command::new(tools.join("judges/bin/bsdtar"));
            let output = bsdtar.arg("-xOf").arg(iso).arg(name).output().await;
            let output = output.context("cannot run bsdtar: run scripts/setup")?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            if !complaint.contains("Not found in archive") {
                ensure!(output.status.success(), "cannot read the cidata image: {complaint}");
                seed.0.insert(name, output.stdout);
            }
        }
        Ok(FILES[..2].iter().all(|name| seed.0.contains_key(name)).then_some(seed))
    }

    pub fn text(&self, file: &str) -> Option<Cow<'_, str>> {
        self.0.get(file).map(|bytes| String::from_utf8_lossy(bytes))
    }

    /// The text under a top-level key of a YAML file.
    pub fn value(&self, file: &str, key: &str) -> Option<String> {
        let document: Value = serde_saphyr::from_str(&self.text(file)?).ok()?;
        document[key].as_str().map(str::to_owned)
    }

    /// What the network data says of a card, if anything.
    pub fn card(&self, index: usize, mac: &str) -> Option<CardSettings> {
        cloud_init_network::card(&self.text("network-config")?, index, mac)
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
        Ok(self.0.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?)
    }
}
