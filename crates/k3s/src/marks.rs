//! A Node's labels and taints.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use slipway_api::{Error, Result};
pub use slipway_kubernetes::kubelet_may_set;

use crate::address::is_dns_name;

const RULE: &str = "at most 63 letters, digits and `-_.`, with a letter or a digit at each end";
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// Written `key=value:Effect` or `key:Effect`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

fn is_word(text: &str) -> bool {
    text.len() <= 63
        && text.trim_matches(['-', '_', '.']) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn check(key: &str, value: &str) -> Result<()> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(a, b)| (Some(a), b));
    if name.is_empty() || !is_word(name) || !prefix.is_none_or(is_dns_name) {
        return Err(Error::invalid(format!(
            "Kubernetes does not accept the key {key:?}: after an optional domain and slash, it \
             must have {RULE}"
        )));
    }
    if !is_word(value) {
        return Err(Error::invalid(format!(
            "Kubernetes does not accept {value:?} as the value of {key:?}: it must have {RULE}"
        )));
    }
    Ok(())
}

pub fn check_labels(labels: &BTreeMap<String, String>) -> Result<()> {
    labels.iter().try_for_each(|(key, value)| check(key, value))
}

impl Taint {
    /// A Node has at most one taint for each key and effect.
    pub fn same_slot(&self, other: &Self) -> bool {
        (&self.key, &self.effect) == (&other.key, &other.effect)
    }
}

impl FromStr for Taint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((pair, effect)) = text.rsplit_once(':').filter(|(_, it)| EFFECTS.contains(it))
        else {
            let effects = EFFECTS.join(", ");
            return Err(Error::invalid(format!(
                "{text:?} is not a taint: write key=value:Effect, where Effect is one of \
                 {effects}"
            )));
        };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        check(key, value)?;
        Ok(Self { key: key.into(), value: value.into(), effect: effect.into() })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}
