//! config.yaml. k3s only logs a key that it does not know, so all checking happens here.

mod arguments;
mod flags;
mod keys;
mod mode;
mod source;

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use slipway_api::{Error, Result};

pub use self::keys::ConfigScope;
use self::keys::ValueKind;
use self::source::Remarks;
use crate::{K3sRole, yaml};

pub(crate) const DEFAULT_DATA_DIR: &str = "/var/lib/rancher/k3s";
const MAIN_FILE: &str = "/etc/rancher/k3s/config.yaml";
const LONGEST_KEY: usize = 100;

/// Keys and their values. Two that mean the same to k3s are equal, and print alike.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct K3sConfig(BTreeMap<String, Value>, #[serde(skip)] Remarks);

impl PartialEq for K3sConfig {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for K3sConfig {}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl K3sConfig {
    /// Sets a key, or adds to it if it is a list.
    pub fn put(&mut self, key: &str, value: Value) {
        let name = key.trim_end_matches('+');
        let kind = keys::find(name).map(|(kind, _)| kind);
        let kind = kind.or(keys::MARKS.contains(&name).then_some(ValueKind::List));
        let value = match (kind, value) {
            (_, Value::Null) => return,
            (_, Value::Array(items)) if items.is_empty() => return,
            (Some(ValueKind::List), value) => {
                let more = if let Value::Array(items) = value { items } else { vec![value] };
                let known = self.0.get(key).and_then(Value::as_array).into_iter().flatten();
                known.cloned().chain(more).collect()
            }
            (Some(ValueKind::Switch), Value::String(text)) => {
                text.parse().map_or(Value::String(text), Value::Bool)
            }
            (Some(ValueKind::Number), Value::String(text)) => {
                text.parse::<u32>().map_or(Value::String(text), Value::from)
            }
            (_, value) => value,
        };
        self.0.insert(key.to_owned(), value);
    }

    /// Adds the keys of a later file.
    pub fn extend(&mut self, later: &Self) {
        for (key, value) in &later.0 {
            if !key.ends_with('+') {
                self.0.remove(key);
            }
            self.put(key.trim_end_matches('+'), value.clone());
        }
    }

    /// Only the keys that are chosen.
    pub fn only(&self, is_chosen: impl Fn(&str) -> bool) -> Self {
        let mut part = self.clone();
        part.0.retain(|key, _| is_chosen(key.trim_end_matches('+')));
        part
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|key| key.trim_end_matches('+'))
    }

    /// Whether this release knows what the key means.
    pub fn knows(key: &str) -> bool {
        keys::find(key).is_some()
    }

    pub fn is_secret(key: &str) -> bool {
        keys::SECRETS.contains(&key) || key.ends_with("token") || key == "datastore-endpoint"
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.0.get(key).map(as_text)
    }

    pub(crate) fn data_dir(&self) -> String {
        let folder = self.text("data-dir").unwrap_or(DEFAULT_DATA_DIR.into());
        folder.trim_end_matches('/').to_owned()
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        let is_off = |text: String| ["", "0", "f", "false"].contains(&&*text.to_lowercase());
        !self.text(key).is_none_or(is_off)
    }

    /// The items of a list, as they are written.
    fn entries(&self, key: &str) -> impl Iterator<Item = String> {
        let lists = [key.to_owned(), format!("{key}+")].map(|key| self.0.get(&key));
        lists.into_iter().flatten().filter_map(Value::as_array).flatten().map(as_text)
    }

    /// The items of a list, which k3s also takes joined by commas.
    pub fn items(&self, key: &str) -> Vec<String> {
        let split = |it: String| it.split(',').map(|it| it.trim().into()).collect::<Vec<_>>();
        self.entries(key).flat_map(split).collect()
    }

