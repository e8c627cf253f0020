//! COSI Watch, of one resource. Changes that follow each other closely may come as one event.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::Status;

use super::{find_kind, publish_all};
use crate::Node;
use crate::api::call::{Caller, not_simulated};
use crate::proto::cosi::resource::{Metadata, Resource, Spec};
use crate::proto::node::watch_event::Type;
use crate::proto::node::{WatchEvent, WatchRequest, WatchResponse};
use crate::resources::{Item, Kind, Source};
use crate::state::State;

pub(in crate::api) const PATH: &str = "/cosi.resource.State/Watch";

pub(in crate::api) struct Watch {
    node: Node,
    boot: String,
    kind: &'static Kind,
    items: fn(&State) -> Vec<Item>,
    id: String,
}

/// An empty response says that the stream has begun.
pub(in crate::api) fn begin(
    node: &Node,
    caller: &Caller,
    request: &WatchRequest,
) -> Result<WatchResponse, Status> {
    Watch::new(node.clone(), caller, request).map(|_| WatchResponse::default())
}

impl Watch {
    pub fn new(node: Node, caller: &Caller, request: &WatchRequest) -> Result<Self, Status> {
        let kind = find_kind(&node, caller, &request.namespace, &request.r#type)?;
        let (Some(kind @ &Kind { source: Source::Own(items), .. }), Some(id)) = (kind, &request.id)
        else {
            return Err(not_simulated(&format!("this watch of {}", request.r#type)));
        };
        let boot = node.read(|state| state.boot.id.clone());
        Ok(Self { node, boot, kind, items, id: id.clone() })
    }

    /// The resource as it is, and then its changes until the end of this boot.
    pub fn follow(self) -> Result<impl Stream<Item = Result<Vec<u8>, Status>>, Status> {
        let first = self.current()?;
        let opening = match &first {
            Some(resource) => event(Type::Created, resource),
            None => event(Type::Destroyed, &self.tombstone()),
        };
        let changes = stream::try_unfold((self, first), async |(watch, before)| {
            let now = watch.next(&before).await?;
            let events = stream::iter(events(before.as_ref(), now.as_ref()).into_iter().map(Ok));
            Ok::<_, Status>(Some((events, (watch, now))))
        });
        Ok(stream::iter([Ok(opening)]).chain(changes.try_flatten()))
    }

    fn current(&self) -> Result<Option<Resource>, Status> {
        let all = self.node.update(|state| publish_all((self.items)(state), state, self.kind))?;
        Ok(all.into_iter().find(|it| it.metadata.as_ref().is_some_and(|it| it.id == self.id)))
    }

    async fn next(&self, before: &Option<Resource>) -> Result<Option<Resource>, Status> {
        let metadata = before.as_ref().and_then(|it| it.metadata.as_ref());
        let seen = metadata.map(|it| (it.version.clone(), it.created));
        let has_changed = |state: &State| {
            let version = state.boot.resource_versions.get(&(self.kind.name, self.id.clone()));
            let item = (self.items)(state).into_iter().find(|item| item.id == self.id);
            version.map(|it| (it.number.to_string(), Some(it.created.into()))) != seen
                || version.map(|it| &it.spec) != item.as_ref().map(|it| &it.yaml)
        };
        self.node.until(|state| state.boot.id != self.boot || has_changed(state)).await;
        if self.node.read(|state| state.boot.id != self.boot) {
            return Err(Status::unavailable("error reading from server: EOF"));
        }
        self.current()
    }

    fn tombstone(&self) -> Resource {
        let metadata = Metadata {
            namespace: self.kind.namespace.into(),
            r#type: self.kind.name.into(),
            id: self.id.clone(),
            version: "undefined".into(),
            phase: "running".into(),
            ..Metadata::default()
        };
        Resource { metadata: Some(metadata), spec: Some(Spec::default()) }
    }
}

fn events(before: Option<&Resource>, now: Option<&Resource>) -> Vec<Vec<u8>> {
    let created = |resource: &Resource| resource.metadata.as_ref().map(|it| it.created);
    match (before, now) {
        (Some(before), Some(now)) if created(before) == created(now) => {
            vec![event(Type::Updated, now)]
        }
        _ => {
            let gone = before.map(|it| event(Type::Destroyed, it));
            gone.into_iter().chain(now.map(|it| event(Type::Created, it))).collect()
        }
    }
}

fn event(kind: Type, resource: &Resource) -> Vec<u8> {
    let event = WatchEvent { resource: Some(resource.clone()), event_type: kind.into() };
    WatchResponse { event: vec![event] }.encode_to_vec()
}
