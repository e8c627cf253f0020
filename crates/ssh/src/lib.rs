//! An SSH client that runs commands and writes files. The host key is settled before any
//! credential is sent, arguments stay text, and every wait has a deadline.
//!
//! No error holds a credential, or a command's arguments. The kinds are `Unreachable` when no SSH
//! server answers, `Untrusted` for a host key, `Unauthenticated` for a login, `Denied` for sudo,
//! `Uncertain` for a command that gave no exit status, and `Failed` for a file that was not written.

mod agent;
mod command;
mod failure;
mod key_pair;
mod known_hosts;
mod link;
mod login;
mod pin;
mod session;
mod sftp;
mod stream;
mod sudo;
mod target;
mod tunnel;

pub use agent::SshAgent;
pub use command::{Output, quote};
pub use failure::HostKeyRefusal;
pub use key_pair::KeyPair;
pub use pin::Pin;
pub use session::Session;
pub use stream::{Dial, Stream};
pub use target::{Socks5, Target, Trust};
