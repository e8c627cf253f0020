//! Lays this binary out as a filesystem mirror, under each provider's name.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};

use crate::providers::{self, BINARY_PREFIX, NAMESPACE};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn install(dir: Option<PathBuf>) -> Result<()> {
    let is_own_mirror = dir.is_some();
    let mirror = dir
        .or_else(shared_plugin_folder)
        .context("cannot find your home directory; set HOME, or pass --dir")?;
    let mirror =
        std::path::absolute(&mirror).context("--dir is empty; give it the path of a directory")?;
    let binary = env::current_exe().context("cannot find this program's own file")?;

    let mut first_copy: Option<PathBuf> = None;
    for provider in providers::ALL {
        for source in provider.sources() {
            let folder = mirror.join(source).join(VERSION).join(platform());
            let target =
                folder.join(format!("{BINARY_PREFIX}{}_v{VERSION}{EXE_SUFFIX}", provider.name));
            place(&binary, first_copy.as_deref(), &folder, &target)
                .with_context(|| format!("cannot write {}", target.display()))?;
            first_copy.get_or_insert(target);
        }
    }
    for provider in providers::ALL {
        println!("Installed {NAMESPACE}/{} {VERSION}", provider.name);
    }

    let quoted = serde_json::to_string(&mirror)?;
    if is_own_mirror {
        // Without a host, a pattern is for the registry of whichever CLI reads it.
        println!(
            "\nTo use them, add this to ~/.terraformrc or ~/.tofurc:\n\n\
             provider_installation {{\n  filesystem_mirror {{\n    path    = {quoted}\n    include = [\"{NAMESPACE}/*\"]\n  }}\n  \
             direct {{\n    exclude = [\"{NAMESPACE}/*\"]\n  }}\n}}"
        );
    } else {
        println!(
            "\nThey are in {quoted}, where `terraform init` and `tofu init` find them,\nunless ~/.terraformrc or ~/.tofurc has a `provider_installation` block."
        );
    }
    Ok(())
}

/// A link to the first copy costs no space. The rename leaves a running provider untouched.
fn place(binary: &Path, first_copy: Option<&Path>, folder: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let staging = tempfile::tempdir_in(folder)?;
    let staged = staging.path().join("provider");
    if first_copy.is_none_or(|copy| fs::hard_link(copy, &staged).is_err()) {
        fs::copy(binary, &staged)?;
    }
    fs::rename(staged, target)
}

/// A folder that both CLIs search when they have no `provider_installation` block.
fn shared_plugin_folder() -> Option<PathBuf> {
    let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = env::home_dir()?;
    let usual = home.join(".terraform.d");
    let base = match OS {
        "windows" => folder("APPDATA")?.join("terraform.d"),
        _ if usual.exists() || folder("XDG_CONFIG_HOME").is_none() => usual,
        // Making the usual one would stop OpenTofu from reading its credentials in XDG_CONFIG_HOME.
        "macos" => home.join("Library/Application Support/io.terraform"),
        _ => folder("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share")).join("terraform"),
    };
    Some(base.join("plugins"))
}

/// This platform, as Go names it.
fn platform() -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{os}_{arch}")
}
