//! One Talos node, as the membership engine sees and drives it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use slipway_membership::{
    Change, Datastore, Distribution, Failure, Kubernetes, Machine, Member, NodeObject, Presence,
    Role, Survey, Version, Work,
};
use slipway_talos_config::{MachineConfig, changed_identity};

use crate::probe::{ControlPlanes, member_addresses};
use crate::{
    Address, ApplyMode, Connection, Error, Kind, Reached, Result, Route, Sighting, check_upgrade,
    needs_upgrade,
};

const CONFIG_REVISION: &str = "talos.dev/config-version";
/// Talos creates its manifests under this name, and so does `talosctl upgrade-k8s`.
const FIELD_MANAGER: &str = "talos";

pub struct Spec {
    pub route: Route,
    pub role: Role,
    /// The node's own entry in `control_planes`, or for a worker its address.
    pub address: Address,
    pub control_planes: Vec<Address>,
    pub kubernetes: Kubernetes,
    /// `None` for a node that is to go.
    pub config: Option<MachineConfig>,
    pub apply_mode: ApplyMode,
    /// Whether a machine that cannot prove who it is may be sent the cluster's secrets.
    pub may_install: bool,
    pub founding: Founding,
    pub updates_manifests: bool,
    pub snapshot_folder: Option<PathBuf>,
    /// Whether a reset machine comes back in maintenance mode, or stays off.
    pub reboots_after_reset: bool,
}

/// What a cluster starts with, when no control plane holds its data.
pub enum Founding {
    Empty,
    Snapshot(PathBuf),
    /// It is an error, with this message.
    Refused(String),
}

pub struct Node {
    spec: Spec,
    /// It has been installed or upgraded with the wanted image, whatever its config says yet.
    has_image: AtomicBool,
    was_reconfigured: AtomicBool,
}

/// What to do next to a configured node.
enum Next<'a> {
    Nothing,
    /// First, because the new config may need the new release.
    Upgrade(&'a str),
    Reconfigure(&'a MachineConfig, Change),
    Reboot,
}

impl Node {
    pub fn new(spec: Spec) -> Self {
        Self { spec, has_image: false.into(), was_reconfigured: false.into() }
    }

    fn route_to(&self, address: &Address) -> Route {
        let route = &self.spec.route;
        if *address == self.spec.address { route.clone() } else { route.to(address) }
    }

    /// These control planes, and any member of etcd that runs without being among them.
    async fn control_planes(&self, addresses: &[Address]) -> ControlPlanes {
        let mut routes: Vec<_> = addresses.iter().map(|it| self.route_to(it)).collect();
        let mut seen = ControlPlanes::look(&routes).await;
        let declared = routes.len();
        if let Datastore::Etcd(members) = &seen.datastore
            && members.iter().any(|member| member.address.is_none())
            && let Some(healthy) = seen.sightings.iter().find(|it| it.machine.is_healthy())
            && let Some(connection) = &healthy.connection
            && let Ok(listed) = member_addresses(connection).await
        {
            let is_stray = |id| members.iter().any(|it| it.id == id && it.address.is_none());
            let strays = listed.iter().filter(|(id, _)| is_stray(*id));
            // etcd may be on a network that only the nodes reach.
            let endpoint =
                self.spec.route.endpoint.clone().or(healthy.machine.address.parse().ok());
            let through = Route { endpoint, ..self.spec.route.clone() };
            routes.extend(strays.map(|(_, address)| through.to(address)));
            seen = ControlPlanes::look(&routes).await;
        }
        // The engine knows each by the address that the user gave, and the others by none.
        let rename = |address: &str| {
            let at = routes.iter().position(|route| route.node.to_string() == address)?;
            addresses.get(at).map(Address::to_string)
        };
        if let Datastore::Etcd(members) = &mut seen.datastore {
            members.iter_mut().for_each(|it| it.address = it.address.as_deref().and_then(rename));
        }
        seen.sightings.truncate(declared);
        for (sighting, address) in seen.sightings.iter_mut().zip(addresses) {
            sighting.machine.address = address.to_string();
        }
        seen.learn_versions().await;
        seen
    }

    async fn next(
        &self,
        connection: &Connection,
        live: &MachineConfig,
        survey: &Survey,
    ) -> Result<Next<'_>> {
        let Some(wanted) = &self.spec.config else { return Ok(Next::Nothing) };
        if let Some(image) = wanted.install_image().filter(|_| !self.has_image.load(Relaxed))
            && survey.target.is_installed()
            && let running = connection.version().await?
            && needs_upgrade(&running, live.install_image(), image)
        {
            check_upgrade(&running, image).map_err(|why| Error::new(Kind::Refused, why))?;
            return Ok(Next::Upgrade(image));
        }
        let mode = self.spec.apply_mode;
        let current = if mode.may_stage() { &connection.config(true).await? } else { live };
        if current.digest() == wanted.digest() {
            return Ok(if has_given_up(connection, survey).await? {
                Next::Reboot
            } else {
                Next::Nothing
            });
        }
        let lost = changed_identity(live, wanted);
        if !lost.is_empty() {
            let message = format!("the new config would replace its {}", lost.join(", "));
            return Err(Error::new(Kind::Refused, message));
        }
        // The node knows best: which settings need a reboot differs from release to release.
        let drain = connection.would_reboot(wanted, mode).await?;
        let is_upgrade =
            mode != ApplyMode::Staged && live.kubernetes_version() != wanted.kubernetes_version();
        Ok(Next::Reconfigure(
            wanted,
            match (is_upgrade, drain) {
                (true, _) => Change::Upgrade { drain },
                (_, true) => Change::Restart { drain },
                _ => Change::Live,
            },
        ))
    }

    /// Right after a change the old API server still runs, and the node still calls that healthy.
    async fn is_api_server_stale(&self, connection: &Connection, target: &Machine) -> Option<bool> {
        let wanted = connection.api_server_revision().await.ok()??;
        let name = format!("kube-apiserver-{}", target.name.as_ref()?);
        let pod = self.spec.kubernetes.pod("kube-system", &name).await.ok()??;
        Some(pod.metadata.annotations?.get(CONFIG_REVISION)? != &wanted)
    }

    /// A refresh takes the node's own word, and would call a finished change unfinished.
    async fn is_cordon_stale(&self, sighting: &Sighting) -> Option<bool> {
        let name = sighting.machine.name.as_ref().filter(|_| sighting.is_cordoned_by_us())?;
        let node = self.spec.kubernetes.find_node(name).await.ok()?.0?;
        Some(!NodeObject::of(&node, "").is_cordoned_by_us)
    }

    async fn healthy_peer(&self, survey: &Survey, except: &Member) -> Result<Connection> {
        let Datastore::Etcd(members) = &survey.datastore else {
            return Err(Error::new(Kind::NotNow, "etcd's members are not known"));
        };
        let voters = members.iter().filter(|it| it.is_healthy && it.id != except.id);
        match voters.filter_map(|it| it.address.as_ref()?.parse().ok()).next() {
            Some(address) => self.route_to(&address).configured().await,
            None => Err(Error::new(Kind::NotNow, "no other declared control plane is healthy")),
        }
    }
}

