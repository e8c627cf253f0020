//! What an apply would have to do to a node, what it warns of, and what it refuses.
//!
//! Each check adds to `notices`. An error among those fails the plan as an `Err` does, but lets the
//! other checks run.

use std::sync::LazyLock;

use slipway_api::{Error, Kind};
use slipway_talos_config::{Contract, KubernetesVersion, MachineConfig, Secrets};
use slipway_version::Version;

use super::TalosNodeStatus::{Joined, Maintenance};
use super::transition::Transition;
use super::{PriorTalosNode, TalosNode, TalosNodeOrigin, TalosNodeSpec, TalosNodeState};
use crate::mark_preview::preview_marks;
use crate::running_image::RunningImage;
use crate::upgrade::check_upgrade;
use crate::{ConfigPreview, Harm, SpecField, TalosConnection, TalosNotice, TalosSession, role_of};

/// Lets the first plan check a config whose secrets do not exist yet. This contract's keys are quick to make.
static THROWAWAY: LazyLock<Option<Secrets>> =
    LazyLock::new(|| Secrets::generate(Contract::V1_6).ok());

/// The plan of a node that exists.
pub struct TalosNodePlan {
    /// The spec's own, or those of an imported node where the spec leaves them open.
    pub contract: Option<Contract>,
    pub kubernetes_version: Option<KubernetesVersion>,
    pub config_digest: String,
    /// Whether [`TalosNode::update`] has anything to do.
    pub has_work: bool,
    /// The warning of its upgrade and its new config.
    pub change: Option<TalosNotice>,
    /// The warning that holds whatever the installer: of its new name, of components that are not
    /// upgraded, and of its labels and taints.
    pub side_effects: Option<TalosNotice>,
}

/// What a node that answers says of itself.
struct Live {
    connection: TalosConnection,
    config: MachineConfig,
    image: RunningImage,
}

impl TalosNodeSpec {
    /// Checks a node that is yet to be made, asking no machine. Returns the digest of its config, if
    /// the secrets are known. With a `session`, its version must suit the other planned nodes.
    pub fn plan_create(
        &self,
        secrets: Option<&Secrets>,
        session: Option<&TalosSession>,
        notices: &mut Vec<TalosNotice>,
    ) -> Result<Option<String>, TalosNotice> {
        let Some(any_secrets) = secrets.or_else(|| THROWAWAY.as_ref()) else { return Ok(None) };
        let (config, warnings) = self.render(any_secrets)?;
        notices.extend(warnings);
        self.review(&config, true, notices)?;
        if let Some(session) = session {
            TalosNode { session, spec: self, secrets: any_secrets }.check_skew(&config)?;
        }
        Ok(secrets.map(|_| config.digest()))
    }
}

