//! What the text of a config says beyond its values.

use std::collections::BTreeMap;

use serde_json::Value;

use super::keys::{self, ValueKind};
use super::mode;
use crate::yaml::{self, Node, Settings, Shape};

/// What only validation tells of a text. It holds none of the text's secrets.
#[derive(Clone, Default)]
pub struct Remarks {
    /// A value that lacks its quotes, and so means something else.
    pub slip: Option<String>,
    /// For each key that we do not know: its place, and words that may stand for it in a message.
    pub unknown_keys: BTreeMap<String, String>,
}

impl Remarks {
    pub fn of(settings: &Settings) -> Self {
        let (mut slip, mut unknown_keys) = (settings.slip.clone(), BTreeMap::new());
        let mut previous = None;
        for entry in settings.root.entries() {
            let key = entry.name.trim_end_matches('+');
            if keys::SECRETS.contains(&key) {
                slip = slip.and_then(|()| entry.check_not_swallowed());
            }
            if keys::find(key).is_some() || keys::why_reserved(key).is_some() {
                previous = Some(key);
            } else if unknown_keys.len() < MOST_UNKNOWN_KEYS {
                let words = entry.describe_unknown(keys::nearest(key), previous);
                unknown_keys.insert(key.into(), format!("{}: {words}", entry.place()));
            }
        }
        Self { slip: slip.err().map(|error| error.to_string()), unknown_keys }
    }

    pub fn unknown(&self, key: &str) -> String {
        let described = self.unknown_keys.get(key).map_or("A key", String::as_str);
        if let Some(why) = yaml::foreign_space(key) {
            return format!("{described} {why}");
        }
        let hint = keys::nearest(key).map(|near| format!(" Did you mean `{near}`?"));
        format!(
            "{described} is not a k3s setting.{} If your k3s is newer than this provider and has \
             it, list it in `extra_config_keys`",
            hint.unwrap_or_default()
        )
    }
}

/// Finding the nearest known key takes time.
const MOST_UNKNOWN_KEYS: usize = 100;

/// Gives a text back the spelling that YAML took from it, as in `1.10`, `1e3` or `0x1F`.
pub fn as_meant(key: &str, value: Value, typed: &Node) -> Value {
    let key = key.trim_end_matches('+');
    let is_mode = key.ends_with("-mode");
    if let Some(mode) = typed.text().filter(|_| is_mode).and_then(mode::from_prefixed) {
        return mode.into();
    }
    if !matches!(keys::find(key), Some((ValueKind::Text | ValueKind::List, _))) {
        return value;
    }
    match (value, &typed.shape) {
        (Value::Array(items), Shape::List(typed)) => items
            .into_iter()
            .zip(typed.iter())
            .map(|(it, typed)| as_meant(key, it, typed))
            .collect(),
        (value @ (Value::Number(_) | Value::Bool(_)), Shape::Scalar(spelling)) => {
            // k3s prints 1.0 as 1.
            let is_kept =
                !value.is_f64() && serde_json::to_string(&value).is_ok_and(|it| it == **spelling);
            if is_kept { value } else { (**spelling).into() }
        }
        (value, _) => value,
    }
}
