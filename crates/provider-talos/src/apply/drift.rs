//! What a node has, and whether a difference from its resource's config is to be undone.

use slipway_api::Result;
use slipway_plugin::{Context, Diagnostic};
use slipway_talos::{ApplyMode, Reached, Rollback, TalosAccess, TalosConnection};
use slipway_talos_config::{Downgrade, MachineConfig, changed_paths};

use super::{Apply, text};

/// In the private state: the digest of what the node had when we took over from siderolabs'
/// provider, which never looks. It is empty once we have sent a config.
const INHERITED: &str = "inherited";
/// Stands for that digest if our first update came before we could ask the node.
const UNSEEN: &str = "unseen";
/// The digests of the configs that we have sent since we last raised Kubernetes, until the node is
/// seen healthy.
const UNPROVEN: &str = "unproven";

pub(super) enum Live {
    Maintenance,
    Configured(Box<LiveConfig>),
}

pub(super) struct LiveConfig {
    pub connection: TalosConnection,
    /// For a resource that stages its config, the one for the next boot.
    pub config: MachineConfig,
    /// Of that one's text.
    pub hash: String,
    pub active: MachineConfig,
}

impl Live {
    /// One short try.
    pub async fn of(access: &TalosAccess, mode: ApplyMode) -> Result<Self> {
        let Reached::Configured(connection) = access.route.reach().await? else {
            return Ok(Self::Maintenance);
        };
        let text = connection.config_text(mode.may_stage()).await?;
        let config = MachineConfig::parse(&text).map_err(slipway_api::Error::refused)?;
        let active =
            if mode.may_stage() { connection.config(false).await? } else { config.clone() };
        Ok(Self::Configured(
            LiveConfig { connection, config, hash: text::hash(&text), active }.into(),
        ))
    }
}

fn unproven(cx: &Context) -> Vec<String> {
    cx.recall(UNPROVEN).unwrap_or_default()
}

/// Whether the node may never have run the Kubernetes of this config.
pub(super) fn is_unproven(config: &MachineConfig, cx: &Context) -> bool {
    unproven(cx).contains(&config.digest())
}

/// Notes an update that sends nothing.
pub(super) fn note_idle_update(cx: &Context) {
    if !cx.is_recorded() && cx.recall::<String>(INHERITED).is_none() {
        cx.remember(INHERITED, &UNSEEN);
    }
}

/// Whether the config was sent by a release of ours that capped no contract, and took no notes.
pub(super) fn predates_capping(cx: &Context) -> bool {
    cx.is_recorded() && cx.recall::<String>(INHERITED).is_none()
}

/// Notes a config that is about to be sent, and returns whether it may take Kubernetes back.
pub(super) fn note_sending(
    config: &MachineConfig,
    prior: Option<&Apply>,
    cx: &Context,
) -> Rollback {
    let mut sent = unproven(cx);
    let may_be_ours = prior.is_none() || !sent.is_empty();
    let is_raised = |old| Downgrade::of_kubernetes(config, old).is_some();
    if may_be_ours || prior.and_then(Apply::applied).is_none_or(is_raised) {
        sent.push(config.digest());
        cx.remember(UNPROVEN, &sent);
    }
    cx.remember(INHERITED, &"");
    if may_be_ours { Rollback::IfUnhealthy } else { Rollback::Never }
}

impl Apply {
    /// Brings the notes in the private state up to date with what the node has.
    pub(super) async fn take_note(&self, live: &LiveConfig, access: &TalosAccess, cx: &Context) {
        if cx.recall::<String>(INHERITED).map_or(!cx.is_recorded(), |it| it == UNSEEN) {
            cx.remember(INHERITED, &live.config.digest());
        }
        if live.config.digest() == live.active.digest() {
            self.note_health(access, cx).await;
        }
    }

    /// A node that is healthy has run the Kubernetes of its active config.
    pub(super) async fn note_health(&self, access: &TalosAccess, cx: &Context) {
        if !unproven(cx).is_empty() && self.is_healthy(access, cx).await {
            cx.remember(UNPROVEN, &[""; 0]);
        }
    }

    /// Whether the node is to get `own` again. A difference that stays gets a warning.
    pub(super) fn has_drifted(&self, live: &Live, own: &MachineConfig, cx: &Context) -> bool {
        let Live::Configured(live) = live else { return true };
        let paths = changed_paths(&live.config, own);
        if paths.is_empty() {
            return false;
        }
        let kubernetes = Downgrade::of_kubernetes(&live.active, own);
        let detail = if let Some(Downgrade { from, to, .. }) = kubernetes
            && !is_unproven(&live.active, cx)
        {
            format!(
                "The node has Kubernetes {from}, but this resource's config has the older {to}. \
                 Set `kubernetes_version` to {from}. Until then, no change can be applied to \
                 the node."
            )
        } else if let Some(Downgrade { from, to, .. }) = Downgrade::of_installer(&live.config, own)
            && paths.len() == 1
        {
            format!(
                "The node's config names the installer of Talos {from}, but this resource's \
                 config names the older {to}. To clear this warning, update the installer image \
                 in your configuration."
            )
        } else if cx.recall(INHERITED) == Some(live.config.digest()) {
            format!(
                "The two configs already differed before you switched to this provider, because \
                 of an edit with talosctl or a second resource for the node. The next change \
                 overwrites {}. To keep the node's values, add them to your configuration first.",
                paths.join(", ")
            )
        } else {
            return true;
        };
        let summary =
            format!("Node {} keeps a config that differs from this resource's", self.label(cx));
        cx.report(Diagnostic::warning(summary, detail));
        false
    }
}
