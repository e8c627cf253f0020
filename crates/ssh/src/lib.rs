//! An SSH client that runs commands and writes files. The host key is settled before any
//! credential is sent, arguments stay text, and every wait has a deadline.

mod agent;
mod command;
mod error;
mod known_hosts;
mod link;
mod login;
mod pin;
mod session;
mod sftp;
mod sudo;
mod target;
mod tunnel;

pub use command::{Output, quote};
pub use error::{Error, Result};
pub use pin::Pin;
pub use session::Session;
pub use target::{Agent, Socks5, Target, Trust};
pub use tunnel::Stream;
