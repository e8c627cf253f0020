use slipway_api::{Error, Kind, root_cause};

/// Even a refusal counts as transient: an API server that is starting gives all sorts.
pub fn transient(error: kube::Error) -> Error {
    let (kind, message) = match &error {
        kube::Error::Api(status) => {
            (Kind::Unavailable, format!("the Kubernetes API returned an error: {}", status.message))
        }
        error => {
            (Kind::Uncertain, format!("the Kubernetes API does not answer: {}", root_cause(error)))
        }
    };
    Error::new(kind, message).with_cause(error)
}

pub fn is_missing(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}
