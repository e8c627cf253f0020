//! Versions of Kubernetes, Talos and k3s.
//!
//! Their tags are close to SemVer, but SemVer's rules would refuse `v1.12` and an image tag with
//! an underscore, and would put `+k3s10` before `+k3s9`.

use std::fmt;

/// A 1.x release, such as `v1.34.3` or `v1.34.3+k3s1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub minor: u32,
    pub patch: u32,
    k3s: Option<K3sSuffix>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct K3sSuffix {
    stage: Stage,
    build: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Stage {
    Candidate(u32),
    Final,
}

impl Version {
    pub const fn new(minor: u32, patch: u32) -> Self {
        Self { minor, patch, k3s: None }
    }

    /// The numbers of a tag that a server or an image reports, such as `v1.34.3`, `1.34.3+k3s1` or
    /// `v1.13.0-rc.1`. Whatever follows them is dropped.
    pub fn of(tag: &str) -> Option<Self> {
        Self::from_numbers(tag.trim_start_matches('v').split(['-', '+']).next()?)
    }

    /// The numbers of a version that is to become an image's tag, so it may have no `+`.
    pub fn parse_image_tag(text: &str) -> Option<Self> {
        match image_tag_numbers(text)?[..] {
            [1, minor, patch] => Some(Self::new(minor, patch)),
            _ => None,
        }
    }

    /// A release of k3s, such as `v1.34.3+k3s1` or `v1.34.3-rc2+k3s1`. The suffix is kept, and
    /// counts in comparisons.
    pub fn parse_k3s(text: &str) -> Option<Self> {
        let text = text.trim();
        let (numbers, build) = text.strip_prefix('v').unwrap_or(text).split_once("+k3s")?;
        let (numbers, stage) = match numbers.split_once("-rc") {
            Some((numbers, candidate)) => (numbers, Stage::Candidate(candidate.parse().ok()?)),
            None => (numbers, Stage::Final),
        };
        let k3s = Some(K3sSuffix { stage, build: build.parse().ok()? });
        Some(Self { k3s, ..Self::from_numbers(numbers)? })
    }

    fn from_numbers(numbers: &str) -> Option<Self> {
        let (minor, patch) = numbers.strip_prefix("1.")?.split_once('.')?;
        Some(Self::new(minor.parse().ok()?, patch.parse().ok()?))
    }

    /// The version of Kubernetes in a release of k3s.
    pub fn without_suffix(self) -> Self {
        Self::new(self.minor, self.patch)
    }

    /// Refuses a downgrade and a skipped minor release.
    pub fn check_upgrade_to(self, next: Self) -> Result<(), String> {
        let (from, to) = (self.without_suffix(), next.without_suffix());
        if to < from {
            Err(format!("Going from {from} to {to} is a downgrade."))
        } else if next < self {
            Err(format!("Going from {self} to {next} is a downgrade."))
        } else if to.minor - from.minor > 1 {
            let between = from.minor + 1;
            Err(format!(
                "Going from {from} to {to} skips a minor release: apply v1.{between} first."
            ))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}", self.minor, self.patch)?;
        let Some(K3sSuffix { stage, build }) = self.k3s else { return Ok(()) };
        if let Stage::Candidate(number) = stage {
            write!(f, "-rc{number}")?;
        }
        write!(f, "+k3s{build}")
    }
}

/// The minor release of `v1.12`, or of whatever [`Version::parse_image_tag`] reads.
pub fn parse_minor(text: &str) -> Option<u32> {
    match image_tag_numbers(text)?[..] {
        [1, minor] | [1, minor, _] => Some(minor),
        _ => None,
    }
}

/// Whether the text is strict SemVer of any major release, with or without a `v`.
pub fn is_semver(text: &str) -> bool {
    semver::Version::parse(text.strip_prefix('v').unwrap_or(text)).is_ok()
}

fn image_tag_numbers(tag: &str) -> Option<Vec<u32>> {
    if !tag.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)) {
        return None;
    }
    let release = tag.strip_prefix('v').unwrap_or(tag).split('-').next()?;
    release.split('.').map(|number| number.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn k3s(text: &str) -> Version {
        Version::parse_k3s(text).unwrap()
    }

    #[test]
    fn a_reported_tag_gives_its_numbers() {
        for tag in ["v1.34.3", "1.34.3+k3s1", "v1.34.3-rc.1", "v1.34.3-my_build"] {
            assert_eq!(Version::of(tag).unwrap().to_string(), "v1.34.3");
        }
        for tag in ["", "latest", "v1.34", "v2.0.0", "v1.34.3.1", " v1.34.3"] {
            assert_eq!(Version::of(tag), None, "{tag}");
        }
    }

    #[test]
    fn an_image_tag_has_no_plus_and_only_a_minor_release_may_lack_its_patch() {
        for (text, full, minor) in [
            ("v1.12.6", Some(Version::new(12, 6)), Some(12)),
            ("1.14.0-rc.1_a", Some(Version::new(14, 0)), Some(14)),
            ("v1.12", None, Some(12)),
            ("v1.12.6+k3s1", None, None),
            ("v1", None, None),
            ("v2.1.0", None, None),
            ("v1.12.6.1", None, None),
        ] {
            assert_eq!(
                (Version::parse_image_tag(text), parse_minor(text)),
                (full, minor),
                "{text}"
            );
        }
    }

    #[test]
    fn releases_of_k3s_print_as_read_and_order_by_number() {
        let rising = [
            "v1.9.9+k3s1",
            "v1.34.3-rc9+k3s2",
            "v1.34.3-rc10+k3s1",
            "v1.34.3+k3s9",
            "v1.34.3+k3s10",
            "v1.34.4+k3s1",
        ];
        assert_eq!(rising.map(|text| k3s(text).to_string()), rising);
        assert!(rising.map(k3s).is_sorted_by(|a, b| a < b));
        assert_eq!(k3s(" 1.34.3+k3s1\n").without_suffix(), Version::new(34, 3));
        for text in ["v1.34.3", "v1.34+k3s1", "v1.34.3+k3s", "v1.34.3-beta1+k3s1", "stable"] {
            assert_eq!(Version::parse_k3s(text), None, "{text}");
        }
    }

    #[test]
    fn an_upgrade_goes_up_by_at_most_one_minor_release() {
        let check = |to| k3s("v1.33.4+k3s2").check_upgrade_to(k3s(to));
        assert_eq!([check("v1.33.4+k3s2"), check("v1.34.0+k3s1")], [Ok(()), Ok(())]);
        for (to, refusal) in [
            ("v1.33.1+k3s3", "Going from v1.33.4 to v1.33.1 is a downgrade."),
            ("v1.33.4+k3s1", "Going from v1.33.4+k3s2 to v1.33.4+k3s1 is a downgrade."),
            (
                "v1.35.0+k3s1",
                "Going from v1.33.4 to v1.35.0 skips a minor release: apply v1.34 first.",
            ),
        ] {
            assert_eq!(check(to).unwrap_err(), refusal);
        }
    }

    #[test]
    fn semver_needs_all_three_numbers() {
        assert!(["v1.12.6", "0.14.0-alpha.1"].into_iter().all(is_semver));
        assert!(!["v1.12", "v1.12.06", "latest"].into_iter().any(is_semver));
    }
}
