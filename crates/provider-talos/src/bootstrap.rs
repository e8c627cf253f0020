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

/// Starts etcd on a control plane, unless the cluster has it already. It is safe to repeat.
#[derive(Model)]
pub(crate) struct Bootstrap {
    /// Always `machine_bootstrap`.
    #[tf(computed)]
    id: Option<String>,
    /// A control plane.
    #[tf(check = is_address)]
    node: String,
    /// Where to dial for it. Defaults to `node`.
    #[tf(optional, computed, check = is_address)]
    endpoint: Option<String>,
    /// From `talos_machine_secrets`.
    client_configuration: Option<ClientConfiguration>,
    /// The same, kept out of plan and state.
    #[tf(write_only)]
    client_configuration_wo: Option<ClientConfiguration>,
    /// Control planes that must each say that they hold no data first. Those that the node has
    /// discovered are asked too, but count as gone after three minutes of silence.
    #[tf(check = are_addresses)]
    control_plane_nodes: Option<Vec<String>>,
    /// Lets a replacement of this resource start an empty cluster where one has lost its data.
    allow_cluster_rebuild: Option<bool>,
    /// How long to wait for them.
    timeouts: Option<CreateTimeout>,
}

#[derive(Model)]
struct CreateTimeout {
    /// Defaults to `10m`.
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
        let access = access.ok_or_else(no_credentials)??;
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
            cx.report(Diagnostic::warning(format!("Node {}", self.node), warning));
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
            "This resource starts an empty cluster only with its own `allow_cluster_rebuild`.",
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
