//! Says what the apply is doing, in the log and in Kubernetes Events.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use slipway_kubernetes::NodeEvent;

use crate::ClusterApi;

/// No step waits longer for its Event.
const POST_LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Journal(Mutex<State>);

#[derive(Default)]
struct State {
    /// `None` while Kubernetes does not answer. The Events are then posted later.
    api: Option<Arc<dyn ClusterApi>>,
    unposted: Vec<NodeEvent>,
    last_message: String,
}

impl Journal {
    pub async fn connect(&self, api: Option<Arc<dyn ClusterApi>>) {
        self.state().api = api;
        self.post().await;
    }

    pub async fn record(&self, node: &str, reason: &str, message: &str) {
        self.add(node, reason, message, false).await;
    }

    /// For what is seen again at every look.
    pub async fn record_once(&self, node: &str, reason: &str, message: &str) {
        if self.state().last_message != message {
            self.record(node, reason, message).await;
        }
    }

    pub async fn record_failure(&self, node: &str, message: &str) {
        self.add(node, "Failed", message, true).await;
    }

    async fn add(&self, node: &str, reason: &str, message: &str, is_warning: bool) {
        tracing::info!("node {node}: {reason}: {message}");
        let (node, reason, message) = (node.into(), reason.into(), message.to_owned());
        self.state().last_message.clone_from(&message);
        self.state().unposted.push(NodeEvent {
            node,
            reason,
            message,
            is_warning,
            time: SystemTime::now(),
        });
        self.post().await;
    }

    async fn post(&self) {
        let Some(api) = self.state().api.clone() else { return };
        let mut events = std::mem::take(&mut self.state().unposted).into_iter();
        while let Some(event) = events.next() {
            if !matches!(tokio::time::timeout(POST_LIMIT, api.post_event(&event)).await, Ok(Ok(())))
            {
                // The name of a twin is no Node's, and would be refused for ever.
                let left = [event].into_iter().chain(events).filter(|it| !it.node.contains('/'));
                let mut state = self.state();
                state.unposted.extend(left);
                state.api = None;
                return;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