/// An etcd that has left, or has stopped trying to join, tries again only after a reboot.
async fn has_given_up(connection: &Connection, survey: &Survey) -> Result<bool> {
    if survey.target.presence != Presence::Waiting
        || !survey.control_planes.iter().any(Machine::is_healthy)
    {
        return Ok(false);
    }
    Ok(connection
        .services()
        .await?
        .iter()
        .any(|it| it.id == "etcd" && it.state != "Preparing" && it.state != "Running"))
}

#[async_trait]
impl Distribution for Node {
    async fn observe(&self, outgoing: &[String]) -> Result<Survey, Failure> {
        let Spec { route, role, address, control_planes, .. } = &self.spec;
        let outgoing = outgoing.iter().filter_map(|it| it.parse().ok());
        let addresses: Vec<_> = control_planes.iter().cloned().chain(outgoing).collect();
        let worker = async {
            if *role == Role::Worker { Some(Sighting::of(route, *role).await) } else { None }
        };
        let (seen, worker) = tokio::join!(self.control_planes(&addresses), worker);
        let own = || seen.sightings.iter().find(|it| it.machine.address == address.to_string());
        let Some(sighting @ Sighting { machine, connection, .. }) = worker.as_ref().or_else(own)
        else {
            return Err(Failure::Lasting(format!("{address} is not among the control planes.")));
        };
        let mut survey = Survey {
            target: machine.clone(),
            change: Change::None,
            control_planes: seen.machines(),
            datastore: seen.datastore.clone(),
        };
        let (Some(connection), Some(wanted)) = (connection, &self.spec.config) else {
            return Ok(survey);
        };
        let live = connection.config(false).await?;
        survey.target.kubernetes = live.kubernetes_version().and_then(Version::of);
        if let Some(other) = live.machine_type().filter(|it| Some(*it) != wanted.machine_type()) {
            survey.target.presence = Presence::Foreign(format!("it is a {other}; reset it first"));
        } else if !matches!(survey.target.presence, Presence::Starting(_)) {
            survey.change = match self.next(connection, &live, &survey).await? {
                Next::Nothing => Change::None,
                Next::Upgrade(_) => Change::Upgrade { drain: true },
                Next::Reconfigure(_, change) => change,
                Next::Reboot => Change::Restart { drain: false },
            };
        }
        if self.was_reconfigured.load(Relaxed)
            && *role == Role::ControlPlane
            && survey.target.is_healthy()
            && self.is_api_server_stale(connection, &survey.target).await == Some(true)
        {
            let problem = Some("its API server does not run the new settings yet".into());
            survey.target.presence = Presence::Installed { problem };
        }
        let is_settled = survey.change == Change::None && survey.target.is_healthy();
        if is_settled && self.is_cordon_stale(sighting).await == Some(true) {
            let problem = Some("it has yet to see that its Node is uncordoned".into());
            survey.target.presence = Presence::Installed { problem };
        }
        Ok(survey)
    }

