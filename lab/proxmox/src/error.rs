//! Errors, in the server's words.

use std::collections::BTreeMap;
use std::fmt;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

/// A refusal by the API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    pub status: u16,
    /// Its first line is the HTTP reason phrase.
    pub message: String,
    /// For status 400, what is wrong with each parameter.
    pub errors: BTreeMap<String, String>,
}

impl ApiError {
    pub(crate) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), errors: BTreeMap::new() }
    }

    /// A handler that gave up. The server reports nearly everything this way.
    pub(crate) fn failed(message: impl fmt::Display) -> Self {
        Self::new(500, format!("{message}\n"))
    }

    pub(crate) fn parameters(errors: BTreeMap<String, String>) -> Self {
        Self { errors, ..Self::new(400, "Parameter verification failed.\n") }
    }

    pub(crate) fn parameter(name: &str, problem: impl Into<String>) -> Self {
        Self::parameters([(name.into(), problem.into())].into())
    }

    pub(crate) fn denied(what: impl fmt::Display) -> Self {
        Self::new(403, format!("Permission check failed ({what})\n"))
    }

    pub(crate) fn denied_without_detail() -> Self {
        Self::new(403, "Permission check failed\n")
    }

    /// The connection closes without a reply.
    pub(crate) fn hang_up() -> Self {
        Self::new(0, "connection closed")
    }

    /// For what a real server would do and this one cannot.
    pub(crate) fn not_simulated(what: impl fmt::Display) -> Self {
        Self::new(501, format!("the Proxmox simulator does not implement {what}"))
    }

    pub(crate) fn prefixed(self, prefix: impl fmt::Display) -> Self {
        Self::failed(format_args!("{prefix}{self}"))
    }

    pub(crate) fn reason(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// One line, as it ends a failed task.
impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.status != 500 {
            write!(f, "{} ", self.status)?;
        }
        f.write_str(&self.message.trim_end().replace('\n', " "))?;
        self.errors
            .iter()
            .try_for_each(|(name, problem)| write!(f, " {name}: {}", problem.replace('\n', " ")))
    }
}

impl std::error::Error for ApiError {}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

/// Returns a 500 with the formatted message.
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::error::ApiError::failed(format!($($message)*)))
    };
}
pub(crate) use fail;
