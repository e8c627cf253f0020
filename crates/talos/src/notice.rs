//! What the user is told about a node, in a form that any front can show.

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

impl TalosNotice {
    pub(crate) fn error(summary: impl Into<String>, detail: impl Display) -> Self {
        let (summary, detail) = (summary.into(), detail.to_string());
        Self { severity: Severity::Error, summary, detail, field: None }
    }

    pub(crate) fn warning(summary: impl Into<String>, detail: impl Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(summary, detail) }
    }

    pub(crate) fn invalid(detail: impl Display) -> Self {
        Self::error("Invalid value", detail)
    }

    /// "Cannot `verb` `node`", in the node's words.
    pub fn cannot(verb: &str, node: &str, cause: impl Display) -> Self {
        Self::error(format!("Cannot {verb} {node}"), cause)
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
                "It replaces {lost}. The node would leave its cluster, or could not read its Secrets."
            ),
        )
    }

    pub fn in_maintenance(node: &str) -> Self {
        Self::warning(
            format!("Node {node} is in maintenance mode"),
            "It was reset or rebuilt, so it cannot prove who it is. This apply sends it its config, \
             with the cluster's secrets.",
        )
    }

    pub fn may_be_upgraded(node: &str) -> Self {
        let detail = "`install_image` is not known until the apply. If it names another release or \
                      schematic, the node is drained and upgraded.";
        Self::warning(format!("Node {node} may reboot"), detail).at(SpecField::InstallImage)
    }

    pub fn will_be_wiped(node: &str) -> Self {
        Self::warning(
            format!("Node {node} will be reset"),
            "That wipes its config and /var, with etcd and any local volumes there. The reset leaves \
             Talos itself and its other disks, but a VM that is destroyed takes them with it.",
        )
    }

    pub(crate) fn at(self, field: SpecField) -> Self {
        Self { field: Some(field), ..self }
    }

    /// Adds a paragraph that says what to do next.
    pub(crate) fn advise(self, advice: &str) -> Self {
        Self { detail: format!("{}\n\n{advice}", self.detail), ..self }
    }
}
