//! The real programs that the nodes run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::release::image_tag;

pub(crate) struct Tools {
    pub talosctl: PathBuf,
    pub etcd: PathBuf,
    pub etcdctl: PathBuf,
    /// The folders of Kubernetes's programs, by tag, such as `v1.33.4`.
    kubernetes: BTreeMap<String, PathBuf>,
}

impl Tools {
    pub fn find(folder: &Path) -> Result<Self> {
        let program = |name: &str| {
            let path = folder.join("main/bin").join(name);
            ensure!(path.is_file(), "{} is missing: run scripts/setup", path.display());
            Ok(path)
        };
        let (talosctl, etcd) = (program("talosctl")?, program("etcd")?);
        let mut kubernetes = BTreeMap::new();
        for entry in folder.read_dir()? {
            let entry = entry?;
            let programs = entry.path().join("bin");
            if let Some(version) = entry.file_name().to_string_lossy().strip_prefix("kubernetes-")
                && programs.join("kube-apiserver").is_file()
            {
                kubernetes.insert(format!("v{version}"), programs);
            }
        }
        Ok(Self { talosctl, etcd, etcdctl: program("etcdctl")?, kubernetes })
    }

    /// The folder whose programs stand in for a Kubernetes image.
    pub fn kubernetes(&self, image: &str) -> Result<&Path> {
        let programs = image_tag(image).and_then(|tag| self.kubernetes.get(tag));
        programs.map(PathBuf::as_path).with_context(|| {
            let tags: Vec<&str> = self.kubernetes.keys().map(String::as_str).collect();
            format!("failed to pull image {image:?}: the lab has Kubernetes {}", tags.join(" and "))
        })
    }
}
