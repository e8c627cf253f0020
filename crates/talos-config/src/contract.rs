use std::{fmt, ops::RangeInclusive, str::FromStr};

use slipway_version::{Version, parse_minor};

use crate::{ConfigError, Result};

/// A Talos minor release. As a contract it picks the shape of a generated config, not the OS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Contract(u8);

impl Contract {
    pub const V1_0: Self = Self(0);
    pub const V1_1: Self = Self(1);
    pub const V1_2: Self = Self(2);
    pub const V1_3: Self = Self(3);
    pub const V1_5: Self = Self(5);
    pub const V1_6: Self = Self(6);
    pub const V1_7: Self = Self(7);
    pub const V1_8: Self = Self(8);
    pub const V1_9: Self = Self(9);
    pub const V1_10: Self = Self(10);
    pub const V1_11: Self = Self(11);
    pub const V1_12: Self = Self(12);
    pub const V1_13: Self = Self(13);
    pub const V1_14: Self = Self(14);

    /// Every known contract, oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (Self::V1_0.0..=Self::V1_14.0).map(Self)
    }

    /// The minor versions of Kubernetes 1 that this release of Talos runs.
    pub fn kubernetes_minors(self) -> RangeInclusive<u32> {
        let oldest = u32::from(self.0) + 18;
        oldest..=oldest + 5
    }
}

impl FromStr for Contract {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self> {
        let minor = parse_minor(text);
        Self::all().find(|contract| Some(u32::from(contract.0)) == minor).ok_or_else(|| {
            let (oldest, newest) = (Self::V1_0, Self::V1_14);
            ConfigError::new(format!(
                "unknown Talos config version {text:?}; the supported versions are {oldest} to \
                 {newest}"
            ))
        })
    }
}

impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}", self.0)
    }
}

/// A full Kubernetes version, read with or without its `v` and shown with it. A digest may follow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubernetesVersion {
    pub minor: u32,
    pub patch: u32,
    tag: String,
}

impl FromStr for KubernetesVersion {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self> {
        match Version::parse_image_tag(text.split_once("@sha256:").map_or(text, |(tag, _)| tag)) {
            Some(Version { minor, patch, .. }) => {
                Ok(Self { minor, patch, tag: format!("v{}", text.trim_start_matches('v')) })
            }
            None => Err(ConfigError::new(format!(
                "{text:?} is not a full Kubernetes version, such as v1.34.3"
            ))),
        }
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tag)
    }
}
