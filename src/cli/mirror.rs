//! `slipway mirror`: the index files of the provider network mirror protocol.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Map, Value, json};

use crate::providers::{self, BINARY_PREFIX, NAMESPACE};

/// Each platform's entry in `VERSION.json`, by version.
type Releases = BTreeMap<String, Map<String, Value>>;

pub fn write_index(dir: &Path) -> Result<()> {
    let files = file_names(dir).with_context(|| format!("cannot list {}", dir.display()))?;
    // All is verified first, so that a damaged download leaves the mirror as it was.
    let found = providers::ALL.iter().map(|it| Ok((it, releases(dir, &files, it.name)?)));
    let found = found.collect::<Result<Vec<_>>>()?;
    ensure!(
        found.iter().any(|(_, releases)| !releases.is_empty()),
        "{} holds no file named {BINARY_PREFIX}NAME_VERSION_PLATFORM.zip; copy a release's files there",
        dir.display()
    );
    for (provider, releases) in found {
        let versions = Map::from_iter(releases.keys().map(|it| (it.clone(), json!({}))));
        for folder in provider.sources().iter().map(|source| dir.join(source)) {
            for (version, archives) in &releases {
                write(&folder, &format!("{version}.json"), &json!({ "archives": archives }))?;
            }
            write(&folder, "index.json", &json!({ "versions": versions }))?;
        }
        for (version, archives) in &releases {
            let platforms = Vec::from_iter(archives.keys().map(String::as_str)).join(", ");
            println!("Indexed {NAMESPACE}/{} {version} for {platforms}", provider.name);
        }
    }
    Ok(())
}

fn file_names(dir: &Path) -> std::io::Result<Vec<String>> {
    fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

fn releases(dir: &Path, files: &[String], provider: &str) -> Result<Releases> {
    let prefix = format!("{BINARY_PREFIX}{provider}_");
    let mut releases = Releases::new();
    for file in files {
        let name = file.strip_prefix(&prefix).and_then(|it| it.strip_suffix(".zip"));
        let Some((version, platform)) = name.and_then(|it| it.split_once('_')) else { continue };
        let sha256 = verify(dir, file, &format!("{prefix}{version}_SHA256SUMS"))?;
        // From HOST/NAMESPACE/NAME/VERSION.json, so the mirror works under any URL.
        let archive =
            json!({ "url": format!("../../../{file}"), "hashes": [format!("zh:{sha256}")] });
        releases.entry(version.into()).or_default().insert(platform.into(), archive);
    }
    Ok(releases)
}

fn verify(dir: &Path, file: &str, checksums: &str) -> Result<String> {
    let listed = fs::read_to_string(dir.join(checksums)).with_context(|| {
        format!("cannot verify {file}; copy the release's {checksums} beside it")
    })?;
    let bytes = fs::read(dir.join(file)).with_context(|| format!("cannot read {file}"))?;
    let sha256 = hex::encode(digest(&SHA256, &bytes));
    ensure!(
        listed.lines().any(|line| line.split_whitespace().eq([sha256.as_str(), file])),
        "{file} has the SHA-256 {sha256}, which {checksums} does not list for it; \
         download it again, or delete it if it is a stray copy"
    );
    Ok(sha256)
}

/// By a rename, since a web server may be serving the old file.
fn write(folder: &Path, name: &str, document: &Value) -> Result<()> {
    let (target, staged) = (folder.join(name), folder.join(format!(".{name}.new")));
    fs::create_dir_all(folder)
        .and_then(|()| writeln!(fs::File::create(&staged)?, "{document:#}"))
        .and_then(|()| fs::rename(&staged, &target))
        .with_context(|| format!("cannot write {}", target.display()))
}
