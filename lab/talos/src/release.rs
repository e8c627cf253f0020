//! Releases of Talos, and the Kubernetes versions that each one accepts.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

const MINORS: RangeInclusive<u32> = 6..=14;

/// A release of Talos that the lab can play. Parsed from a tag, such as `v1.12.6`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    minor: u32,
    patch: u32,
    /// The number after `-rc.`.
    candidate: Option<u32>,
}

impl Default for Release {
    fn default() -> Self {
        Self { minor: 12, patch: 6, candidate: None }
    }
}

impl Release {
    /// Whether this is Talos 1.`minor` or later.
    pub(crate) fn is_from(self, minor: u32) -> bool {
        self.minor >= minor
    }

    /// From 1.13 on, one server answers in maintenance mode and after it, and has the image and
    /// lifecycle services.
    pub(crate) fn has_unified_api(self) -> bool {
        self.minor >= 13
    }

    /// What an installer image installs, or `None` when its tag is not a version.
    pub(crate) fn of_installer(image: &str) -> Result<Option<Self>> {
        let tag = image_tag(image).filter(|tag| numbers(tag).is_some());
        tag.map(str::parse).transpose().with_context(|| format!("failed to pull image {image:?}"))
    }

    pub(crate) fn check_upgrade_from(self, host: Self) -> Result<()> {
        let (from, to) = (host.number(), self.number());
        let oldest = match self.minor {
            ..=8 => self.minor - 3,
            9 => 8,
            minor => minor - 2,
        };
        ensure!(host.is_from(oldest), "host version {from} is too old to upgrade to Talos {to}");
        ensure!(
            !host.is_from(self.minor + 2),
            "host version {from} is too new to downgrade to Talos {to}"
        );
        Ok(())
    }

    pub(crate) fn check_kubernetes(self, image: &str) -> Result<()> {
        let Some([major, minor, patch]) = image_tag(image).and_then(numbers) else {
            bail!(
                "failed to parse Kubernetes version from image reference {image:?}: \
                 invalid image reference: {image:?}"
            );
        };
        let age = match (major, minor) {
            version if version < (1, self.minor + 18) => "old",
            version if version > (1, self.minor + 23) => "new",
            _ => return Ok(()),
        };
        bail!(
            "version of Kubernetes {major}.{minor}.{patch} is too {age} to be used with Talos {}",
            self.number()
        )
    }

    fn number(self) -> String {
        let suffix = self.candidate.map(|number| format!("-rc.{number}")).unwrap_or_default();
        format!("1.{}.{}{suffix}", self.minor, self.patch)
    }
}

impl FromStr for Release {
    type Err = anyhow::Error;

    fn from_str(tag: &str) -> Result<Self> {
        let candidate = tag.split_once("-rc.").and_then(|(_, number)| number.parse().ok());
        match numbers(tag) {
            Some([1, minor, patch]) if MINORS.contains(&minor) => {
                Ok(Self { minor, patch, candidate })
            }
            _ => {
                bail!("the lab plays Talos v1.{} to v1.{}, not {tag}", MINORS.start(), MINORS.end())
            }
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.number())
    }
}

pub(crate) fn image_tag(image: &str) -> Option<&str> {
    let name = image.split('@').next()?;
    name.rsplit('/').next()?.split_once(':').map(|(_, tag)| tag)
}

/// The major and minor version in an image's tag.
pub(crate) fn image_minor(image: &str) -> Option<(u32, u32)> {
    image_tag(image).and_then(numbers).map(|[major, minor, _]| (major, minor))
}

fn numbers(tag: &str) -> Option<[u32; 3]> {
    let version = tag.strip_prefix('v')?.split('-').next()?;
    let parts: Option<Vec<u32>> = version.split('.').map(|part| part.parse().ok()).collect();
    parts?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installer_is_known_by_its_tag() {
        let release = |image| Release::of_installer(image).map(|r| r.map(|r| r.to_string()));
        assert_eq!(
            release("registry:5000/installer:v1.13.2@sha256:00").unwrap().unwrap(),
            "v1.13.2"
        );
        assert_eq!(release("registry:5000/installer").unwrap(), None);
        assert_eq!(release("installer:latest").unwrap(), None);
        assert_eq!(release("installer:v1.14.0-rc.1").unwrap().unwrap(), "v1.14.0-rc.1");
        assert!(release("installer:v1.15.0").is_err());
    }

    #[test]
    fn an_installer_takes_only_the_hosts_that_its_release_names() {
        let release = |minor: u32| format!("v1.{minor}.0").parse::<Release>().unwrap();
        let hosts =
            |to| MINORS.filter(move |it| release(to).check_upgrade_from(release(*it)).is_ok());
        assert!(hosts(9).eq(8..=10) && hosts(12).eq(10..=13));
    }

    #[test]
    fn talos_1_12_takes_kubernetes_1_30_to_1_35() {
        let takes = |tag| Release::default().check_kubernetes(&format!("kubelet:{tag}")).is_ok();
        let tags = ["v1.29.9", "v1.30.0", "v1.35.9", "v1.36.0", "latest"];
        assert_eq!(tags.map(takes), [false, true, true, false, false]);
    }
}