    /// Why a node that another installer gave these settings would not be the same without them.
    pub(crate) fn why_unmanageable(&self) -> Option<String> {
        if let Some(key) = keys::UNMANAGEABLE.split(' ').find(|key| self.is_on(key)) {
            return Some(format!("it runs with `{key}`, and {}", keys::WHY_UNMANAGEABLE));
        }
        if self.is_on("with-node-id") {
            let remedy = "remove that, and set `node-name` to the full name of its Node";
            return Some(format!("it runs with `with-node-id`; {remedy}"));
        }
        let file = self.text("config-file").or(self.text("config")).filter(|it| it != MAIN_FILE)?;
        Some(format!("it reads its settings from {file}; move them to {MAIN_FILE}"))
    }

    /// As a later file must say it, so that its lists add to those of an earlier one.
    pub(crate) fn appending(&self) -> Self {
        let entry = |(key, value): (&String, &Value)| {
            let suffix = if value.is_array() && !key.ends_with('+') { "+" } else { "" };
            (format!("{key}{suffix}"), value.clone())
        };
        Self(self.0.iter().map(entry).collect(), Remarks::default())
    }

    /// The keys that a user may write in a scope, or for `Cluster` those that only belong there.
    pub fn part_for(&self, scope: ConfigScope) -> Self {
        let belongs = |key: &str| match keys::find(key) {
            Some((_, own)) => (own == ConfigScope::Cluster) == (scope == ConfigScope::Cluster),
            None => scope != ConfigScope::Cluster && keys::why_reserved(key).is_none(),
        };
        let mut part = self.clone();
        part.0.retain(|key, _| belongs(key.trim_end_matches('+')));
        let is_shared = |item: &String| item == "servicelb";
        let mut disabled = self.items("disable");
        if disabled.iter().any(is_shared) {
            disabled.retain(|item| is_shared(item) == (scope == ConfigScope::Cluster));
            part.0.retain(|key, _| key.trim_end_matches('+') != "disable");
            part.put("disable", json!(disabled));
        }
        part
    }

    /// Hides the secrets that `known` does not have, since nothing marks them as sensitive.
    pub fn masked(mut self, known: &Self) -> Self {
        for (key, value) in &mut self.0 {
            if Self::is_secret(key) && known.0.get(key) != Some(value) {
                *value = json!("(hidden)");
            }
        }
        self
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        keys::SECRETS.iter().filter_map(|key| self.text(key))
    }

    /// A key, other than a list, that has one value here and another there.
    pub fn conflict_with(&self, other: &Self) -> Option<&str> {
        let differs = |(key, value): &(&String, &Value)| {
            !value.is_array() && other.0.get(*key).is_some_and(|theirs| theirs != *value)
        };
        self.0.iter().find(differs).map(|(key, _)| key.as_str())
    }

    /// All that is wrong with the keys and values. `also_known` are keys of a newer k3s.
    pub fn problems(&self, scope: ConfigScope, also_known: &[String]) -> Vec<String> {
        // The keys and values after a slip are not the ones that were meant.
        if let Some(slip) = &self.1.slip {
            return vec![slip.clone()];
        }
        let problem = |(key, value): (&String, &Value)| {
            let key = key.trim_end_matches('+');
            let found = match (keys::why_reserved(key), keys::find(key)) {
                (Some(why), _) => Some(format!("cannot be set here: {why}")),
                (_, Some((_, own))) if own > scope => Some(misplaced(scope).into()),
                (_, Some((kind, _))) => self.value_problem(key, kind, value, scope),
                _ if also_known.iter().any(|known| known == key) => None,
                _ => return Some(self.1.unknown(key)),
            };
            found.map(|problem| format!("`{key}` {problem}"))
        };
        self.0.iter().filter_map(problem).collect()
    }

