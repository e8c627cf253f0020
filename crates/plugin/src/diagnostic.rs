use std::fmt;

use slipway_input::InvalidFlag;
use slipway_wait::GaveUp;

use crate::path::{Path, Step};

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// An error or a warning for the user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub(crate) is_error: bool,
    pub summary: String,
    pub detail: String,
    pub path: Path,
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl fmt::Display) -> Self {
        let detail = detail.to_string();
        Self { is_error: true, summary: summary.into(), detail, path: Path::default() }
    }

    pub fn warning(summary: impl Into<String>, detail: impl fmt::Display) -> Self {
        Self { is_error: false, ..Self::error(summary, detail) }
    }

    /// A value that its type or its rules refuse.
    pub fn invalid(detail: impl fmt::Display) -> Self {
        Self::error("Invalid value", detail)
    }

    pub(crate) fn bug(detail: impl fmt::Display) -> Self {
        Self::error(
            "Bug in the provider",
            format!("{detail}\n\nPlease report this to Slipway's maintainers."),
        )
    }

    /// Points at an attribute, so that the CLI shows the line that sets it. A path that the
    /// diagnostic already has is taken to lie below that attribute.
    pub fn at(mut self, path: impl Into<Path>) -> Self {
        self.path.0.splice(0..0, path.into().0);
        self
    }

    pub(crate) fn under(self, step: Step) -> Self {
        self.at(Path(vec![step]))
    }

    /// Adds a paragraph, usually what to do next.
    pub fn advise(mut self, advice: impl fmt::Display) -> Self {
        self.detail = format!("{}\n\n{advice}", self.detail);
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.0.as_slice() {
            [] => write!(f, "{}: {}", self.summary, self.detail),
            _ => write!(f, "{} at {}: {}", self.summary, self.path, self.detail),
        }
    }
}

impl From<InvalidFlag> for Diagnostic {
    fn from(cause: InvalidFlag) -> Self {
        Self::invalid(cause)
    }
}

impl From<GaveUp> for Diagnostic {
    fn from(cause: GaveUp) -> Self {
        match cause {
            GaveUp::Expired { .. } => Self::error("Timed out", cause),
            GaveUp::Cancelled { .. } => Self::error("Interrupted", cause),
        }
    }
}
