//! The command line.

mod docs;
mod doctor;
mod install;
mod mirror;
mod status;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use slipway_plugin::Mode;

use crate::providers;

/// Terraform and OpenTofu providers that build Kubernetes clusters and keep them alive.
#[derive(Parser)]
#[command(name = "slipway", version)]
enum Command {
    /// Installs the providers where Terraform and OpenTofu find them.
    Install {
        /// Lay them out as a filesystem mirror in this directory instead.
        #[arg(long, value_name = "DIR")]
        dir: Option<PathBuf>,
    },
    /// Turns a directory of release files into a network mirror, for any static web server.
    ///
    /// It verifies each provider's zip against the release's checksums, and writes the index files
    /// that Terraform and OpenTofu ask for. Run it again after you add or remove a release.
    Mirror {
        /// The directory that holds the files of one or more releases.
        dir: PathBuf,
    },
    /// Checks the servers that the providers' environment variables name, and changes nothing.
    ///
    /// Each problem comes with its fix. The exit status is 1 if there is one.
    Doctor,
    /// Shows each node of a cluster: its versions, its health, and what an apply is doing to it.
    Status(status::Options),
    /// Writes each provider's reference pages.
    Docs {
        /// The directory that gets a subdirectory for each provider.
        #[arg(long, value_name = "DIR")]
        dir: PathBuf,
    },
}

/// A Slipway provider, for Terraform or OpenTofu to start.
#[derive(Parser)]
#[command(version)]
struct Plugin {
    /// Keep running, and print the TF_REATTACH_PROVIDERS that points a CLI at this process.
    #[arg(long)]
    debug: bool,
}

pub fn run() -> Result<()> {
    match Command::parse() {
        Command::Install { dir } => install::install(dir),
        Command::Mirror { dir } => mirror::write_index(&dir),
        Command::Doctor => doctor::run(),
        Command::Status(options) => status::run(&options),
        Command::Docs { dir } => docs::write(&dir),
    }
}

pub fn run_provider(name: &str) -> Result<()> {
    let provider =
        providers::ALL.iter().find(|provider| provider.name == name).with_context(|| {
            let names: Vec<_> = providers::ALL.iter().map(|provider| provider.name).collect();
            format!(
                "started as the provider `{name}`, which is not {}",
                slipway_plugin::describe(&names)
            )
        })?;
    let mode = if Plugin::parse().debug {
        Mode::Debug { sources: provider.sources() }
    } else {
        Mode::Plugin
    };
    Ok((provider.serve)(mode)?)
}
