//! The event stream, as far as `talosctl reboot`, `reset` and `upgrade` wait on it.

use futures_util::{Stream, StreamExt, stream};
use prost::Message;
use tonic::Status;

use super::resources::machine_status_spec;
use crate::Node;
use crate::proto::machine::sequence_event::Failure;
use crate::proto::machine::{Event, EventsRequest, SequenceEvent, TaskEvent, event::Payload};
use crate::sequence::Sequence;
use crate::state::State;

pub(super) const PATH: &str = "/machine.MachineService/Events";

/// The events from now until the end of this boot. The only past that is kept is the latest one.
pub(super) fn follow(
    node: Node,
    request: &EventsRequest,
) -> impl Stream<Item = Result<Vec<u8>, Status>> + use<> {
    let (boot, latest) = node.read(|state| (state.boot.id.clone(), latest_event(state)));
    let sent = (request.tail_events == 0).then_some(latest);
    let events = stream::unfold((node, boot, sent), async |(node, boot, sent)| {
        let is_over = |state: &State| state.boot.id != boot;
        node.until(|state| is_over(state) || Some(latest_event(state)) != sent).await;
        let event = node.read(|state| (!is_over(state)).then(|| latest_event(state)))?;
        Some((Ok(event.encode_to_vec()), (node, boot, Some(event))))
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
    let data = Some(Payload { type_url: format!("talos/runtime/machine.{name}"), value });
    Event { data, actor_id: state.boot.actor_id.clone() }
}