impl TalosNode<'_> {
    /// Asks the node, with one short try, only if it is imported or has to change.
    pub async fn plan_update(
        &self,
        prior: &PriorTalosNode,
        notices: &mut Vec<TalosNotice>,
    ) -> Result<TalosNodePlan, TalosNotice> {
        let mut spec = self.spec.clone();
        let mut live = None;
        if prior.spec().is_none() {
            let imported = live.insert(self.look_at_imported(&prior.state).await?);
            spec.adopt_versions(&imported.config, self.secrets);
        }
        let node = TalosNode { spec: &spec, ..*self };
        let (config, warnings) = spec.render(self.secrets)?;
        node.check_skew(&config)?;
        let config_digest = config.digest();
        let has_work = prior.state.config_digest.as_ref() != Some(&config_digest)
            || !prior.state.is(Joined)
            || prior.spec().is_none_or(|before| {
                spec.label != before.label
                    || spec.address != before.address
                    || spec.upgrades(before)
                    || spec.restores_anew(before)
                    || spec.apply_mode.unstages(before.apply_mode)
            })
            || node.lags_behind(&prior.state, &config, notices);
        let (mut change, mut side_effects) = (None, None);
        if has_work {
            let is_blank = prior.state.is(Maintenance);
            notices.extend(warnings);
            spec.review(&config, is_blank, notices)?;
            if is_blank {
                notices.push(TalosNotice::in_maintenance(&prior.spec().unwrap_or(&spec).label));
            } else {
                (change, side_effects) = node.check_change(prior, live, &config, notices).await?;
            }
        }
        let TalosNodeSpec { contract, kubernetes_version, .. } = spec;
        Ok(TalosNodePlan {
            contract,
            kubernetes_version,
            config_digest,
            has_work,
            change,
            side_effects,
        })
    }

    async fn look(&self, state: &TalosNodeState) -> Result<Result<Live, Error>, TalosNotice> {
        let route = self.access(state)?.route;
        Ok(async {
            let connection = route.configured().await?;
            state.check_machine(&connection).await?;
            let config = connection.config(self.spec.apply_mode.may_stage()).await?;
            Ok(Live { image: connection.running_image().await?, connection, config })
        }
        .await)
    }

    async fn look_at_imported(&self, state: &TalosNodeState) -> Result<Live, TalosNotice> {
        let node = &self.spec.label;
        let live =
            self.look(state).await?.map_err(|error| TalosNotice::cannot("import", node, error))?;
        if role_of(&live.config) != self.spec.role {
            let detail = format!(
                "The imported node {node} is not a {}. Set `machine_type` to the role that it \
                 has.",
                self.spec.machine_type()
            );
            return Err(TalosNotice::invalid(detail).at(SpecField::Role));
        }
        Ok(live)
    }

    fn check_skew(&self, config: &MachineConfig) -> Result<(), TalosNotice> {
        let Self { session, spec, secrets } = self;
        let Some(version) = config.kubernetes_version().and_then(Version::of) else {
            return Ok(());
        };
        // New clusters share the throwaway secrets, so the endpoint tells them apart.
        let identity = [secrets.cluster.id.as_str(), &spec.cluster_endpoint].concat();
        session.clusters.get(&identity).skew.check(&spec.label, spec.role, version).map_err(|why| {
            TalosNotice::error("Unsupported version skew", why).at(SpecField::KubernetesVersion)
        })
    }

    /// Whether the node runs an older Talos or another schematic than its config names, as after a
    /// rollback. A newer release only gets a warning, so that an upgrade by hand blocks no plan.
    fn lags_behind(
        &self,
        state: &TalosNodeState,
        config: &MachineConfig,
        notices: &mut Vec<TalosNotice>,
    ) -> bool {
        let images = state.running_image(None).zip(config.install_image());
        let Some((RunningImage { release: running, .. }, image)) =
            images.filter(|(running, image)| running.needs_upgrade(image))
        else {
            return false;
        };
        let Err(why) = check_upgrade(&running, image) else { return true };
        let summary = format!("Node {} runs Talos {running}", self.spec.label);
        let advice = "The node stays on the release that it runs. To clear this warning, set \
                      `install_image` to an installer of that release.";
        notices.push(TalosNotice::warning(summary, why).advise(advice));
        false
    }

    /// A node that does not answer is taken to have the config of its last spec. Returns the
    /// warning of the change, and the one of its side effects.
    async fn check_change(
        &self,
        prior: &PriorTalosNode,
        live: Option<Live>,
        new: &MachineConfig,
        notices: &mut Vec<TalosNotice>,
    ) -> Result<(Option<TalosNotice>, Option<TalosNotice>), TalosNotice> {
        let node = self.spec.label.as_str();
        let live = match live {
            Some(live) => Some(live),
            None => match self.look(&prior.state).await? {
                Err(error) if error.kind == Kind::Untrusted => {
                    return Err(TalosNotice::cannot("change", node, error));
                }
                live => live.ok(),
            },
        };
        let remembered = || match &prior.origin {
            TalosNodeOrigin::Applied { spec, secrets } => {
                Some(spec.render(secrets.as_ref()?).ok()?.0)
            }
            TalosNodeOrigin::Imported => None,
        };
        let Some(old) = live.as_ref().map(|live| live.config.clone()).or_else(remembered) else {
            return Ok((None, preview_marks(node, Some(new), None, async { None }).await));
        };
        let running = match &live {
            Some(live) => Some(live.image.clone().heeding_schematic(prior.heeds_schematic())),
            None => prior.state.running_image(old.install_image()),
        };
        let transition = Transition {
            node,
            state: &prior.state,
            running: running.as_ref(),
            old: &old,
            is_active: live.is_some() && !self.spec.apply_mode.may_stage(),
            new,
        };
        let mut effects = Vec::new();
        transition.check(&mut effects)?;
        let upgrade = prior.spec().and_then(|before| self.spec.new_kubernetes(before));
        self.spec.check_pins(upgrade, [&old, new], &mut effects)?;
        let connection = live.as_ref().map(|live| &live.connection);
        notices.extend(self.sync_notice(prior, [&old, new], connection).await);
        let (mode, follows_upgrade) = (self.spec.apply_mode, transition.upgrades_talos());
        let preview = ConfigPreview { node, old: &old, new, mode, follows_upgrade, connection };
        let is_staged = mode.stages(preview.report(&mut effects).await?);
        let kubernetes = async { self.kubernetes(None).ok() };
        let marks = preview_marks(node, (!is_staged).then_some(new), connection, kubernetes).await;
        let (side_effects, change): (Vec<_>, Vec<_>) = effects
            .into_iter()
            .partition(|it| matches!(it.harm, Harm::Rename | Harm::PartialUpgrade));
        Ok((
            TalosNotice::joined(change),
            TalosNotice::joined(side_effects.into_iter().chain(marks)),
        ))
    }
}
