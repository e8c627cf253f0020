//! A provider mirror from which Terraform and OpenTofu initialise with no network.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

const REGISTRIES: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];
const NAMESPACE: &str = include_str!("../../../NAMESPACE").trim_ascii();
/// From the build script, apart by spaces.
const PROVIDERS: &str = env!("PROVIDERS");
/// Namespace, type, version and platform. The CLIs follow a link only at the last of these.
const PACKAGE_DEPTH: usize = 4;

/// Builds the mirror in `dir`, and returns the CLI config file that allows no other source.
pub(crate) fn build(dir: &Path, slipway: &Path, tools: &Path) -> Result<PathBuf> {
    let mirror = dir.join("mirror");
    add_launchers(&mirror, slipway)?;
    let plugins = tools.join("main/plugins").join(REGISTRIES[0]);
    ensure!(plugins.is_dir(), "{} is missing: run scripts/setup", plugins.display());
    link_packages(&mirror, &plugins).context("cannot add HashiCorp's providers to the mirror")?;

    let path = serde_json::to_string(&mirror)?;
    let config = dir.join("cli.tfrc");
    fs::write(
        &config,
        format!("provider_installation {{\n  filesystem_mirror {{\n    path = {path}\n  }}\n}}\n"),
    )?;
    Ok(config)
}

/// The CLIs hash a provider's package at every command, which for a debug build takes longer than
/// most plans. So each package holds only a script that starts the binary under the script's name.
fn add_launchers(mirror: &Path, slipway: &Path) -> Result<()> {
    let binary = fs::canonicalize(slipway);
    let binary = binary
        .with_context(|| format!("cannot find {} (`cargo build` makes it)", slipway.display()))?;
    let quoted = binary.to_str().context("the binary's path is not UTF-8")?.replace('\'', r"'\''");
    let version = env!("CARGO_PKG_VERSION");
    let platform = if cfg!(target_arch = "aarch64") { "linux_arm64" } else { "linux_amd64" };
    for registry in REGISTRIES {
        for name in PROVIDERS.split(' ') {
            let package = mirror.join([registry, NAMESPACE, name, version, platform].join("/"));
            fs::create_dir_all(&package)?;
            let launcher = package.join(format!("terraform-provider-{name}_v{version}"));
            fs::write(
                &launcher,
                format!("#!/usr/bin/env bash\nexec -a \"$0\" '{quoted}' \"$@\"\n"),
            )?;
            fs::set_permissions(&launcher, Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

fn link_packages(mirror: &Path, plugins: &Path) -> Result<()> {
    for package in WalkDir::new(plugins).min_depth(PACKAGE_DEPTH).max_depth(PACKAGE_DEPTH) {
        let package = package?.into_path();
        for registry in REGISTRIES {
            let link = mirror.join(registry).join(package.strip_prefix(plugins)?);
            link.parent().map(fs::create_dir_all).transpose()?;
            symlink(&package, link)?;
        }
    }
    Ok(())
}
