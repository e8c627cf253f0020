//! What each release of `siderolabs/talos` assumes where its user names no version.

use slipway_plugin::{Diagnostic, Result};
use slipway_talos_config::{Contract, MachineConfig};

/// A release takes all three from the Talos library that it was built with.
#[derive(Clone, Copy)]
pub(crate) struct Release {
    /// A name without its last number stands for the last release of the series.
    names: &'static [&'static str],
    pub contract: Contract,
    talos: &'static str,
    pub kubernetes: &'static str,
}

const fn release(
    names: &'static [&'static str],
    contract: Contract,
    talos: &'static str,
    kubernetes: &'static str,
) -> Release {
    Release { names, contract, talos, kubernetes }
}

/// Newest first. The first is the default for good: another would upgrade unpinned clusters.
const RELEASES: [Release; 9] = [
    release(&["0.11", "0.11.0"], Contract::V1_13, "v1.13.0", "v1.36.0"),
    release(&["0.10", "0.10.0", "0.10.1"], Contract::V1_12, "v1.12.0", "v1.35.0"),
    release(&["0.9", "0.9.0"], Contract::V1_11, "v1.11.0", "v1.34.0"),
    release(&["0.8", "0.8.0", "0.8.1"], Contract::V1_10, "v1.10.0", "v1.33.0"),
    release(&["0.7", "0.7.1"], Contract::V1_9, "v1.9.2", "v1.32.0"),
    release(&["0.7.0"], Contract::V1_9, "v1.9.0", "v1.32.0"),
    release(&["0.6", "0.6.1"], Contract::V1_8, "v1.8.1", "v1.31.1"),
    release(&["0.6.0"], Contract::V1_8, "v1.8.0", "v1.31.1"),
    release(&["0.5", "0.5.0"], Contract::V1_7, "v1.7.0", "v1.30.0"),
];

const ADVICE: &str = "If you come from another release of siderolabs/talos, set \
    `siderolabs_defaults` in the provider block to that release, \"0.5\" to \"0.11\".";

impl Release {
    pub fn installer(&self) -> String {
        format!("ghcr.io/siderolabs/installer:{}", self.talos)
    }

    fn gave_installer(&self, config: &MachineConfig) -> bool {
        config.install_image() == Some(&self.installer())
    }

    fn gave_kubernetes(&self, config: &MachineConfig) -> bool {
        config.kubernetes_version() == Some(self.kubernetes)
    }
}

pub(crate) struct Defaults {
    pub release: Release,
    /// Whether the user has named the release.
    pub is_chosen: bool,
}

pub fn is_release(name: String) -> Result<(), String> {
    Defaults::of(Some(&name)).map(drop)
}

/// siderolabs' provider takes any `MAJOR.MINOR`, whatever follows a further dot.
pub fn is_talos_version(text: String) -> Result<(), String> {
    numbers(&text).map(drop)
}

fn numbers(text: &str) -> Result<(u32, u32), String> {
    let mut parts = text.strip_prefix('v').unwrap_or(text).split(['.', '-']).map(str::parse);
    match (parts.next(), parts.next()) {
        (Some(Ok(major)), Some(Ok(minor))) => Ok((major, minor)),
        _ => Err(format!("{text:?} is not a version of Talos, such as \"v1.12\".")),
    }
}

impl Defaults {
    pub fn of(name: Option<&str>) -> Result<Self, String> {
        let Some(name) = name else { return Ok(Self { release: RELEASES[0], is_chosen: false }) };
        let found = RELEASES.into_iter().find(|it| it.names.contains(&name));
        found.map(|release| Self { release, is_chosen: true }).ok_or_else(|| {
            format!(
                "{name:?} is not a release of siderolabs/talos from \"0.5\" to \"0.11\", such \
                 as \"0.7\" or \"0.7.0\"."
            )
        })
    }

