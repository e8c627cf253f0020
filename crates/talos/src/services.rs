//! What a service's state and events say.

use crate::proto::machine::{ServiceEvent, ServiceInfo};

/// One exit may be chance. Talos starts a service again 5 s after each.
const CRASH_LOOP: usize = 3;

impl ServiceInfo {
    /// It has passed a health check since it started: Talos clears the verdict at every stop.
    pub(crate) fn is_up(&self) -> bool {
        self.state == "Running" && self.health.as_ref().is_some_and(|health| health.healthy)
    }

    /// Talos does not start it again by itself.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state.as_str(), "Failed" | "Finished")
    }

    /// A Bootstrap cancels the pull that is under way, which shows as a failure for a moment.
    pub(crate) fn has_failed(&self) -> bool {
        self.state == "Failed" && !self.last_event().contains("context canceled")
    }

    pub(crate) fn has_failed_to_pull(&self) -> bool {
        self.has_failed() && self.last_event().contains("failed to pull image")
    }

    /// Whether its process keeps exiting, with no health check passed in between.
    pub(crate) fn keeps_exiting(&self) -> bool {
        let since = self
            .newest_first()
            .take_while(|event| !is_stop_or_start(event) && event.msg != "Health check successful");
        !self.is_up()
            && since.filter(|it| it.msg.contains("going to restart")).count() >= CRASH_LOOP
    }

    /// When Talos last stopped or started it on purpose.
    pub(crate) fn last_restart(&self) -> Option<prost_types::Timestamp> {
        self.newest_first().find(|event| is_stop_or_start(event))?.ts
    }

    /// Its state and its last event.
    pub(crate) fn summary(&self) -> String {
        let event: Vec<_> = self.last_event().split_whitespace().collect();
        format!("{} is {}: {}", self.id, self.state, event.join(" "))
    }

    fn last_event(&self) -> &str {
        self.newest_first().next().map_or("", |event| &event.msg)
    }

    fn newest_first(&self) -> impl Iterator<Item = &ServiceEvent> {
        self.events.iter().flat_map(|history| history.events.iter().rev())
    }
}

fn is_stop_or_start(event: &ServiceEvent) -> bool {
    matches!(event.state.as_str(), "Stopping" | "Starting" | "Preparing")
}
