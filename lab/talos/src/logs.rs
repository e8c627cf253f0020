//! The log files of services and containers.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

/// Those of Talos's own logs in which the lab writes. Each boot starts them afresh.
pub(crate) const SERVICES: [&str; 4] = ["controller-runtime", "etcd", "kubelet", "machined"];

#[derive(Clone)]
pub(crate) struct Log {
    pub path: PathBuf,
    /// The container runtime puts a time and a stream before each line.
    is_cri: bool,
}

impl Log {
    pub fn of_service(path: PathBuf) -> Self {
        Self { path, is_cri: false }
    }

    pub fn of_container(path: PathBuf) -> Self {
        Self { path, is_cri: true }
    }

    pub fn open(&self) -> io::Result<File> {
        self.path.parent().map(fs::create_dir_all).transpose()?;
        File::options().create(true).append(true).open(&self.path)
    }

    pub fn entry(&self, line: &str) -> String {
        match self.is_cri {
            true => {
                format!(
                    "{} stderr F {line}\n",
                    humantime::format_rfc3339_nanos(slipway_lab_clock::now())
                )
            }
            false => format!("{line}\n"),
        }
    }

    pub fn append(&self, text: &str) {
        let entries: String = text.lines().map(|line| self.entry(line)).collect();
        if let Err(error) = self.open().and_then(|mut file| file.write_all(entries.as_bytes())) {
            tracing::debug!("cannot write {}: {error}", self.path.display());
        }
    }
}
