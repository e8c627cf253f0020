use std::error::Error as StdError;
use std::io;

use slipway_api::{Error, Kind, causes};

use crate::Source;

/// A file that does not open.
pub(crate) fn unreadable(source: &Source, cause: io::Error) -> Error {
    Error::from_cause(Kind::Invalid, cause).context(format!("cannot get {source}"))
}

/// Every cause in one line, because a proxy's or a redirect's fault shows only half-way down.
pub(crate) fn in_full(error: &(dyn StdError + 'static)) -> String {
    let mut all: Vec<_> = causes(error).map(ToString::to_string).collect();
    all.dedup();
    all.join(": ")
}
