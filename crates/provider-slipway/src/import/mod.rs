//! What the import of a control plane and of a pool both find. It writes nothing.

mod arguments;
mod id;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use slipway_api::Error;
use slipway_cluster::{CONTROL_PLANE, ObservedPool, Stage};
use slipway_cluster_k3s::{ImportLogin, Reached};
use slipway_cluster_proxmox::{FoundVm, find_vms};
use slipway_k3s::K3sRole;
use slipway_membership::NodeRole;
use slipway_plugin::{Context, Diagnostic, Result};
use slipway_talos::{TalosSession, role_of};
use slipway_talos_config::{ClientCredentials, MachineConfig};
use slipway_wait::Deadline;

use crate::Slipway;
use crate::apply::{Nodes, OBSERVED, nodes_of};
use crate::arguments::{is_name, is_pool_name};

const LIMIT: Duration = Duration::from_secs(600);
const READS_AT_ONCE: usize = 8;

/// What the nodes had when they were imported. Every later release must be able to read it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Imported {
    pub talos: Option<slipway_cluster_talos::FoundNodes>,
    pub k3s: Option<slipway_cluster_k3s::FoundNodes>,
}

pub(crate) struct Found {
    /// That of the cluster, or of the pool.
    pub name: String,
    /// Each mark has its node's name.
    pub vms: Vec<FoundVm>,
    pub imported: Imported,
    /// Those of k3s, in the order of the VMs.
    pub hosts: Vec<Reached>,
    pub deadline: Deadline,
}

pub(crate) fn cannot(cause: impl std::fmt::Display) -> Diagnostic {
    let cause = cause.to_string();
    let detail = format!("{}.", cause.trim_end_matches('.'));
    Diagnostic::error("Cannot import these machines", detail)
        .advise("Nothing was changed. docs/cluster-import.md in Slipway's manual says what an import needs.")
}

impl Imported {
    pub fn read(text: &SecretString) -> Result<Self> {
        let damaged = |_| {
            Diagnostic::error(
                "Damaged state",
                "The `imported` attribute in this resource's state cannot be read. Restore the \
                 state from a backup.",
            )
        };
        serde_json::from_str(text.expose_secret()).map_err(damaged)
    }

    pub fn text(&self) -> SecretString {
        serde_json::json!(self).to_string().into()
    }

    pub fn has_node(&self, name: &str) -> bool {
        self.talos.iter().any(|it| it.0.contains_key(name))
            || self.k3s.iter().any(|it| it.nodes.contains_key(name))
    }
}

fn at(vm: &FoundVm) -> impl FnOnce(Error) -> Error + use<> {
    let place = format!("VM {} at {}", vm.machine.id, vm.address);
    |error| error.context(place)
}

impl Found {
    pub async fn read(id: &str, role: NodeRole, provider: &Slipway, cx: &Context) -> Result<Self> {
        let is_cluster = role == NodeRole::ControlPlane;
        let (name, named) = id::parse(id, if is_cluster { is_name } else { is_pool_name })?;
        let (deadline, proxmox) = (cx.deadline(LIMIT), provider.proxmox()?);
        let vms = deadline.race("Proxmox", find_vms(&proxmox, &named)).await.map_err(cannot)?;
        let (vms, (imported, hosts)) = (vms.map_err(cannot)?, Default::default());
        let mut found = Self { name, vms, imported, hosts, deadline: deadline.clone() };
        found.check_marks(is_cluster)?;
        let read = async {
            match (&provider.talosconfig, &provider.known_hosts) {
                (Some(credentials), None) => found.read_talos(credentials, role).await,
                (None, Some(known_hosts)) => {
                    found.read_k3s(ImportLogin { engine: &provider.k3s, known_hosts }, role).await
                }
                _ => Err(Error::invalid(
                    "to import, the `slipway` provider needs exactly one of `talosconfig` (for \
                     Talos) and `ssh` (for k3s). To import clusters of both kinds, configure the \
                     provider twice, with aliases",
                )),
            }
        };
        deadline.race("the nodes", read).await.map_err(cannot)?.map_err(cannot)?;
        let mut names = BTreeSet::new();
        for vm in &mut found.vms {
            let mark = &mut vm.machine.mark;
            if !names.insert(mark.name.clone()) {
                return Err(cannot(format!(
                    "two of the VMs have the same node name, {}",
                    mark.name
                )));
            }
            mark.pool = if is_cluster { CONTROL_PLANE.into() } else { found.name.clone() };
        }
        Ok(found)
    }

