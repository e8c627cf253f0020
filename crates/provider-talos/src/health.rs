//! `talos_cluster_health`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::select_ok;
use slipway_api::Error;
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_talos::{ExpectedNodes, TalosRoute, check_health};

use crate::arguments::{ClientConfiguration, ReadTimeout, address, are_addresses};
use crate::provider::Talos;

/// Waits until a cluster is healthy. During a plan that refreshes the cluster's own resources it
/// looks once and only warns, so that a sick cluster can still be repaired or destroyed.
#[derive(Model)]
pub(crate) struct Health {
    /// Always `cluster_health`.
    #[tf(computed)]
    id: Option<String>,
    /// From `talos_machine_secrets`.
    client_configuration: ClientConfiguration,
    /// Control planes to dial. A node that none of them leads to is dialled itself.
    #[tf(check = are_addresses)]
    endpoints: Vec<String>,
    /// The control planes to check. Other members of etcd are checked too.
    #[tf(check = are_addresses)]
    control_plane_nodes: Vec<String>,
    /// The workers to check.
    #[tf(check = are_addresses)]
    worker_nodes: Option<Vec<String>>,
    /// Checks only etcd and the nodes' own services.
    skip_kubernetes_checks: Option<bool>,
    /// How long to wait.
    timeouts: Option<ReadTimeout>,
    /// The same as `timeouts.read`, and stronger.
    timeout: Option<Duration>,
    /// `false` if a plan only warned. Test it in a `postcondition` to stop such a plan.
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
            Diagnostic::invalid("Name at least one control plane.").at(Self::CONTROL_PLANE_NODES)
        })?;
        let first = talos.access(&self.client_configuration, first, None)?.route;
        let deadline = cx.deadline(self.timeout.unwrap_or(ReadTimeout::of(&self.timeouts)));
        let mut wait = deadline.waiting_for("every check to pass");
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
