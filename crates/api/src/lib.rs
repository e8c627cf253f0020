//! What every client shares: the error type, the retry policy, and the HTTP and TLS set-up.

mod error;
pub mod http;
mod retry;
#[cfg(test)]
mod tests;
pub mod tls;

pub use error::{Error, Kind, Result, causes, root_cause};
pub use retry::Retry;
