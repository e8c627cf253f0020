use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use slipway_wait::GaveUp;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What happened, as far as a caller can act on it. A condition that only one server has is a
/// typed cause or a predicate in that server's client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// No connection was made, so nothing was sent.
    Unreachable,
    /// The reply was lost or garbled, so a write may have happened.
    Uncertain,
    /// The server is not ready, or is throttling us, and did nothing.
    Unavailable,
    /// Something else holds a lock.
    Busy,
    /// The object changed since it was read.
    Stale,
    /// A setting or an argument cannot work. Nothing was sent.
    Invalid,
    /// One side did not accept the other's certificate or host key. No request was taken.
    Untrusted,
    /// The credentials were refused.
    Unauthenticated,
    /// A privilege is missing.
    Denied,
    Missing,
    Exists,
    /// The object is not in a state that allows the call.
    Conflict,
    Quota,
    /// The server is too old for the call.
    Unsupported,
    /// The server refused for any other reason, and would refuse again.
    Refused,
    /// The work began and failed, maybe half-way.
    Failed,
    /// The operation's deadline passed.
    TimedOut,
    /// The user interrupted the operation.
    Cancelled,
}

impl Kind {
    /// Whether trying again may help.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Unreachable | Self::Uncertain | Self::Unavailable | Self::Busy | Self::Stale
        )
    }
}

/// The error of every client. Its message is complete, so show it without its causes: those are
/// kept for code to inspect. It must hold no secret.
#[derive(Debug, Clone)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// How long the server asked us to wait before the next try.
    pub retry_after: Option<Duration>,
    cause: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), retry_after: None, cause: None }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(Kind::Refused, message)
    }

    /// An error in the words of the [`root_cause`] of `cause`, which it keeps.
    pub fn from_cause(kind: Kind, cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let cause = cause.into();
        Self::new(kind, root_cause(&*cause)).with_cause(cause)
    }

    /// Keeps `cause` as the source. If the message ends with the system's words for a network
    /// failure, it gains what those words mean.
    pub fn with_cause(mut self, cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let cause: Box<dyn StdError + Send + Sync> = cause.into();
        let root = root_cause(&*cause);
        if let Some(meaning) = meaning(root).filter(|_| self.message.ends_with(&root.to_string())) {
            self.message = format!("{}, which usually means that {meaning}", self.message);
        }
        Self { cause: Some(cause.into()), ..self }
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn with_message(self, message: impl Display) -> Self {
        Self { message: message.to_string(), ..self }
    }

    /// Puts `context` and a colon before the message.
    pub fn context(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// The first cause, at any depth, that is a `T`.
    pub fn find_cause<T: StdError + 'static>(&self) -> Option<&T> {
        causes(self.source()?).find_map(|cause| cause.downcast_ref())
    }

    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        self.kind.is_transient()
    }

    /// Whether the server gave no answer, as opposed to having said no.
    pub fn is_outage(&self) -> bool {
        matches!(self.kind, Kind::Unreachable | Kind::Uncertain | Kind::TimedOut)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<GaveUp> for Error {
    fn from(cause: GaveUp) -> Self {
        let kind = match cause {
            GaveUp::Expired { .. } => Kind::TimedOut,
            GaveUp::Cancelled { .. } => Kind::Cancelled,
        };
        Self::from_cause(kind, cause)
    }
}

/// What a network failure says about the other end, in plain words.
fn meaning(cause: &(dyn StdError + 'static)) -> Option<&'static str> {
    use std::io::ErrorKind;

    // An error that the system did not raise is in our own words already.
    let cause = cause.downcast_ref::<std::io::Error>().filter(|it| it.raw_os_error().is_some())?;
    Some(match cause.kind() {
        ErrorKind::ConnectionRefused => {
            "the machine is up but nothing listens on that port (it may still be starting)"
        }
        ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted => {
            "the server or a proxy closed the connection (it may be restarting)"
        }
        ErrorKind::HostUnreachable => "the machine is off, or no machine has that address",
        ErrorKind::NetworkUnreachable => "this computer has no route to that network",
        ErrorKind::TimedOut => "the machine is off, or a firewall drops the traffic",
        _ => return None,
    })
}

/// `error`, and then each of its causes.
pub fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| {
        // An `io::Error` hides what it wraps from `source`.
        let wrapped = error.downcast_ref::<std::io::Error>().and_then(|io| io.get_ref());
        wrapped.map(|inner| inner as _).or_else(|| error.source())
    })
}

/// The last of the [`causes`], which is where HTTP and gRPC libraries say what went wrong.
pub fn root_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    causes(error).last().unwrap_or(error)
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn context_keeps_the_kind_and_the_cause() {
        let cause = io::Error::other(io::Error::other(fmt::Error));
        let error = Error::from_cause(Kind::Busy, cause).context("VM 7").clone();
        assert_eq!(error.to_string(), format!("VM 7: {}", fmt::Error));
        assert_eq!(error.kind, Kind::Busy);
        assert!(error.find_cause::<fmt::Error>().is_some());
        assert!(error.find_cause::<GaveUp>().is_none());
    }

    #[test]
    fn the_systems_words_for_a_network_failure_are_explained_once() {
        let closed = tokio::net::TcpSocket::new_v4().unwrap();
        closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let refused = || std::net::TcpStream::connect(closed.local_addr().unwrap()).unwrap_err();
        let wanted = format!(
            "{}, which usually means that the machine is up but nothing listens on that port \
             (it may still be starting)",
            refused()
        );
        let error = Error::from_cause(Kind::Unreachable, io::Error::other(refused()));
        assert_eq!(error.message, wanted);
        assert_eq!(Error::new(Kind::Unreachable, refused()).with_cause(refused()).message, wanted);
        assert_eq!(Error::new(Kind::Failed, &error).with_cause(error).message, wanted);
        assert_eq!(Error::refused("no").with_cause(refused()).message, "no");
    }

    #[test]
    fn giving_up_is_permanent() {
        let error = Error::from(GaveUp::Cancelled { what: "etcd".into(), last_seen: None });
        assert_eq!(error.to_string(), "interrupted while waiting for etcd");
        assert_eq!((error.kind, error.is_transient()), (Kind::Cancelled, false));
    }
}
