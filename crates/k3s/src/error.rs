use slipway_wait::GaveUp;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is complete with its cause, and holds no secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument that cannot work.
    #[error("{0}")]
    Invalid(String),
    /// No answer, or not yet the right one. Trying again may help.
    #[error("{0}")]
    Unavailable(String),
    /// The server is not who it should be. No credential was sent.
    #[error("{0}")]
    Untrusted(String),
    /// A host or a server refused a step.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Ssh(#[from] slipway_api::Error),
    #[error(transparent)]
    Download(slipway_api::Error),
    #[error(transparent)]
    GaveUp(#[from] GaveUp),
}

impl Error {
    pub fn of_pki(error: slipway_api::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

pub(crate) fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}
