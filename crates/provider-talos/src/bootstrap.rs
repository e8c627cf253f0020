//! `talos_machine_bootstrap`.

use std::time::Duration;

use slipway_membership::NodeRole;
use slipway_plugin::{Context, Diagnostic, Model, Partial, Plan, Resource, Result, async_trait};
use slipway_talos::StandaloneNode;

use crate::arguments::{
    ClientConfiguration, USUAL_TIMEOUT, address, are_addresses, is_address, plan_endpoint,
    require_one,
};
use crate::notices::{cannot, no_credentials};
use crate::provider::Talos;

const ID: &str = "machine_bootstrap";

/// Bootstraps a Talos cluster by starting etcd on one control plane. If the cluster is already
/// bootstrapped, it changes nothing, so it is safe to repeat.
///
/// Destroying this resource only removes it from the state.
#[derive(Model)]
pub(crate) struct Bootstrap {
    /// Always `machine_bootstrap`.
    #[tf(computed)]
    id: Option<String>,
    /// The IP address or host name of a control plane on which to start etcd. A change is only
    /// recorded, and does not bootstrap again.
    #[tf(check = is_address)]
    node: String,
    /// The address to connect to in order to reach the node: another address of the node, or a
    /// control plane that forwards requests to it. Defaults to `node`. A change is only recorded,
    /// and does not bootstrap again.
    #[tf(optional, computed, check = is_address)]
    endpoint: Option<String>,
    /// The credentials for the Talos API, usually `client_configuration` of
    /// `talos_machine_secrets`. Set either this or `client_configuration_wo`. A change is only
    /// recorded, and does not bootstrap again.
    client_configuration: Option<ClientConfiguration>,
    /// The write-only form of `client_configuration`, which stays out of the plan and the state. A
    /// change does not bootstrap again.
    #[tf(write_only)]
    client_configuration_wo: Option<ClientConfiguration>,
    /// The addresses of control planes that must each report that they hold no etcd data before the
    /// bootstrap starts. Slipway also asks the control planes that the node has found through
    /// cluster discovery, but skips one of those after it has been unreachable for three minutes.
    /// Without it, only the discovered ones are asked. A change is only recorded, and does not
    /// bootstrap again.
    #[tf(check = are_addresses)]
    control_plane_nodes: Option<Vec<String>>,
    /// Whether replacing this resource may bootstrap a new, empty cluster after the existing one
    /// has lost its etcd data. Defaults to `false`. A change is only recorded, and does not
    /// bootstrap again.
    allow_cluster_rebuild: Option<bool>,
    /// How long the bootstrap may take, including the wait for the control planes. Defaults to 10
    /// minutes.
    timeouts: Option<CreateTimeout>,
}

#[derive(Model)]
struct CreateTimeout {
    /// How long the bootstrap may take, such as `"30m"`. Defaults to 10 minutes.
    create: Option<Duration>,
}

#[async_trait]
impl Resource for Bootstrap {
    type Provider = Talos;
    const SCHEMA_VERSION: i64 = 1;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        require_one(config, [Self::CLIENT_CONFIGURATION, Self::CLIENT_CONFIGURATION_WO], cx);
    }

    fn opened(&self, talos: &Talos) {
        let client = self.client_configuration.as_ref();
        match talos.access_or_own(client, &self.node, None) {
            Some(Ok(access)) => {
                access.cluster.meet_bootstrap();
                access.cluster.meet_control_planes(&[access.route.node.to_string()]);
            }
            _ => drop(talos.bootstrapped_nodes().insert(self.node.clone())),
        }
    }

    async fn plan(plan: &mut Plan<Self>, _: Option<&Talos>, _: &Context) -> Result<()> {
        plan_endpoint(plan, Self::ENDPOINT, Self::NODE);
        Ok(())
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let client = self.client_configuration.as_ref().or(self.client_configuration_wo.as_ref());
        let access = talos.access_or_own(client, &self.node, self.endpoint.as_deref());
        let access = access.ok_or_else(|| no_credentials(&self.node))??;
        if talos.bootstrapped_nodes().contains(&self.node) {
            access.cluster.meet_bootstrap();
        }
        let declared = self.control_plane_nodes.iter().flatten().map(|it| address(it));
        let (role, control_planes) = (NodeRole::ControlPlane, declared.collect::<Result<_>>()?);
        let node = StandaloneNode { access: &access, role, control_planes };
        let limit = self.timeouts.as_ref().and_then(|it| it.create);
        let deadline = cx.deadline(limit.unwrap_or(USUAL_TIMEOUT));
        let outcome = node.bootstrap(self.allow_cluster_rebuild == Some(true), &deadline).await;
        for warning in outcome.iter().flat_map(|it| &it.warnings) {
            cx.report(Diagnostic::warning(format!("A note on node {}", self.node), warning));
        }
        let created = Self { id: Some(ID.into()), ..self };
        let Err(error) = outcome.and_then(|it| it.result) else { return Ok(created) };
        let error = cannot("bootstrap", &created.node, error);
        if !access.cluster.has_existed() {
            return Err(error);
        }
        // Tainted, it still tells the next apply that there has been a cluster.
        cx.checkpoint(&Self { client_configuration_wo: None, ..created });
        Err(error.advise(
            "This cluster has existed before, so this resource bootstraps a new, empty one only \
             if its own `allow_cluster_rebuild` is `true`. If the cluster has lost its data, \
             see docs/runbooks/total-loss.md in Slipway's manual first.",
        ))
    }

    async fn read(self, _: &Talos, _: &Context) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn update(self, _: Self, _: &Talos, _: &Context) -> Result<Self> {
        Ok(self)
    }

    async fn delete(self, _: &Talos, _: &Context) -> Result<()> {
        Ok(())
    }

    async fn import(node: &str, _: &Talos, _: &Context) -> Result<Self> {
        Self::from_fields([Self::ID.encode(&Some(ID.into())), Self::NODE.encode(&node.into())])
    }
}
