//! What a server is doing, and what it can be asked to do.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ServerStatus {
    Build,
    Active,
    Shutoff,
    Paused,
    Suspended,
    Shelved,
    ShelvedOffloaded,
    Resize,
    VerifyResize,
    Error,
    Deleted,
    SoftDeleted,
    /// One that we only report, such as `RESCUE`.
    Other(String),
}

const NAMES: [(&str, ServerStatus); 12] = [
    ("BUILD", ServerStatus::Build),
    ("ACTIVE", ServerStatus::Active),
    ("SHUTOFF", ServerStatus::Shutoff),
    ("PAUSED", ServerStatus::Paused),
    ("SUSPENDED", ServerStatus::Suspended),
    ("SHELVED", ServerStatus::Shelved),
    ("SHELVED_OFFLOADED", ServerStatus::ShelvedOffloaded),
    ("RESIZE", ServerStatus::Resize),
    ("VERIFY_RESIZE", ServerStatus::VerifyResize),
    ("ERROR", ServerStatus::Error),
    ("DELETED", ServerStatus::Deleted),
    ("SOFT_DELETED", ServerStatus::SoftDeleted),
];

impl ServerStatus {
    /// Takes Nova's name in either case.
    pub fn named(name: &str) -> Self {
        let known = NAMES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        known.map_or_else(|| Self::Other(name.to_owned()), |(_, status)| status)
    }

    /// The power state that is exactly this status.
    pub fn power(&self) -> Option<ServerPower> {
        match self {
            Self::Active => Some(ServerPower::Running),
            Self::Shutoff => Some(ServerPower::Stopped),
            Self::Paused => Some(ServerPower::Paused),
            Self::ShelvedOffloaded => Some(ServerPower::Shelved),
            _ => None,
        }
    }

    /// Whether a change knows the way from here to each power state.
    pub fn is_workable(&self) -> bool {
        self.power().is_some()
            || matches!(self, Self::Shelved | Self::Suspended | Self::Resize | Self::VerifyResize)
    }

    /// Whether a shelved server goes on to leave its host is the cloud's choice.
    pub fn meets(&self, power: ServerPower) -> bool {
        self.power() == Some(power) || (self, power) == (&Self::Shelved, ServerPower::Shelved)
    }
}

/// As Nova writes it.
impl fmt::Display for ServerStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Other(name) => name,
            _ => NAMES.into_iter().find(|(_, status)| status == self).map_or("", |(name, _)| name),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ServerPower {
    #[default]
    Running,
    Stopped,
    Paused,
    Shelved,
}

impl ServerPower {
    pub(super) fn status(self) -> ServerStatus {
        match self {
            Self::Running => ServerStatus::Active,
            Self::Stopped => ServerStatus::Shutoff,
            Self::Paused => ServerStatus::Paused,
            Self::Shelved => ServerStatus::ShelvedOffloaded,
        }
    }
}
