//! The Events that say what Slipway does to a Node.

use std::time::SystemTime;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::ListParams;
use slipway_api::Result;

use crate::{Kubernetes, transient};

/// Where the Events of objects without a namespace go.
const NAMESPACE: &str = "default";
const COMPONENT: &str = "slipway";
/// The API server takes 1,024 bytes.
const LONGEST_MESSAGE: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeEvent {
    pub node: String,
    /// One word, such as `Draining`.
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
    pub time: SystemTime,
}

impl Kubernetes {
    /// It is safe to repeat. The Node need not exist.
    pub async fn post_event(&self, event: &NodeEvent) -> Result<()> {
        let NodeEvent { node, reason, message, is_warning, time } = event;
        let time = Timestamp::try_from(*time).unwrap_or_default();
        let fitting = message.char_indices().take_while(|(at, _)| *at < LONGEST_MESSAGE);
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{node}.{:x}", time.as_nanosecond())),
                ..ObjectMeta::default()
            },
            // Like a kubelet's, so that `kubectl describe node` finds it.
            involved_object: ObjectReference {
                kind: Some("Node".into()),
                name: Some(node.clone()),
                uid: Some(node.clone()),
                ..ObjectReference::default()
            },
            reason: Some(reason.clone()),
            action: Some(reason.clone()),
            message: Some(fitting.map(|(_, it)| it).collect()),
            type_: Some(if *is_warning { "Warning" } else { "Normal" }.into()),
            source: Some(EventSource { component: Some(COMPONENT.into()), host: None }),
            reporting_component: Some(COMPONENT.into()),
            reporting_instance: Some(COMPONENT.into()),
            event_time: Some(MicroTime(time)),
            first_timestamp: Some(Time(time)),
            last_timestamp: Some(Time(time)),
            ..Event::default()
        };
        let api = Api::namespaced(self.find_node(node).await?.1, NAMESPACE);
        match api.create(&Default::default(), &event).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            created => created.map(drop).map_err(transient),
        }
    }

    /// Oldest first. Kubernetes keeps each for an hour.
    pub async fn events(&self) -> Result<Vec<NodeEvent>> {
        let ours = ListParams::default().fields(&format!("reportingComponent={COMPONENT}"));
        let list = |client| async { Api::<Event>::namespaced(client, NAMESPACE).list(&ours).await };
        let read = |event: Event| {
            Some(NodeEvent {
                node: event.involved_object.name?,
                reason: event.reason?,
                message: event.message?,
                is_warning: event.type_? == "Warning",
                time: event.event_time?.0.into(),
            })
        };
        let mut events: Vec<_> = self.read(list).await?.0.into_iter().filter_map(read).collect();
        events.sort_by_key(|event| event.time);
        Ok(events)
    }
}
