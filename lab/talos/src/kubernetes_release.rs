//! Which releases of Kubernetes have images.

use std::fmt;

use crate::release::image_tag;

/// The last patch of each minor from 1.24 on that has had its last, by the tags of
/// siderolabs/kubelet.
const LAST_PATCHES: [u32; 10] = [17, 16, 15, 16, 15, 15, 14, 14, 13, 13];
const OLDEST_MINOR: u32 = 24;
/// The default of Talos 1.14.
const NEWEST_MINOR: u32 = 37;
/// For a minor that still gets patches: no other has had more.
const MOST_PATCHES: u32 = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KubernetesRelease {
    pub minor: u32,
    pub patch: u32,
}

impl KubernetesRelease {
    /// `None` if no registry has such a tag.
    pub fn of_image(image: &str) -> Option<Self> {
        let version = program_version(image)?;
        let (numbers, stage) = version.split_once('-').unwrap_or((version, ""));
        let release = Self::parse(numbers.strip_prefix('v')?)?;
        let is_preview = stage.split_once('.').is_some_and(|(name, number)| {
            ["alpha", "beta", "rc"].contains(&name) && matches!(number, "0" | "1" | "2" | "3")
        });
        let age = release.minor.checked_sub(OLDEST_MINOR)?;
        let last = LAST_PATCHES.get(age as usize).copied().unwrap_or(MOST_PATCHES);
        let exists = release.minor <= NEWEST_MINOR
            && release.patch <= last
            && (stage.is_empty() || (is_preview && release.patch == 0));
        exists.then_some(release)
    }

    /// Such as `1.34.3`.
    pub fn parse(numbers: &str) -> Option<Self> {
        let (minor, patch) = numbers.strip_prefix("1.")?.split_once('.')?;
        Some(Self { minor: minor.parse().ok()?, patch: patch.parse().ok()? })
    }
}

impl fmt::Display for KubernetesRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}", self.minor, self.patch)
    }
}

/// What the program in an image calls itself. The kubelet's flavours differ only in other tools.
pub(crate) fn program_version(image: &str) -> Option<&str> {
    let tag = image_tag(image)?;
    let plain = tag.strip_suffix("-fat").or(tag.strip_suffix("-slim"));
    Some(plain.filter(|_| image.contains("kubelet")).unwrap_or(tag))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_releases_have_images_and_only_the_kubelet_has_flavours() {
        let exists = |image: &&str| KubernetesRelease::of_image(image).is_some();
        let real = [
            "kube-proxy:v1.36.0",
            "kube-proxy:v1.24.17",
            "kube-proxy:v1.37.0-rc.1",
            "kubelet:v1.34.3-fat",
            "kubelet:v1.31.0-slim@sha256:00",
        ];
        assert!(real.iter().all(exists));
        let made_up = [
            "kubelet:v1.34.99",
            "kubelet:v1.30.15",
            "kubelet:v1.50.0",
            "kubelet:1.34.3",
            "kubelet:v1.34.3-thin",
            "kube-apiserver:v1.34.3-fat",
        ];
        assert_eq!(made_up.into_iter().find(exists), None);
    }
}
