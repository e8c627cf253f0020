use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::loose::{self, as_text};
use crate::{Params, Properties};

/// A VM's configuration as text, by key. It can hold a password, so there is no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Config(BTreeMap<String, String>);

impl Config {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Empty text removes the key.
    pub fn set(&mut self, key: &str, text: impl Into<String>) {
        match text.into() {
            text if text.is_empty() => self.0.remove(key),
            text => self.0.insert(key.to_owned(), text),
        };
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn properties(&self, key: &str) -> Properties {
        Properties::parse(key, self.get(key).unwrap_or_default())
    }

    pub fn property(&self, key: &str, name: &str) -> Option<String> {
        self.properties(key).get(name).map(str::to_owned)
    }

    /// Edits a property string, and leaves its spelling alone if nothing changes.
    pub fn edit(&mut self, key: &str, edit: impl FnOnce(&mut Properties)) {
        let mut properties = self.properties(key);
        edit(&mut properties);
        if properties != self.properties(key) {
            self.set(key, properties.to_string());
        }
    }

    /// The keys that differ between the two.
    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        let keys = self.keys().chain(other.keys());
        keys.filter(|key| self.get(key) != other.get(key)).map(str::to_owned).collect()
    }

    /// The parameters that turn this configuration into `wanted`.
    pub fn changes_to(&self, wanted: &Self) -> Params {
        let (set, delete): (Vec<_>, Vec<_>) =
            self.differences(wanted).into_iter().partition(|key| wanted.has(key));
        let params =
            set.iter().fold(Params::new(), |params, key| params.maybe(key, wanted.get(key)));
        params.maybe("delete", (!delete.is_empty()).then(|| delete.join(",")))
    }
}

/// A VM's configuration at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// With the pending changes in it.
    pub config: Config,
    /// Without them: what a move, a resize or a migration acts on.
    pub live: Config,
    /// The keys whose change waits for the next start.
    pub pending: BTreeSet<String>,
    /// A write that carries this fails if anything has changed since.
    pub digest: Option<String>,
    /// What the server is doing with the VM, such as `create` or `backup`.
    pub lock: Option<String>,
}

#[derive(serde::Deserialize)]
pub(crate) struct Row {
    key: String,
    #[serde(default)]
    value: Value,
    #[serde(default)]
    pending: Value,
    #[serde(default, deserialize_with = "loose::flag")]
    delete: bool,
}

impl From<Vec<Row>> for Snapshot {
    fn from(rows: Vec<Row>) -> Self {
        let mut snapshot = Self::default();
        for row in rows {
            let (live, next) = (as_text(&row.value), as_text(&row.pending));
            if row.delete || (next.is_some() && next != live) {
                snapshot.pending.insert(row.key.clone());
            }
            if let Some(text) = live.as_ref().filter(|_| !matches!(&*row.key, "digest" | "lock")) {
                snapshot.live.set(&row.key, text);
            }
            match (row.key.as_str(), next.or(live)) {
                ("digest", digest) => snapshot.digest = digest,
                ("lock", lock) => snapshot.lock = lock,
                (key, Some(text)) if !row.delete => snapshot.config.set(key, text),
                _ => {}
            }
        }
        snapshot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_strings_read_alike_and_pending_values_win() {
        let rows: Vec<Row> = serde_json::from_str(
            r#"[{"key":"cores","value":2,"pending":"4"}, {"key":"memory","value":"512"},
                {"key":"ide0","value":"none","delete":1}, {"key":"new","value":{"a":[]}},
                {"key":"digest","value":"d"}]"#,
        )
        .unwrap();
        let Snapshot { config, live, pending, digest, .. } = rows.into();
        assert_eq!((live.get("cores"), live.get("ide0")), (Some("2"), Some("none")));
        assert_eq!(config.keys().collect::<Vec<_>>(), ["cores", "memory"]);
        assert_eq!((config.get("cores"), digest.as_deref()), (Some("4"), Some("d")));
        assert_eq!(Vec::from_iter(pending), ["cores", "ide0"]);
    }
}
