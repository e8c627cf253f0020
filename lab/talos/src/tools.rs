//! The real programs that the nodes run.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::kubernetes_release::KubernetesRelease;

pub(crate) struct Tools {
    pub talosctl: PathBuf,
    pub etcd: PathBuf,
    pub etcdctl: PathBuf,
    /// The folders of Kubernetes's programs.
    kubernetes: BTreeMap<KubernetesRelease, PathBuf>,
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
                && let Some(release) = KubernetesRelease::parse(version)
                && programs.join("kube-apiserver").is_file()
            {
                kubernetes.insert(release, programs);
            }
        }
        Ok(Self { talosctl, etcd, etcdctl: program("etcdctl")?, kubernetes })
    }

    /// The release nearest to that of a Kubernetes image, and the folder of its programs.
    pub fn kubernetes(&self, image: &str) -> Result<(KubernetesRelease, &Path)> {
        let wanted = KubernetesRelease::of_image(image)
            .with_context(|| format!("failed to pull image {image:?}: there is no such release"))?;
        let nearest = self.kubernetes.iter().min_by_key(|(own, _)| {
            (own.minor.abs_diff(wanted.minor), own.patch.abs_diff(wanted.patch), Reverse(**own))
        });
        let (release, programs) = nearest.context("Kubernetes is missing: run scripts/setup")?;
        Ok((*release, programs))
    }

    /// The release that runs in place of an image's own, if the lab lacks that.
    pub fn substitute(&self, image: &str) -> Option<KubernetesRelease> {
        let (release, _) = self.kubernetes(image).ok()?;
        (KubernetesRelease::of_image(image) != Some(release)).then_some(release)
    }
}