    /// The contract for a `talos_version`, and what to say if it is newer than the release knows.
    /// That release renders its own newest then, and so do we if it was chosen.
    pub fn contract(&self, talos_version: &str) -> Result<(Contract, Option<Diagnostic>)> {
        let named = match numbers(talos_version).map_err(Diagnostic::invalid)? {
            (0, _) => Some(Contract::V1_0),
            (major, minor) => format!("{major}.{minor}").parse().ok(),
        };
        let (name, newest) = (self.release.names[0], self.release.contract);
        let summary = format!("siderolabs/talos {name} does not support Talos {talos_version}");
        let (contract, detail) = match named {
            Some(named) if named <= newest => return Ok((named, None)),
            Some(named) if !self.is_chosen => (
                named,
                format!(
                    "That release generates a config for Talos {newest} instead, while this \
                     provider generates one for {named}. To keep the config that \
                     siderolabs/talos generated, set `siderolabs_defaults = \"{name}\"` in the \
                     provider block."
                ),
            ),
            None if !self.is_chosen => {
                let detail = format!(
                    "This provider does not support it either. Set `talos_version` to a \
                     supported version, or set `siderolabs_defaults = \"{name}\"` in the \
                     provider block to get a config for Talos {newest}."
                );
                return Ok((newest, Some(Diagnostic::error(summary, detail))));
            }
            _ => (
                newest,
                format!(
                    "Like that release, this provider generates a config for Talos {newest} \
                     instead. To clear this warning, set `talos_version` to {newest}."
                ),
            ),
        };
        Ok((contract, Some(Diagnostic::warning(summary, detail))))
    }

    /// The warning for a config that leaves `talos_version` or `kubernetes_version` open.
    pub fn unpinned(&self) -> Option<Diagnostic> {
        let Release { contract, kubernetes, .. } = self.release;
        let detail = format!(
            "A `talos_machine_configuration` without `talos_version` or `kubernetes_version` \
             uses Talos {contract} and Kubernetes {kubernetes}, as siderolabs/talos 0.11 does."
        );
        let warning = Diagnostic::warning("Default versions of Talos and Kubernetes", detail);
        (!self.is_chosen).then(|| warning.advise(ADVICE))
    }

    /// What to say when the config that siderolabs' provider last gave a node is rendered otherwise
    /// now. It is an error if nothing but a default would upgrade Kubernetes.
    pub fn review(
        &self,
        node: &str,
        old: &MachineConfig,
        new: &MachineConfig,
    ) -> Option<Diagnostic> {
        let by = |gave: fn(&Release, &MachineConfig) -> bool| {
            let is_moved = gave(&self.release, new) && !gave(&self.release, old);
            RELEASES.iter().find(|it| is_moved && gave(it, old))
        };
        let by_kubernetes = by(Release::gave_kubernetes);
        let summary =
            format!("The config of node {node} differs from what siderolabs/talos generated");
        let Some(release) = by(Release::gave_installer).or(by_kubernetes) else {
            let detail = "Unless you have edited the config, the cause is that this provider \
                          has other default versions than your release of siderolabs/talos had.";
            let upgrades = self.release.gave_kubernetes(new) && !self.release.gave_kubernetes(old);
            let found = match upgrades {
                true => Diagnostic::error(summary, detail).advise(
                    "Set `kubernetes_version` to what the node runs. To move the node to the \
                     default version instead, set `siderolabs_defaults = \"0.11\"` in the \
                     provider block.",
                ),
                false => Diagnostic::warning(summary, detail).advise(ADVICE),
            };
            return (!self.is_chosen).then_some(found);
        };
        let detail = format!(
            "The node's config has the default versions of siderolabs/talos {0}, and this plan \
             has the defaults of {1}. To keep the current versions, set `siderolabs_defaults = \
             \"{0}\"` in the provider block. To accept the new ones, set it to \"{1}\".",
            release.names[0], self.release.names[0]
        );
        Some(match by_kubernetes.is_some() && !self.is_chosen {
            true => Diagnostic::error(summary, detail),
            false => Diagnostic::warning(summary, detail),
        })
    }
}
