use slipway_wait::{Deadline, GaveUp};
use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// No answer, or none in time. A write may have taken effect.
    Unreachable,
    /// The machine is configured, and not with our CA.
    Foreign,
    /// It will fail again, whatever time passes.
    Refused,
    Missing,
    Exists,
    /// Any other refusal. A node that is booting gives many.
    NotNow,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    message: String,
}

impl Error {
    pub fn new(kind: Kind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn is_lasting(&self) -> bool {
        matches!(self.kind, Kind::Foreign | Kind::Refused)
    }

    /// Repeats work that is safe to abandon and to repeat, until it succeeds or never will.
    pub async fn retry<T, F>(what: &str, deadline: &Deadline, work: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut wait = deadline.waiting_for(what);
        loop {
            match wait.race(work()).await? {
                Err(error) if !error.is_lasting() => wait.pause(error).await?,
                outcome => return outcome,
            }
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // The status of a broken connection says only that; its source says why.
        if let Some(mut cause) = std::error::Error::source(&status) {
            while let Some(deeper) = cause.source() {
                cause = deeper;
            }
            return Self::new(Kind::Unreachable, cause);
        }
        let kind = match status.code() {
            Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled => Kind::Unreachable,
            Code::InvalidArgument | Code::PermissionDenied | Code::Unimplemented => Kind::Refused,
            Code::NotFound => Kind::Missing,
            Code::AlreadyExists => Kind::Exists,
            _ => Kind::NotNow,
        };
        Self::new(kind, status.message())
    }
}

impl From<GaveUp> for Error {
    fn from(cause: GaveUp) -> Self {
        Self::new(Kind::Refused, cause)
    }
}

impl From<slipway_api::Error> for Error {
    fn from(failure: slipway_api::Error) -> Self {
        let kind = if failure.is_transient() { Kind::NotNow } else { Kind::Refused };
        Self::new(kind, failure)
    }
}

impl From<Error> for slipway_api::Error {
    fn from(error: Error) -> Self {
        let kind = if error.is_lasting() {
            slipway_api::Kind::Refused
        } else {
            slipway_api::Kind::Unavailable
        };
        Self::new(kind, error.message)
    }
}
