//! Names, notes and tags.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use slipway_plugin::{Field, Result, Shape, Value};
use slipway_proxmox_vm::config::{GroupTag, split_list};

use super::setting::Setting;

/// Text whose outer white space and line ends do not matter.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Note(String);

impl FromStr for Note {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.trim().replace("\r\n", "\n")))
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Perl takes "0" for nothing, so the server would drop it. It keeps a space in front.
        write!(f, "{}{}", if self.0 == "0" { " " } else { "" }, self.0)
    }
}

/// Tags are sent as written. Their order, case and repeats are up to the cluster's settings.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tags(Vec<String>);

impl Tags {
    pub fn normalised(&self) -> BTreeSet<String> {
        self.0.iter().map(|tag| tag.to_lowercase()).collect()
    }
}

impl PartialEq for Tags {
    fn eq(&self, other: &Self) -> bool {
        self.normalised() == other.normalised()
    }
}

impl Field for Tags {
    fn shape() -> Shape {
        Vec::<String>::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        Ok(Self::parse(&Vec::<String>::decode(value)?.join(";")).unwrap_or_default())
    }

    fn encode(&self) -> Value {
        Vec::from_iter(self.normalised()).encode()
    }
}

impl Setting for Tags {
    fn parse(text: &str) -> Option<Self> {
        Some(Self(split_list(text).map(|tag| tag.trim().to_owned()).collect()))
    }

    fn print(&self) -> String {
        self.0.join(";")
    }
}

pub fn valid_tags(tags: Tags) -> Result<(), String> {
    if let Some(tag) = tags.0.iter().find(|tag| GroupTag::parse(tag).is_some()) {
        return Err(format!(
            "The tag {tag:?} is reserved for reboot groups. Set `reboot_group` instead."
        ));
    }
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let valid =
        |tag: &&String| tag.starts_with(word) && tag.chars().all(|c| word(c) || "-+.".contains(c));
    match tags.0.iter().find(|tag| !valid(tag)) {
        Some(tag) => Err(format!("The tag {tag:?} may hold only letters, digits and `_-+.`.")),
        None => Ok(()),
    }
}

pub fn dns_name(name: String) -> Result<(), String> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    if name.is_empty() || name.split('.').all(is_label) {
        return Ok(());
    }
    Err(format!("{name:?} is not a DNS name: use letters, digits, hyphens and dots."))
}

pub fn node_name(name: String) -> Result<(), String> {
    if name.is_empty() {
        Err("The node name is empty. Name a node, such as `pve01`.".into())
    } else {
        dns_name(name)
    }
}
