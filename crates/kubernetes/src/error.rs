use slipway_wait::GaveUp;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// The executor looks again, and repeats the step if it is still called for.
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Lasting(String),
    #[error(transparent)]
    GaveUp(#[from] GaveUp),
}

pub fn transient(error: kube::Error) -> Failure {
    Failure::Passing(match error {
        kube::Error::Api(status) => format!("Kubernetes says: {}", status.message),
        error => format!("the Kubernetes API does not answer: {error}"),
    })
}

pub fn is_missing(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}
