//! What machined knows of a service.

use std::fmt::Display;
use std::time::SystemTime;

use prost_types::Timestamp;

use crate::proto::machine::{ServiceEvent, ServiceEvents, ServiceHealth, ServiceInfo};

const NOT_RUNNING: &str = "service not running";

/// Go's zero time.
pub(crate) const NEVER: Timestamp = Timestamp { seconds: -62_135_596_800, nanos: 0 };

/// With the numbers that an event gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Starting = 8,
    Waiting = 2,
    Preparing = 1,
    Running = 3,
    Stopping = 4,
    Finished = 5,
    Failed = 6,
}

#[derive(Default)]
pub(crate) struct Service {
    pub phase: Phase,
    /// The health in the latest event, which is all that Talos's controllers know. Only a change of
    /// health sends one, so a task that keeps restarting is of unknown health each time it runs.
    pub announced: Option<bool>,
    pub health: Option<bool>,
    health_message: String,
    health_changed: Option<SystemTime>,
    /// Of its latest task, once it is past preparing.
    pub pid: Option<u32>,
    pub pull_error: Option<String>,
    pub events: Vec<ServiceEvent>,
}

impl Service {
    pub fn is_up(&self) -> bool {
        self.phase == Phase::Running && self.health == Some(true)
    }

    pub fn describe(&self, id: &str) -> ServiceInfo {
        ServiceInfo {
            id: id.to_owned(),
            state: format!("{:?}", self.phase),
            events: Some(ServiceEvents { events: self.events.clone() }),
            health: Some(self.health()),
        }
    }

    pub fn health(&self) -> ServiceHealth {
        ServiceHealth {
            unknown: self.health.is_none(),
            healthy: self.health == Some(true),
            last_message: self.health_message.clone(),
            last_change: Some(self.health_changed.map_or(NEVER, Timestamp::from)),
        }
    }

    /// Returns whether that is a change.
    pub fn set_health(&mut self, health: Option<bool>, message: &str) -> bool {
        self.health_message = message.to_owned();
        let is_change = std::mem::replace(&mut self.health, health) != health;
        if is_change || health.is_none() {
            self.health_changed = Some(slipway_lab_clock::now());
        }
        is_change
    }

    pub fn enter(&mut self, phase: Phase, message: impl Display) -> Option<String> {
        (self.phase, self.announced) = (phase, None);
        if phase != Phase::Running && self.pid.is_some() {
            self.set_health(Some(false), NOT_RUNNING);
        }
        Some(format!("{message:#}"))
    }
}
