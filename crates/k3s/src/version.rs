use std::fmt;
use std::str::FromStr;

use crate::error::invalid;
use crate::{Error, Result};

/// A release, such as `v1.34.3+k3s1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: u32,
    pub patch: u32,
    stage: Stage,
    build: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Candidate(u32),
    Final,
}

impl Version {
    /// Refuses a downgrade and a skipped minor release.
    pub fn check_upgrade_to(self, to: Self) -> Result<(), String> {
        slipway_version::Version::from(self).check_upgrade_to(to.into())?;
        if to < self { Err(format!("Going from {self} to {to} is a downgrade.")) } else { Ok(()) }
    }
}

impl From<Version> for slipway_version::Version {
    fn from(version: Version) -> Self {
        Self::new(version.minor, version.patch)
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let text = text.trim();
            let (numbers, build) = text.strip_prefix('v').unwrap_or(text).split_once("+k3s")?;
            let (numbers, stage) = match numbers.split_once("-rc") {
                Some((numbers, candidate)) => (numbers, Stage::Candidate(candidate.parse().ok()?)),
                None => (numbers, Stage::Final),
            };
            let (minor, patch) = numbers.strip_prefix("1.")?.split_once('.')?;
            let (minor, patch) = (minor.parse().ok()?, patch.parse().ok()?);
            Some(Self { minor, patch, stage, build: build.parse().ok()? })
        };
        match parse() {
            Some(version) => Ok(version),
            None => invalid(format!("{text:?} is not a k3s version like \"v1.34.3+k3s1\"")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}", self.minor, self.patch)?;
        if let Stage::Candidate(number) = self.stage {
            write!(f, "-rc{number}")?;
        }
        write!(f, "+k3s{}", self.build)
    }
}
