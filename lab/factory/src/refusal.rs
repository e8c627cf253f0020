//! How the factory says no.

use axum::http::StatusCode;

/// A status and the text that goes with it.
pub(crate) type Refusal = (StatusCode, String);
