//! What a plan refuses, and warns of, when a running node is to change.

use slipway_plugin::{Context, Diagnostic, Result};
use slipway_talos::{Connection, Error, Kind, check_upgrade, needs_upgrade, short_name};
use slipway_talos_config::MachineConfig;
use slipway_version::Version;

use super::NodeConfig as Node;
use crate::Talos;
use crate::access::explain;
use crate::preview::{Preview, check_identity};

pub struct Change<'a> {
    prior: &'a Node,
    talos: &'a Talos,
    cx: &'a Context,
    live: Option<Live>,
}

struct Live {
    connection: Connection,
    config: MachineConfig,
    release: String,
}

impl<'a> Change<'a> {
    pub fn new(prior: &'a Node, talos: &'a Talos, cx: &'a Context) -> Self {
        Self { prior, talos, cx, live: None }
    }

    /// Makes one short try.
    async fn look(&self, wanted: &Node) -> Result<Result<Live, Error>> {
        let route = wanted.access(self.talos, self.prior.machine_uuid.clone())?.route;
        Ok(async {
            let connection = route.configured().await?;
            self.prior.check_machine(&connection).await?;
            let config = connection.config(wanted.mode().may_stage()).await?;
            Ok(Live { release: connection.version().await?, connection, config })
        }
        .await)
    }

    /// The config of a node that is being imported, which must answer.
    pub async fn adopted(&mut self, wanted: &Node) -> Result<&MachineConfig> {
        let live =
            self.look(wanted).await?.map_err(|error| explain("import", &wanted.node, &error))?;
        if slipway_talos::role_of(&live.config) != wanted.role() {
            let detail = format!("{} is not a {}.", wanted.node, wanted.machine_type);
            return Err(Diagnostic::invalid(detail).at(Node::MACHINE_TYPE));
        }
        Ok(&self.live.insert(live).config)
    }

    /// Whether the node runs an older Talos than its config names, as after a rollback. A newer
    /// one only gets a warning, so that an upgrade by hand blocks no plan.
    pub fn lags_behind(&self, config: &MachineConfig) -> bool {
        let versions = self.prior.running_talos_version.as_deref().zip(config.install_image());
        let Some((running, image)) =
            versions.filter(|(running, image)| needs_upgrade(running, None, image))
        else {
            return false;
        };
        let verdict = check_upgrade(running, image).inspect_err(|why| {
            let summary = format!("Node {} runs Talos {running}", self.prior.node);
            self.cx.report(
                Diagnostic::warning(summary, why).advise("Name that release in `install_image`."),
            );
        });
        verdict.is_ok()
    }

    pub async fn check(mut self, wanted: &Node, new: &MachineConfig) -> Result<()> {
        let (prior, node) = (self.prior, wanted.node.as_str());
        if self.live.is_none() {
            self.live = match self.look(wanted).await? {
                Err(error) if error.kind == Kind::Foreign => {
                    return Err(explain("change", node, &error));
                }
                live => live.ok(),
            };
        }
        let remembered = || Some(prior.render(&prior.secrets(self.talos).ok()?).ok()?.0);
        let old = self.live.as_ref().map(|live| live.config.clone()).or_else(remembered);
        let Some(old) = old else { return Ok(()) };
        check_identity(node, &old, new)?;

        // What the node was last healthy with, so that a version that never ran can be taken back.
        let running = prior.running_kubernetes_version.as_deref().or(old.kubernetes_version());
        if let Some((old, new)) =
            running.and_then(Version::of).zip(new.kubernetes_version().and_then(Version::of))
        {
            old.check_upgrade_to(new)
                .map_err(|why| unsupported("Kubernetes", why).at(Node::KUBERNETES_VERSION))?;
        }
        let release =
            self.live.as_ref().map(|live| &live.release).or(prior.running_talos_version.as_ref());
        if let Some((release, image)) = release.zip(new.install_image())
            && needs_upgrade(release, old.install_image(), image)
        {
            check_upgrade(release, image)
                .map_err(|why| unsupported("Talos", why).at(Node::INSTALL_IMAGE))?;
            let detail =
                format!("In its turn it is drained, and upgraded from {release} to {image}.");
            self.cx.report(Diagnostic::warning(format!("Node {node} will reboot"), detail));
        }
        if let Some((old, new)) = prior.node_name.as_ref().zip(new.hostname().map(short_name))
            && short_name(old) != new
        {
            let detail = format!(
                "Node {old} is deleted, and the labels, pods and local volumes that are bound to it do not follow."
            );
            self.cx
                .report(Diagnostic::warning(format!("Node {node} will be renamed {new}"), detail));
        }
        let connection = self.live.as_ref().map(|live| &live.connection);
        Preview { node, old: &old, new, mode: wanted.mode(), connection }
            .report(self.cx)
            .await
            .map(drop)
    }
}

fn unsupported(what: &str, why: String) -> Diagnostic {
    Diagnostic::error(format!("Unsupported {what} upgrade"), why)
}
