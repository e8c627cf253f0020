//! What a gRPC status from a node means.

use slipway_api::{Error, Kind};
use tonic::{Code, Status};

/// Most refusals count as transient, since a node that is booting gives many.
pub(crate) fn from_status(status: Status) -> Error {
    // The status of a broken connection says only that; its source says why.
    if std::error::Error::source(&status).is_some() {
        return Error::from_cause(Kind::Uncertain, status);
    }
    let kind = match status.code() {
        Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled => Kind::Uncertain,
        Code::InvalidArgument | Code::PermissionDenied | Code::Unimplemented => Kind::Refused,
        _ => Kind::Unavailable,
    };
    Error::new(kind, status.message()).with_cause(status)
}

pub(crate) fn has_code(error: &Error, code: Code) -> bool {
    error.find_cause::<Status>().is_some_and(|status| status.code() == code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_three_codes_are_permanent() {
        let is_permanent = |code: &Code| !from_status(Status::new(*code, "")).is_transient();
        let permanent: Vec<_> = (1..=16).map(Code::from_i32).filter(is_permanent).collect();
        assert_eq!(permanent, [Code::InvalidArgument, Code::PermissionDenied, Code::Unimplemented]);
    }

    #[test]
    fn a_refusal_keeps_its_code_and_its_words() {
        let error = from_status(Status::already_exists("etcd data directory is not empty"));
        assert_eq!(error.to_string(), "etcd data directory is not empty");
        assert!(has_code(&error, Code::AlreadyExists) && !has_code(&error, Code::NotFound));
    }

    #[test]
    fn a_broken_connection_may_have_carried_a_write() {
        let error = from_status(Status::from_error(std::io::Error::other("broken pipe").into()));
        assert_eq!((error.kind, error.message.as_str()), (Kind::Uncertain, "broken pipe"));
    }
}
