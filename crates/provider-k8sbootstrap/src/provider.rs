use slipway_plugin::Model;

/// Turns a token into a cluster's CA and a kubeconfig, under the names of nimbolus's provider.
#[derive(Model)]
pub struct K8sBootstrapSettings {}

pub struct K8sBootstrap;
