use std::fmt;

/// The numbers of a 1.x release, of Kubernetes or of an operating system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    /// Reads a tag such as `v1.34.3`, `1.34.3+k3s1` or `v1.13.0-rc.1`.
    pub fn of(tag: &str) -> Option<Self> {
        let numbers = tag.trim_start_matches('v').split(['-', '+']).next()?;
        let (minor, patch) = numbers.strip_prefix("1.")?.split_once('.')?;
        Some(Self { minor: minor.parse().ok()?, patch: patch.parse().ok()? })
    }

    /// Refuses a downgrade and a skipped minor release.
    pub fn check_upgrade_to(self, next: Self) -> Result<(), String> {
        if next < self {
            Err(format!("Going from {self} to {next} is a downgrade."))
        } else if next.minor > self.minor + 1 {
            let between = self.minor + 1;
            Err(format!(
                "Going from {self} to {next} skips a minor release: apply v1.{between} first."
            ))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}", self.minor, self.patch)
    }
}
