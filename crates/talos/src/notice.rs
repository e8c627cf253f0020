//! What the user is told about a node, in a form that any front can show.

use std::cmp::Reverse;
use std::fmt::Display;

use slipway_talos_config::Severity;

/// A warning, or the reason for a refusal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TalosNotice {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    /// The part of the spec to correct.
    pub field: Option<SpecField>,
    pub harm: Harm,
}

/// What the effect that a warning announces can do to a node, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Slight,
    /// Its labels or taints change, or may.
    Marks,
    /// Some of its components stay on the old Kubernetes version.
    PartialUpgrade,
    Reboot,
    /// A NoExecute taint, which heeds no PodDisruptionBudget.
    Eviction,
    /// Its Node is deleted.
    Rename,
}

/// A part of a [`TalosNodeSpec`](crate::TalosNodeSpec), which the front maps to its own argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SpecField {
    Role,
    InstallImage,
    KubernetesVersion,
    Patches,
    Patch(usize),
    RestoreSnapshot,
}

/// What messages call a node: its name with its address, or the address alone.
pub fn node_label(name: Option<&str>, address: &str) -> String {
    match name.filter(|name| !name.is_empty() && *name != address) {
        Some(name) => format!("{name} ({address})"),
        None => address.into(),
    }
}

impl TalosNotice {
    /// One notice for all that a plan does to a node: an error or else the most harmful, with a
    /// paragraph for each other.
    pub fn joined(notices: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut notices = Vec::from_iter(notices);
        notices.sort_by_key(|it| Reverse((it.severity == Severity::Error, it.harm)));
        let join =
            |all: Self, next: Self| all.advise(&format!("{}. {}", next.summary, next.detail));
        notices.into_iter().reduce(join)
    }

    pub(crate) fn error(summary: impl Into<String>, detail: impl Display) -> Self {
        let (summary, detail) = (summary.into(), detail.to_string());
        Self { severity: Severity::Error, summary, detail, field: None, harm: Harm::Slight }
    }

    pub(crate) fn warning(summary: impl Into<String>, detail: impl Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(summary, detail) }
    }

    pub(crate) fn invalid(detail: impl Display) -> Self {
        Self::error("Invalid value", detail)
    }

    /// "Cannot `verb` node `node`", in the node's words.
    pub fn cannot(verb: &str, node: &str, cause: impl Display) -> Self {
        Self::error(format!("Cannot {verb} node {node}"), cause)
    }

    pub fn unusable_secrets(cause: impl Display) -> Self {
        Self::error("Unusable machine secrets", cause)
    }

    pub fn unusable_client(cause: impl Display) -> Self {
        Self::error("Unusable client configuration", cause)
    }

    pub fn new_identity(node: &str, lost: &str) -> Self {
        Self::error(
            format!("This plan would change the keys of node {node}"),
            format!(
                "The plan replaces {lost}. With other keys, the node would be cut off from its \
                 cluster, or could no longer decrypt the cluster's Secrets."
            ),
        )
    }

    pub fn in_maintenance(node: &str) -> Self {
        Self::warning(
            format!("Node {node} is in maintenance mode"),
            "The machine has no config, probably because it was reset or rebuilt, so Slipway \
             cannot verify its identity. Applying this plan sends the node's config, which \
             holds the cluster's secrets, to the machine at this address. Make sure that it is \
             the right machine.",
        )
    }

    pub fn may_be_upgraded(node: &str) -> Self {
        let detail = "`install_image` is not known until the apply. If it names another Talos \
                      release or schematic, the apply drains, upgrades and reboots the node.";
        Self::warning(format!("Applying this plan may reboot node {node}"), detail)
            .at(SpecField::InstallImage)
            .causing(Harm::Reboot)
    }

    pub fn will_be_wiped(node: &str) -> Self {
        Self::warning(
            format!("Applying this plan resets node {node}"),
            "A reset wipes the node's config and /var, including its etcd data and any local \
             volumes there. It keeps the Talos installation and the other disks, but destroying \
             the VM deletes those too. A machine that does not answer is only removed from the \
             cluster.",
        )
    }

    pub(crate) fn at(self, field: SpecField) -> Self {
        Self { field: Some(field), ..self }
    }

    pub(crate) fn causing(self, harm: Harm) -> Self {
        Self { harm, ..self }
    }

    /// Adds a paragraph that says what to do next.
    pub(crate) fn advise(self, advice: &str) -> Self {
        Self { detail: format!("{}\n\n{advice}", self.detail), ..self }
    }
}
