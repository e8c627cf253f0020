//! `talos_cluster_health`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::select_ok;
use slipway_api::Error;
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_talos::{ExpectedNodes, TalosRoute, check_health};

use crate::arguments::{ClientConfiguration, ReadTimeout, address, are_addresses};
use crate::provider::Talos;

/// Waits until a Talos cluster is healthy, and fails if it is not healthy in time. During a plan
/// that refreshes the cluster's own resources, it checks once and only warns, so that an unhealthy
/// cluster can still be repaired or destroyed.
#[derive(Model)]
pub(crate) struct Health {
    /// Always `cluster_health`.
    #[tf(computed)]
    id: Option<String>,
    /// The credentials for the Talos API, usually `client_configuration` of
    /// `talos_machine_secrets`.
    client_configuration: ClientConfiguration,
    /// The addresses of the control planes to connect through. A node that cannot be reached
    /// through them is contacted directly.
    #[tf(check = are_addresses)]
    endpoints: Vec<String>,
    /// The addresses of the control planes to check. Any other members of etcd are checked too.
    #[tf(check = are_addresses)]
    control_plane_nodes: Vec<String>,
    /// The addresses of the workers to check. Without it, no worker is checked.
    #[tf(check = are_addresses)]
    worker_nodes: Option<Vec<String>>,
    /// Whether to skip the Kubernetes checks, and check only etcd and the Talos services of each
    /// node. Defaults to `false`.
    skip_kubernetes_checks: Option<bool>,
    /// How long to wait for the cluster to become healthy. Defaults to 10 minutes.
    timeouts: Option<ReadTimeout>,
    /// How long to wait for the cluster to become healthy, such as `"5m"`. It takes precedence over
    /// `timeouts.read`. Defaults to `timeouts.read`.
    timeout: Option<Duration>,
    /// Whether the cluster passed the checks. It is `false` only when a plan warned instead of
    /// failing. Test it in a `postcondition` to make such a plan fail.
    #[tf(computed)]
    healthy: Option<bool>,
}

impl Health {
    async fn look(&self, first: &TalosRoute) -> Result<Result<Vec<String>, Error>> {
        let endpoints = self.endpoints.iter().map(|it| address(it)).collect::<Result<Vec<_>>>()?;
        let answers = endpoints.iter().map(|endpoint| {
            Box::pin(async move { first.to(endpoint).configured().await.map(|_| endpoint.clone()) })
        });
        let endpoint = match endpoints.is_empty() {
            true => None,
            false => select_ok(answers).await.ok().map(|(endpoint, _)| endpoint),
        };
        let through = first.via(endpoint);
        let routes = |nodes: &[String]| -> Result<Vec<TalosRoute>> {
            nodes.iter().map(|node| Ok(through.to(&address(node)?))).collect()
        };
        let expected = ExpectedNodes {
            control_planes: routes(&self.control_plane_nodes)?,
            workers: routes(self.worker_nodes.as_deref().unwrap_or_default())?,
            kubernetes: self.skip_kubernetes_checks != Some(true),
        };
        Ok(check_health(&expected).await)
    }
}

#[async_trait]
impl DataSource for Health {
    type Provider = Talos;

    async fn read(self, talos: &Talos, cx: &Context) -> Result<Self> {
        const SUMMARY: &str = "The cluster is not healthy";
        let first = self.control_plane_nodes.first().ok_or_else(|| {
            Diagnostic::invalid("List at least one control plane.").at(Self::CONTROL_PLANE_NODES)
        })?;
        let first = talos.access(&self.client_configuration, first, None)?.route;
        let deadline = cx.deadline(self.timeout.unwrap_or(ReadTimeout::of(&self.timeouts)));
        let mut wait = deadline.waiting_for("every health check to pass");
        let gave_up = |cause| Diagnostic::error(SUMMARY, cause);
        let healthy = loop {
            match wait.race(self.look(&first)).await.map_err(gave_up)?? {
                Ok(warnings) => {
                    warnings
                        .iter()
                        .for_each(|it| cx.report(Diagnostic::warning("Cluster health", it)));
                    break true;
                }
                Err(fault) if talos.has_refreshed.load(Relaxed) => {
                    cx.report(Diagnostic::warning(SUMMARY, fault));
                    break false;
                }
                Err(fault) => wait.pause(fault).await.map_err(gave_up)?,
            }
        };
        Ok(Self { id: Some("cluster_health".into()), healthy: Some(healthy), ..self })
    }
}
