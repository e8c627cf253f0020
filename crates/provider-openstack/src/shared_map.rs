//! A map to which the cloud adds entries of its own, such as an image's properties. The state
//! shows all of them, and the plan touches only those that are or were written.

use slipway_plugin::{Context, Intent, Key, Model};

use super::fields::Map;

const OWN_KEYS: &str = "own_keys";

/// The official provider removes every entry that is not written, so in its state all are the
/// user's but those that `is_the_clouds`. Where nothing is written, it leaves the map alone.
pub fn leave_foreign_entries<M: Model>(
    intent: &mut Intent<M>,
    key: Key<M, Option<Map>>,
    prior: &Option<Map>,
    is_the_clouds: fn(&str) -> bool,
    cx: &Context,
) {
    let Some(written) = intent.config().value(key) else { return };
    let own: Vec<String> = cx.recall(OWN_KEYS).unwrap_or_default();
    let mut wanted = prior.clone().unwrap_or_default();
    match cx.is_upstream_state() {
        true => wanted.retain(|name, _| is_the_clouds(name)),
        false => wanted.retain(|name, _| !own.contains(name)),
    }
    wanted.extend(written);
    if wanted == prior.clone().unwrap_or_default() {
        intent.keep(key);
    } else {
        intent.put(key, &Some(wanted));
    }
}

/// Call it once the written entries are in the cloud.
pub fn note_own_entries<M: Model>(key: Key<M, Option<Map>>, cx: &Context) {
    let written = cx.written(key).flatten().unwrap_or_default();
    cx.remember(OWN_KEYS, &written.keys().collect::<Vec<_>>());
}
