//! The event stream: the services' events, and the others as far as `talosctl reboot`, `reset` and `upgrade` wait on it.

use futures_util::{Stream, StreamExt, stream};
use prost::Message;
use tonic::Status;

use crate::Node;
use crate::proto::machine::sequence_event::Failure;
use crate::proto::machine::{Event, EventsRequest, SequenceEvent, TaskEvent, event::Payload};
use crate::proto::node::ActorFilter;
use crate::resources::machine_status_spec;
use crate::state::{Sequence, State};

pub(super) const PATH: &str = "/machine.MachineService/Events";

const EVENTS_KEPT: usize = 1000;

/// The events until the end of this boot. Of the past that is not a service's, only the latest is kept.
pub(super) fn follow(
    node: Node,
    request: &EventsRequest,
    filter: &ActorFilter,
) -> impl Stream<Item = Result<Vec<u8>, Status>> + use<> {
    let (boot, latest, count) = node.read(|state| {
        (state.boot.id.clone(), latest_event(state), state.boot.service_events.len())
    });
    let sent = (request.tail_events == 0).then_some(latest);
    let past = usize::try_from(request.tail_events).unwrap_or(EVENTS_KEPT).saturating_sub(1);
    // No service's event has an actor.
    let next =
        if filter.with_actor_id.is_empty() { count.saturating_sub(past) } else { usize::MAX };
    let events = stream::unfold((node, boot, sent, next), async |(node, boot, sent, next)| {
        let is_over = |state: &State| state.boot.id != boot;
        let of_service = |state: &State| {
            let value = state.boot.service_events.get(next)?.encode_to_vec();
            Some(event("ServiceStateEvent", value, ""))
        };
        node.until(|state| {
            is_over(state) || of_service(state).is_some() || Some(latest_event(state)) != sent
        })
        .await;
        let (of_service, latest) =
            node.read(|state| (!is_over(state)).then(|| (of_service(state), latest_event(state))))?;
        Some(match of_service {
            Some(event) => (Ok(event.encode_to_vec()), (node, boot, sent, next + 1)),
            None => (Ok(latest.encode_to_vec()), (node, boot, Some(latest), next)),
        })
    });
    events.chain(stream::iter([Err(Status::unavailable("error reading from server: EOF"))]))
}

fn latest_event(state: &State) -> Event {
    // After the last event of a reboot talosctl pauses, and would miss the whole of a boot here.
    let is_reset = matches!(state.boot.requested, Some(Sequence::Reset { .. }));
    let (name, value) = match state.boot.wound_down.clone().filter(|_| is_reset) {
        // A MachineStatusEvent has the fields of the resource.
        None => ("MachineStatusEvent", machine_status_spec(state).encode_to_vec()),
        Some(Ok(())) => ("TaskEvent", TaskEvent { task: "stopAllServices".into() }.encode_to_vec()),
        Some(Err(message)) => {
            ("SequenceEvent", SequenceEvent { error: Some(Failure { message }) }.encode_to_vec())
        }
    };
    event(name, value, &state.boot.actor_id)
}

fn event(name: &str, value: Vec<u8>, actor_id: &str) -> Event {
    let data = Some(Payload { type_url: format!("talos/runtime/machine.{name}"), value });
    Event { data, actor_id: actor_id.into() }
}
