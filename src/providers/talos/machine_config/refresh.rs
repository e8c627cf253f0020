//! Reading a node into its state.

use slipway_membership::Presence;
use slipway_talos::{Connection, Error, Kind, Result, Route, Sighting};

use super::NodeConfig;
use super::model::{JOINED, MAINTENANCE, NOT_JOINED, UNFINISHED};

impl NodeConfig {
    /// Makes one short try, and changes nothing unless it succeeds. Returns what ails the node.
    pub(super) async fn refresh(&mut self, route: &Route) -> Result<Option<String>> {
        let sighting = Sighting::of(route, self.role()).await;
        let machine = &sighting.machine;
        let (status, problem) = match &machine.presence {
            Presence::Blank => {
                (self.status, self.config_digest) = (Some(MAINTENANCE.into()), None);
                return Ok(None);
            }
            Presence::Waiting => (NOT_JOINED, None),
            Presence::Installed { problem } if sighting.is_cordoned_by_us() => {
                (UNFINISHED, problem.clone())
            }
            // It may be the join or change that was cut short that keeps it from being healthy.
            Presence::Installed { problem: problem @ Some(_) } if !self.is(JOINED) => {
                (UNFINISHED, problem.clone())
            }
            Presence::Installed { problem } => (JOINED, problem.clone()),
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
        Ok(problem)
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
