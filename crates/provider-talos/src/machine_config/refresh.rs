//! Reading a node into its state.

use slipway_membership::{NodeRole, Presence};
use slipway_plugin::Context;
use slipway_talos::{Connection, Error, Kind, Result, Route, Serving, Sighting};

use super::NodeConfig;
use super::model::{JOINED, MAINTENANCE, NOT_JOINED, UNFINISHED};
use crate::Talos;

/// In the private state: the ID of a control plane's member, and that the Node has been Ready.
pub const ETCD_MEMBER: &str = "etcd_member";
const WAS_READY: &str = "was_ready";

impl NodeConfig {
    /// Makes one short try, and changes nothing unless it succeeds.
    pub(super) async fn refresh(&mut self, route: &Route, cx: &Context) -> Result<Sighting> {
        let mut sighting = Sighting::of(route, self.role()).await;
        // Talos is `ready` with settings that it rejects, and between two exits of an API server.
        if !self.is(JOINED) && sighting.machine.is_healthy() {
            let problem = match self.role() {
                NodeRole::ControlPlane => Serving::problem_of(&sighting).await,
                NodeRole::Worker => sighting.rejection().await,
            };
            sighting.machine.presence = Presence::Installed { problem };
        }
        let machine = &sighting.machine;
        let status = match &machine.presence {
            Presence::Blank => {
                (self.status, self.config_digest) = (Some(MAINTENANCE.into()), None);
                return Ok(sighting);
            }
            Presence::Waiting => NOT_JOINED,
            Presence::Installed { .. } if sighting.is_cordoned_by_us() => UNFINISHED,
            // It may be the join or change that was cut short that keeps it from being healthy.
            Presence::Installed { problem: Some(_) } if !self.is(JOINED) => UNFINISHED,
            Presence::Installed { .. } => JOINED,
            _ => return Err(Error::new(Kind::NotNow, machine.describe())),
        };
        let connection = sighting.connection.as_ref();
        let connection = connection.ok_or_else(|| Error::new(Kind::NotNow, machine.describe()))?;
        let (uuid, release, config) = tokio::try_join!(
            self.check_machine(connection),
            connection.version(),
            connection.config(self.mode().may_stage()),
        )?;
        if machine.is_healthy() {
            let staged = self.mode().may_stage();
            let live = if staged { &connection.config(false).await? } else { &config };
            self.running_kubernetes_version = live.kubernetes_version().map(String::from);
        }
        self.status = Some(status.into());
        self.config_digest = Some(config.digest());
        self.node_name = machine.name.clone().or(self.node_name.take());
        self.machine_uuid = uuid;
        self.running_talos_version = Some(release);
        if let Some(id) = sighting.etcd_member_id() {
            cx.remember(ETCD_MEMBER, &id);
        }
        if sighting.is_node_ready() == Some(true) {
            cx.remember(WAS_READY, &true);
        }
        Ok(sighting)
    }

    /// What a refresh warns of. A Node that has only ever lacked a CNI is not ailing.
    pub(super) async fn problem(
        &self,
        sighting: &Sighting,
        talos: &Talos,
        cx: &Context,
    ) -> Option<String> {
        let Presence::Installed { problem } = &sighting.machine.presence else { return None };
        if problem.is_some() || sighting.is_node_ready() != Some(false) {
            return problem.clone();
        }
        let reason = self.why_not_ready(talos).await;
        let lacks_only_cni = reason.as_ref().is_none_or(|it| it.to_lowercase().contains("cni"));
        (cx.recall(WAS_READY) == Some(true) || !lacks_only_cni).then(|| match reason {
            Some(reason) => format!("its Node is not Ready: {reason}"),
            None => "its Node is not Ready".into(),
        })
    }

    async fn why_not_ready(&self, talos: &Talos) -> Option<String> {
        let kubernetes = self.kubernetes(&self.secrets(talos).ok()?, None).ok()?;
        let node = kubernetes.find_node(self.node_name.as_ref()?).await.ok()?.0?;
        let mut conditions = node.status?.conditions?.into_iter();
        conditions.find(|it| it.type_ == "Ready" && it.status != "True")?.message
    }

    /// The machine's UUID, unless it is another machine than the one in the state.
    pub(super) async fn check_machine(&self, connection: &Connection) -> Result<Option<String>> {
        match (connection.machine_uuid().await?, &self.machine_uuid) {
            (Some(found), Some(known)) if found != *known && !self.is(MAINTENANCE) => {
                Err(Error::new(
                    Kind::Foreign,
                    format!(
                        "the machine at this address has the UUID {found}, not {known}. If it is the \
                     right one, remove this resource from the state and import it"
                    ),
                ))
            }
            (found, _) => Ok(found),
        }
    }

    pub(super) fn is(&self, status: &str) -> bool {
        self.status.as_deref() == Some(status)
    }
}
