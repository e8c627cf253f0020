use slipway_api::Error;
use slipway_input::InvalidFlag;

/// Its message says what to do, and [`summary`](Self::summary) is a heading for it.
#[derive(Debug, thiserror::Error)]
pub enum ProxmoxSettingsError {
    #[error("{advice}")]
    Missing { what: &'static str, advice: &'static str },
    #[error("{why}")]
    Invalid { setting: ProxmoxSetting, why: String },
    #[error(transparent)]
    InvalidFlag(#[from] InvalidFlag),
    #[error("Set `{0}` in the provider's `ssh` block.")]
    IncompleteSsh(&'static str),
    #[error("Cannot open the log file: {0}.")]
    LogFile(#[source] std::io::Error),
    #[error("{}.", .0.message.trim_end_matches('.'))]
    Client(#[source] Error),
}

/// The settings that can be invalid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProxmoxSetting {
    Endpoint,
    ApiToken,
    Username,
    CaCertificate,
    Headers,
    MinTls,
    RandomIds,
}

impl ProxmoxSettingsError {
    pub(super) fn invalid(setting: ProxmoxSetting, why: impl ToString) -> Self {
        Self::Invalid { setting, why: why.to_string() }
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Missing { what, .. } => format!("The Proxmox provider has no {what}"),
            Self::Invalid { .. } | Self::InvalidFlag(_) | Self::LogFile(_) => {
                "Invalid value".into()
            }
            Self::IncompleteSsh(_) => "Incomplete `ssh` block".into(),
            Self::Client(_) => "Invalid Proxmox settings".into(),
        }
    }
}