    fn value_problem(
        &self,
        key: &str,
        kind: ValueKind,
        value: &Value,
        scope: ConfigScope,
    ) -> Option<String> {
        let is_scalar = |it: &Value| it.is_string() || it.is_number() || it.is_boolean();
        let choices = keys::CHOICES.iter().find(|(own, _)| *own == key).map(|(_, all)| *all);
        let all = |fits: fn(&str) -> bool| self.items(key).iter().all(|item| fits(item));
        let text = as_text(value);
        let wanted = match (kind, key) {
            (ValueKind::Switch, _) if !value.is_boolean() => "true or false",
            (ValueKind::Number, _) if !value.is_u64() => "a whole number",
            (ValueKind::Text, _) if !is_scalar(value) => "one value, not a list or a map",
            (ValueKind::List, _)
                if !value.as_array().is_some_and(|it| it.iter().all(is_scalar)) =>
            {
                "a list of strings, such as [\"name=value\"], not a map"
            }
            (_, "cluster-cidr" | "service-cidr") if !all(|it| it.parse::<IpNet>().is_ok()) => {
                "a network, such as 10.42.0.0/16"
            }
            (_, "cluster-dns" | "node-ip" | "node-external-ip")
                if !all(|it| it.parse::<IpAddr>().is_ok()) =>
            {
                "an IP address"
            }
            (
                _,
                "cluster-cidr" | "service-cidr" | "cluster-dns" | "node-ip" | "node-external-ip",
            ) if self.entries(key).any(|it| it.trim().contains(' ')) => {
                "written with no space beside a comma"
            }
            (_, "kubelet-arg") => return self.kubelet_problem(),
            (_, "https-listen-port") if !text.parse::<u16>().is_ok_and(|it| it > 0) => "a port",
            (_, "write-kubeconfig-mode") => return mode::problem(&text),
            (_, "data-dir") if !is_data_folder(&text) => {
                "a directory used only by k3s, because uninstalling empties it. Give an absolute \
                 path of letters, digits and `._-`"
            }
            (_, "disable") if scope != ConfigScope::Cluster && !all(|it| it != "servicelb") => {
                return Some(format!("with servicelb {}", misplaced(scope)));
            }
            _ => {
                let choices = choices.filter(|all| !all.contains(&text.as_str()))?;
                return Some(format!("must be one of {}", choices.join(", ")));
            }
        };
        Some(format!("must be {wanted}"))
    }
}

fn is_data_folder(path: &str) -> bool {
    const SHARED: &str = "/bin /boot /dev /etc /home /lib /mnt /opt /proc /root /run /sbin /srv \
                          /sys /tmp /usr /usr/local /var /var/lib /var/lib/rancher /var/log";
    let path = path.trim_end_matches('/');
    let is_name = |name: &str| {
        !name.trim_matches('.').is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name))
        && !SHARED.split(' ').any(|shared| shared == path)
}

fn misplaced(scope: ConfigScope) -> &'static str {
    match scope {
        ConfigScope::Agent => "is a server setting, and an agent would ignore it",
        _ => "must be equal on all servers; move it to the `config` of k3s_cluster",
    }
}

impl From<K3sRole> for ConfigScope {
    fn from(role: K3sRole) -> Self {
        match role {
            K3sRole::Server => Self::Server,
            K3sRole::Agent => Self::Agent,
        }
    }
}

impl FromStr for K3sConfig {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let settings = yaml::Settings::read(text)?;
        let typed = settings.root.entries();
        if let Some(entry) = typed.iter().find(|entry| entry.name.len() > LONGEST_KEY) {
            let cause = format!("a key is longer than {LONGEST_KEY} characters");
            return Err(entry.place().error(cause));
        }
        let mut config = Self(BTreeMap::new(), Remarks::of(&settings));
        let entries = match settings.value {
            Value::Null => Default::default(),
            Value::Object(entries) => entries,
            _ => {
                let space = yaml::foreign_space(text).map(|why| format!("; the text {why}"));
                return Err(Error::invalid(format!(
                    "expected lines of `key: value`, or yamlencode({{ key = value }}){}",
                    space.unwrap_or_default()
                )));
            }
        };
        let typed: BTreeMap<_, _> = typed.iter().map(|it| (&*it.name, &it.value)).collect();
        for (key, value) in entries {
            let value = match typed.get(key.as_str()) {
                Some(typed) => source::as_meant(&key, value, typed),
                None => value,
            };
            config.put(&key, value);
        }
        Ok(config)
    }
}

impl fmt::Display for K3sConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&yaml::write(&json!(self.0)))
    }
}
