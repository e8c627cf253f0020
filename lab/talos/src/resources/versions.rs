//! Numbers the changes of each resource.

use serde_json::Value;

use super::{Item, KINDS, Kind, Source};
use crate::state::{State, Version, Versions};

/// Looks at the resources now, so that their versions and times do not depend on when a client does.
pub(crate) fn record_versions(state: &mut State) {
    for kind in &KINDS {
        if let Source::Own(items) = kind.source {
            record(&items(state), &mut state.boot.resource_versions, kind);
        }
    }
}

/// A resource that goes and comes back starts again at 1.
pub(crate) fn record(items: &[Item], versions: &mut Versions, kind: &Kind) {
    versions.retain(|(name, id), _| *name != kind.name || items.iter().any(|item| item.id == *id));
    let now = slipway_lab_clock::now();
    for Item { id, yaml, .. } in items {
        let unseen = Version { number: 0, spec: Value::Null, created: now, updated: now };
        let version = versions.entry((kind.name, id.clone())).or_insert(unseen);
        if version.spec != *yaml {
            *version = Version {
                number: version.number + 1,
                spec: yaml.clone(),
                updated: now,
                ..*version
            };
        }
    }
}