    /// A VM that has been a pool's goes back to the same one.
    fn check_marks(&self, is_cluster: bool) -> Result<()> {
        for machine in
            self.vms.iter().map(|it| &it.machine).filter(|it| !it.mark.cluster.is_empty())
        {
            let (id, mark) = (&machine.id, &machine.mark);
            let is_same = match is_cluster {
                true => mark.cluster == self.name && mark.pool == CONTROL_PLANE,
                false => mark.pool == self.name,
            };
            if !is_same {
                return Err(cannot(format!(
                    "VM {id} belongs to the pool {:?} of the cluster {:?}",
                    mark.pool, mark.cluster
                )));
            }
            if mark.stage != Stage::Joined {
                return Err(cannot(format!(
                    "VM {id} has not finished joining or leaving the cluster. Leave it out of \
                     the import ID"
                )));
            }
        }
        Ok(())
    }

    async fn read_talos(
        &mut self,
        credentials: &ClientCredentials,
        role: NodeRole,
    ) -> slipway_api::Result<()> {
        let session = &TalosSession::default();
        let read = async |vm: &FoundVm| {
            let (name, node) = session
                .inspect(credentials, IpAddr::from(vm.address).into(), &vm.machine.mark.uuid)
                .await?;
            match role_of(&MachineConfig::parse(&node.config).map_err(Error::invalid)?) {
                own if own == role => Ok((name, node)),
                NodeRole::Worker => {
                    Err(Error::refused("it is a worker; import it into a `slipway_node_pool`"))
                }
                NodeRole::ControlPlane => {
                    Err(Error::refused("it is a control plane; import it into a `slipway_cluster`"))
                }
            }
        };
        let reads = Vec::from_iter(
            self.vms.iter().map(|vm| read(vm).map(move |it| it.map_err(at(vm))).boxed()),
        );
        let nodes: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let found = self.imported.talos.insert(Default::default());
        for (vm, (name, node)) in self.vms.iter_mut().zip(nodes) {
            vm.machine.mark.name.clone_from(&name);
            found.0.insert(name, (vm.address, node));
        }
        found.versions().map(drop)
    }

    async fn read_k3s(
        &mut self,
        login: ImportLogin<'_>,
        role: NodeRole,
    ) -> slipway_api::Result<()> {
        let (role, deadline) = (
            if role == NodeRole::Worker { K3sRole::Agent } else { K3sRole::Server },
            &self.deadline,
        );
        let read = async |vm: &FoundVm| {
            let mark = &vm.machine.mark;
            let reached = login.read(vm.address, mark.host_key.as_deref(), role, deadline).await?;
            match &reached.found.uuid {
                Some(uuid) if *uuid != mark.uuid => Err(Error::refused(
                    "a different machine answers at that address: its SMBIOS UUID is not the VM's",
                )),
                _ => Ok(reached),
            }
        };
        let reads = Vec::from_iter(
            self.vms.iter().map(|vm| read(vm).map(move |it| it.map_err(at(vm))).boxed()),
        );
        self.hosts = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let found = self.imported.k3s.insert(Default::default());
        for (vm, reached) in self.vms.iter_mut().zip(&self.hosts) {
            let (mark, name) = (&mut vm.machine.mark, &reached.found.name);
            (mark.name, mark.host_key) = (name.clone(), reached.host.host_key());
            vm.gateway = vm.gateway.or(reached.found.gateway);
            found.usual_names.extend([name.clone(), vm.address.to_string()]);
            found.nodes.insert(name.clone(), reached.found.node.clone());
        }
        match Vec::from_iter(BTreeSet::from_iter(
            found.nodes.values().map(|it| it.version.as_str()),
        )) {
            versions if versions.len() == 1 => Ok(()),
            versions => Err(Error::refused(format!(
                "the nodes run {}; bring them to one version first",
                versions.join(" and ")
            ))),
        }
    }

    /// Stores the machines as a refresh would, and returns the `nodes` output.
    pub fn remember(&self, cx: &Context) -> Nodes {
        let observed =
            ObservedPool::of_import(self.vms.iter().map(|it| it.machine.clone()).collect());
        cx.remember(OBSERVED, &observed);
        nodes_of(&observed)
    }
}
