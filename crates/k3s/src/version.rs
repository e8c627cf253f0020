use std::fmt;
use std::str::FromStr;

use slipway_api::{Error, Result};

/// A version that names a release of k3s, such as `v1.34.3+k3s1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct K3sVersion(slipway_version::Version);

impl K3sVersion {
    /// The version of Kubernetes in it.
    pub fn kubernetes(self) -> slipway_version::Version {
        self.0.without_suffix()
    }

    /// Refuses a downgrade and a skipped minor release.
    pub fn check_upgrade_to(self, next: Self) -> Result<(), String> {
        self.0.check_upgrade_to(next.0)
    }
}

impl FromStr for K3sVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        slipway_version::Version::parse_k3s(text).map(Self).ok_or_else(|| {
            Error::invalid(format!("{text:?} is not a k3s version like \"v1.34.3+k3s1\""))
        })
    }
}

impl fmt::Display for K3sVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
