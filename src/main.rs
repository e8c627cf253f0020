//! One binary: the name that it is started under picks a provider, or the command line.

mod cli;
mod providers;

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let started_as = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&started_as).file_name().unwrap_or_default().to_string_lossy();
    let outcome = match name.strip_prefix(providers::BINARY_PREFIX) {
        // `terraform-provider-talos_v0.1.0`, and on Windows `.exe`.
        Some(rest) => cli::run_provider(rest.split(['_', '.']).next().unwrap_or_default()),
        None => cli::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
