//! From a spec to a machine config. No node is asked.

use slipway_membership::NodeRole;
use slipway_snapshot::check_etcd_snapshot;
use slipway_talos_config::{
    Contract, Finding, Input, MachineConfig, MachineType, Secrets, changed_paths, generate,
};

use super::TalosNodeSpec;
use crate::patches::summarize;
use crate::{SpecField, TalosNotice, apply_patches, check_identity, role_of};

/// What a new node gets. Changing these would change the meaning of users' HCL.
pub const USUAL_CONTRACT: Contract = Contract::V1_12;
pub const USUAL_KUBERNETES: &str = "v1.34.3";

impl TalosNodeSpec {
    /// The config, and the patches' warnings.
    pub fn render(
        &self,
        secrets: &Secrets,
    ) -> Result<(MachineConfig, Vec<TalosNotice>), TalosNotice> {
        let kubernetes = self.kubernetes_version.as_ref().map(ToString::to_string);
        let input = Input {
            contract: self.contract.unwrap_or(USUAL_CONTRACT),
            machine_type: self.machine_type(),
            cluster_name: &self.cluster_name,
            cluster_endpoint: &self.cluster_endpoint,
            secrets,
            kubernetes_version: kubernetes.as_deref().unwrap_or(USUAL_KUBERNETES),
            install_disk: self.install_disk.as_deref(),
            install_image: self.install_image.as_deref(),
            hostname: self.hostname.as_deref(),
            extra_sans: &self.additional_sans,
        };
        let mut config = generate(&input).map_err(TalosNotice::invalid)?;
        let warnings = apply_patches(&mut config, &self.patches)?;
        config.inherit(&self.inherited).map_err(TalosNotice::invalid)?;
        Ok((config, warnings))
    }

    /// Refuses `planned` secrets that would cut the node off from the cluster of those it `held`.
    pub fn check_secrets(&self, held: &Secrets, planned: &Secrets) -> Result<(), TalosNotice> {
        let bare = Self { patches: Vec::new(), ..self.clone() };
        match (bare.render(held), bare.render(planned)) {
            (Ok((old, _)), Ok((new, _))) => check_identity(&self.label, &old, &new),
            _ => Ok(()),
        }
    }

    pub(super) fn machine_type(&self) -> MachineType {
        match self.role {
            NodeRole::ControlPlane => MachineType::ControlPlane,
            NodeRole::Worker => MachineType::Worker,
        }
    }

    /// For an imported node: takes the versions that are left open from its config.
    pub(super) fn adopt_versions(&mut self, live: &MachineConfig, secrets: &Secrets) {
        let running = live.kubernetes_version().and_then(|tag| tag.parse().ok());
        self.kubernetes_version = self.kubernetes_version.take().or(running);
        let distance = |contract: &Contract| {
            let candidate = Self { contract: Some(*contract), ..self.clone() };
            candidate.render(secrets).map_or(usize::MAX, |(it, _)| changed_paths(live, &it).len())
        };
        // Among equals, the oldest that has today's kinds of setting.
        let rank = |contract: &Contract| (distance(contract), *contract < Contract::V1_6);
        self.contract = self.contract.or_else(|| Contract::all().min_by_key(rank));
    }

    /// Checks the rendered config, and the snapshot that it may be bootstrapped from.
    pub(super) fn review(
        &self,
        config: &MachineConfig,
        is_blank: bool,
        notices: &mut Vec<TalosNotice>,
    ) -> Result<(), TalosNotice> {
        // A node that runs has been installed, or needs no disk.
        let is_moot = |it: &Finding| !is_blank && it.path == "machine.install.disk";
        notices.extend(summarize(config.validate().into_iter().filter(|it| !is_moot(it))));
        if role_of(config) != self.role {
            let detail = "A patch changes `machine.type`. Remove that setting from the patch, \
                          because the resource itself sets the node's role.";
            return Err(TalosNotice::invalid(detail).at(SpecField::Patches));
        }
        match &self.restore_snapshot {
            Some(path) if self.role == NodeRole::ControlPlane => {
                check_etcd_snapshot(path).map_err(|cause| {
                    let detail = format!("{}: {cause}.", path.display());
                    TalosNotice::invalid(detail).at(SpecField::RestoreSnapshot)
                })
            }
            _ => Ok(()),
        }
    }
}
