//! The real programs that the nodes run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::release::image_tag;

pub(crate) struct Tools {
    pub talosctl: PathBuf,
    pub etcd: PathBuf,
    pub etcdctl: PathBuf,
    /// By tag, such as `v1.33.4`.
    api_servers: BTreeMap<String, PathBuf>,
}

impl Tools {
    pub fn find(folder: &Path) -> Result<Self> {
        let program = |name: &str| {
            let path = folder.join("main/bin").join(name);
            ensure!(path.is_file(), "{} is missing: run scripts/setup", path.display());
            Ok(path)
        };
        let (talosctl, etcd) = (program("talosctl")?, program("etcd")?);
        let mut api_servers = BTreeMap::new();
        for entry in folder.read_dir()? {
            let entry = entry?;
            let program = entry.path().join("bin/kube-apiserver");
            if let Some(version) = entry.file_name().to_string_lossy().strip_prefix("kubernetes-")
                && program.is_file()
            {
                api_servers.insert(format!("v{version}"), program);
            }
        }
        Ok(Self { talosctl, etcd, etcdctl: program("etcdctl")?, api_servers })
    }

    /// Stands in for pulling a Kubernetes image: finds the kube-apiserver of the same version.
    pub fn pull(&self, image: &str) -> Result<&Path> {
        let program = image_tag(image).and_then(|tag| self.api_servers.get(tag));
        program.map(PathBuf::as_path).with_context(|| {
            let tags: Vec<&str> = self.api_servers.keys().map(String::as_str).collect();
            format!("failed to pull image {image:?}: the lab has Kubernetes {}", tags.join(" and "))
        })
    }
}
