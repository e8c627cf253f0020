//! From the arguments to a machine config.

use slipway_membership::NodeRole;
use slipway_plugin::{Diagnostic, Parsed, Result};
use slipway_talos::ApplyMode;
use slipway_talos_config::{
    Contract, Input, MachineConfig, MachineType, Secrets, changed_paths, generate,
};

use super::NodeConfig;
use crate::access::Access;
use crate::{Talos, patches};

/// What a new node gets. Changing these would change the meaning of users' HCL.
pub const USUAL_CONTRACT: Contract = Contract::V1_12;
pub const USUAL_KUBERNETES: &str = "v1.34.3";

impl NodeConfig {
    pub(super) fn role(&self) -> NodeRole {
        if self.machine_type == "controlplane" { NodeRole::ControlPlane } else { NodeRole::Worker }
    }

    pub(super) fn mode(&self) -> ApplyMode {
        ApplyMode::named(&self.apply_mode)
    }

    pub(super) fn secrets(&self, talos: &Talos) -> Result<Secrets> {
        self.machine_secrets.as_ref().map_or_else(|| talos.own_secrets(), |own| Ok(own.into()))
    }

    /// `machine_uuid` is that of the machine that the node has been, if any.
    pub(super) fn access(&self, talos: &Talos, machine_uuid: Option<String>) -> Result<Access> {
        let secrets = self.secrets(talos)?;
        let authority = secrets.certs.os.clone();
        talos.authorities.learn(&authority);
        self.addresses()?.1.iter().for_each(|control_plane| talos.nodes.add(control_plane));
        let access =
            talos.access_with_authority(&authority, &self.node, self.endpoint.as_deref())?;
        Ok(match self.endpoint.as_ref().and_then(|_| self.render(&secrets).ok()) {
            Some((config, _)) => access.for_install(&config, machine_uuid, talos),
            None => access,
        })
    }

    /// The config, and the patches' warnings.
    pub(super) fn render(&self, secrets: &Secrets) -> Result<(MachineConfig, Vec<Diagnostic>)> {
        let kubernetes = self.kubernetes_version.as_ref().map(ToString::to_string);
        let input = Input {
            contract: self.talos_version.map_or(USUAL_CONTRACT, |Parsed(contract)| contract),
            machine_type: match self.role() {
                NodeRole::ControlPlane => MachineType::ControlPlane,
                NodeRole::Worker => MachineType::Worker,
            },
            cluster_name: &self.cluster_name,
            cluster_endpoint: &self.cluster_endpoint,
            secrets,
            kubernetes_version: kubernetes.as_deref().unwrap_or(USUAL_KUBERNETES),
            install_disk: self.install_disk.as_deref(),
            install_image: self.install_image.as_deref(),
            hostname: self.hostname.as_deref(),
            extra_sans: self.additional_sans.as_deref().unwrap_or_default(),
        };
        let mut config = generate(&input).map_err(Diagnostic::invalid)?;
        let warnings = patches::apply(&mut config, &self.config_patches)?;
        Ok((config, warnings))
    }

    /// For a node that we did not make: takes the versions that the user left open from its config.
    pub(super) fn adopt_versions(&mut self, live: &MachineConfig, secrets: &Secrets) {
        let running = live.kubernetes_version().and_then(|tag| tag.parse().ok());
        self.kubernetes_version = self.kubernetes_version.take().or(running.map(Parsed));
        let distance = |contract: &Contract| {
            let candidate = Self { talos_version: Some(Parsed(*contract)), ..self.clone() };
            candidate.render(secrets).map_or(usize::MAX, |(it, _)| changed_paths(live, &it).len())
        };
        self.talos_version =
            self.talos_version.or_else(|| Contract::all().min_by_key(distance).map(Parsed));
    }
}
