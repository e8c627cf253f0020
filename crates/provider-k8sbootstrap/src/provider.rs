use slipway_plugin::Model;

/// Uses a bearer token to fetch a Kubernetes cluster's CA certificate and to build a kubeconfig.
/// The types and arguments have the same names as in nimbolus's `k8sbootstrap` provider. The
/// provider block has no arguments.
#[derive(Model)]
pub struct K8sBootstrapSettings {}

pub struct K8sBootstrap;
