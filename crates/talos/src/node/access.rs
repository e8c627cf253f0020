//! Reaching a node, and its cluster's Kubernetes API.

use slipway_kubernetes::{Kubernetes, KubernetesCredentials};
use slipway_membership::NodeRole;
use slipway_talos_config::{MachineConfig, Secrets};

use super::{TalosNodeSpec, TalosNodeState};
use crate::session::own_validity;
use crate::{TalosAccess, TalosNotice, TalosSession};

const USUAL_API_PORT: u16 = 6443;

/// A spec, with all that it takes to plan it, apply it, refresh it and remove it.
#[derive(Clone, Copy)]
pub struct TalosNode<'a> {
    pub session: &'a TalosSession,
    pub spec: &'a TalosNodeSpec,
    pub secrets: &'a Secrets,
}

impl TalosNode<'_> {
    /// The way to the machine that `state` describes. Nothing is dialled yet.
    pub fn access(&self, state: &TalosNodeState) -> Result<TalosAccess, TalosNotice> {
        let Self { session, spec, secrets } = self;
        let authority = &secrets.certs.os;
        session.learn(authority);
        spec.control_planes.iter().for_each(|control_plane| session.nodes.add(control_plane));
        let mut access = session.access(authority, spec.address.clone(), spec.endpoint.clone())?;
        if spec.endpoint.is_some()
            && let Ok((config, _)) = spec.render(secrets)
        {
            session.allow_install(&mut access, &config, state.machine_uuid.clone());
        }
        Ok(access)
    }

    /// Each control plane's own API server, and the cluster's endpoint for where those are out of reach.
    pub fn kubernetes(&self, config: Option<&MachineConfig>) -> Result<Kubernetes, TalosNotice> {
        let Self { spec, secrets, .. } = self;
        let (start, end) = own_validity();
        let issued = secrets.admin_kubeconfig_between(
            &spec.cluster_name,
            &spec.cluster_endpoint,
            start,
            end,
        );
        let issued = issued.map_err(TalosNotice::unusable_secrets)?.credentials;
        let credentials = KubernetesCredentials {
            ca: issued.ca_pem,
            certificate: issued.certificate_pem,
            key: issued.key_pem,
        };
        let own = config.filter(|_| spec.role == NodeRole::ControlPlane);
        let port = own.map_or(USUAL_API_PORT, MachineConfig::api_server_port);
        let direct = (spec.control_planes.iter().chain(spec.control_plane_endpoints.values()))
            .map(|it| (it.to_string(), it.https_url(port)));
        let servers = direct.chain([(String::new(), spec.cluster_endpoint.clone())]);
        Kubernetes::new(servers, &credentials).map_err(TalosNotice::invalid)
    }
}