    fn kubernetes(&self) -> &Kubernetes {
        &self.spec.kubernetes
    }

    async fn install(&self, _: &Survey, work: &Work) -> Result<(), Failure> {
        let (Some(config), true) = (&self.spec.config, self.spec.may_install) else {
            return Err(Failure::Lasting(
                "It is in maintenance mode, which the plan did not show. Plan again.".into(),
            ));
        };
        let Reached::Maintenance(connection) = self.spec.route.reach().await? else {
            return Err(Failure::Passing("it has left maintenance mode".into()));
        };
        connection.install(config).await?.into_iter().for_each(|warning| work.warn(warning));
        Ok(())
    }

    async fn found(&self, on: &str, work: &Work) -> Result<(), Failure> {
        let address = on.parse().map_err(Failure::Lasting)?;
        let connection = self.route_to(&address).configured().await?;
        match &self.spec.founding {
            Founding::Empty => connection.bootstrap(false).await?,
            Founding::Snapshot(path) => {
                work.deadline.race("the snapshot's upload", connection.restore(path)).await??;
            }
            Founding::Refused(reason) => return Err(Failure::Lasting(reason.clone())),
        }
        Ok(())
    }

    async fn apply(&self, survey: &Survey, work: &Work) -> Result<(), Failure> {
        let route = &self.spec.route;
        let connection = route.configured().await?;
        let (boot, live) = tokio::try_join!(connection.boot_id(), connection.config(false))?;
        match self.next(&connection, &live, survey).await? {
            Next::Nothing => return Ok(()),
            Next::Reboot => connection.reboot().await?,
            Next::Upgrade(image) => {
                work.deadline.race("the installer", connection.upgrade(image)).await??;
                route.await_reboot(&boot, &work.deadline).await?;
                let running = Error::retry("its version", &work.deadline, || async {
                    route.configured().await?.version().await
                });
                let running = running.await?;
                if needs_upgrade(&running, None, image) {
                    return Err(Failure::Lasting(format!(
                        "After the upgrade to {image} it came back with {running}. See `talosctl dmesg`."
                    )));
                }
                self.has_image.store(true, Relaxed);
                return Ok(());
            }
            Next::Reconfigure(_, change) if change > survey.change => {
                return Err(Failure::Passing("it needs more than was planned for".into()));
            }
            Next::Reconfigure(config, _) => {
                let (warnings, reboots) =
                    connection.reconfigure(config, self.spec.apply_mode).await?;
                warnings.into_iter().for_each(|warning| work.warn(warning));
                self.was_reconfigured.store(true, Relaxed);
                if !reboots {
                    return Ok(());
                }
            }
        }
        Ok(route.await_reboot(&boot, &work.deadline).await?)
    }

    async fn snapshot(&self, work: &Work) -> Result<(), Failure> {
        let (Some(folder), Some(config)) = (&self.spec.snapshot_folder, &self.spec.config) else {
            return Ok(());
        };
        let connection = self.spec.route.configured().await?;
        let saving = connection.save_snapshot(folder, config.cluster_name().unwrap_or("etcd"));
        let path = work.deadline.race("an etcd snapshot", saving).await??;
        tracing::info!("saved an etcd snapshot as {}", path.display());
        Ok(())
    }

    async fn hand_over(&self, _: &Work) -> Result<(), Failure> {
        Ok(self.spec.route.configured().await?.forfeit_leadership().await?)
    }

    async fn remove_member(
        &self,
        member: &Member,
        survey: &Survey,
        _: &Work,
    ) -> Result<(), Failure> {
        // Leaving also stops its etcd and clears its data, which removal from outside does not.
        if member.is_healthy && member.address.as_ref() == Some(&survey.target.address) {
            return Ok(self.spec.route.configured().await?.leave_etcd().await?);
        }
        Ok(self.healthy_peer(survey, member).await?.remove_member(member.id).await?)
    }

    async fn finish(&self, work: &Work) -> Result<(), Failure> {
        if !self.spec.updates_manifests {
            return Ok(());
        }
        let manifests = self.spec.route.configured().await?.manifests().await?;
        work.deadline
            .race("the manifests", self.spec.kubernetes.apply(&manifests, FIELD_MANAGER))
            .await?
    }

    async fn wipe(&self, work: &Work) -> Result<(), Failure> {
        // The engine has done what a graceful reset would, and that one fails on the last member.
        Ok(self.spec.route.reset(false, self.spec.reboots_after_reset, &work.deadline).await?)
    }
}
