//! The kinds of text in a VM's settings: how each is checked, compared and spelled for Proxmox.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use slipway_plugin::{Diagnostic, Field, Parsed, Result, Shape, Value};

/// The default of a list.
pub const EMPTY: Value = Value::List(Vec::new());

/// A value as it stands in a VM's config.
pub trait Setting: Sized + PartialEq {
    fn parse(text: &str) -> Option<Self>;
    fn print(&self) -> String;
}

macro_rules! spelled_as_in_rust {
    ($($ty:ty),*) => {$(
        impl Setting for $ty {
            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn print(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

spelled_as_in_rust!(String, u32, i64, f64);

impl<T: FromStr + fmt::Display + PartialEq> Setting for Parsed<T> {
    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }

    fn print(&self) -> String {
        self.to_string()
    }
}

impl Setting for bool {
    fn parse(text: &str) -> Option<Self> {
        Some(matches!(text.to_lowercase().as_str(), "1" | "on" | "yes" | "true"))
    }

    fn print(&self) -> String {
        u8::from(*self).to_string()
    }
}

/// Text that goes into a property string, where a comma would start another property.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Word(String);

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Field for Word {
    fn shape() -> Shape {
        String::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        let text = String::decode(value)?;
        if text.contains(|c: char| c == ',' || c.is_control()) {
            let detail =
                format!("{text:?} holds a comma or a line break, which Proxmox cannot store here.");
            return Err(Diagnostic::invalid(detail));
        }
        Ok(Self(text))
    }

    fn encode(&self) -> Value {
        self.0.encode()
    }
}

impl Setting for Word {
    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn print(&self) -> String {
        self.0.clone()
    }
}

/// The text of an optional field, unless it is unset or empty.
pub fn given<T: Deref<Target = str>>(field: &Option<T>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split([';', ',', ' ']).filter(|item| !item.is_empty())
}

impl Setting for Vec<Word> {
    fn parse(text: &str) -> Option<Self> {
        Some(split_list(text).map(Word::from).collect())
    }

    fn print(&self) -> String {
        self.iter().map(|word| &**word).collect::<Vec<_>>().join(";")
    }
}

/// A check for lists that Proxmox stores as one string.
pub fn single_items(items: Vec<Word>) -> Result<(), String> {
    match items.iter().find(|item| item.is_empty() || item.contains([';', ' '])) {
        Some(item) => Err(format!("{:?} is not one item; give each its own element.", &**item)),
        None => Ok(()),
    }
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Proxmox wants `%20` for a space here, and never `+`.
pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn percent_decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Text whose trailing white space Proxmox drops, and whose line ends do not matter.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Note(String);

impl FromStr for Note {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.trim_end().replace("\r\n", "\n")))
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Tags are sent as written. Their order, case and repeats are up to the cluster's settings.
#[derive(Debug, Clone, Default)]
pub struct Tags(Vec<String>);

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

/// What may be plugged into a running VM.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hotplug(BTreeSet<String>);

impl Hotplug {
    pub fn allows(&self, feature: &str) -> bool {
        self.0.contains(feature)
    }
}

impl Default for Hotplug {
    fn default() -> Self {
        Self(["disk", "network", "usb"].map(String::from).into())
    }
}

impl FromStr for Hotplug {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "" | "1" => Self::default(),
            "0" => Self(BTreeSet::new()),
            list => Self(split_list(list).map(str::to_owned).collect()),
        })
    }
}

impl fmt::Display for Hotplug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let features: Vec<_> = self.0.iter().map(String::as_str).collect();
        f.write_str(&if features.is_empty() { "0".to_owned() } else { features.join(",") })
    }
}

pub fn known_features(hotplug: Parsed<Hotplug>) -> Result<(), String> {
    const FEATURES: &[&str] = &["network", "disk", "cpu", "memory", "usb", "cloudinit"];
    match hotplug.0.0.iter().find(|feature| !FEATURES.contains(&feature.as_str())) {
        Some(other) => Err(format!("{other:?} is not {}.", slipway_plugin::describe(FEATURES))),
        None => Ok(()),
    }
}

/// A MAC address, in either case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mac(pub [u8; 6]);

impl FromStr for Mac {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 6];
        let in_pairs = text.split(':').all(|pair| pair.len() == 2);
        match hex::decode_to_slice(text.replace(':', ""), &mut bytes) {
            Ok(()) if in_pairs => Ok(Self(bytes)),
            _ => Err(format!("{text:?} is not a MAC address such as \"02:00:00:AB:CD:EF\".")),
        }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02X}")).join(":"))
    }
}

/// Public keys, one a line, however the user grouped them into elements.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SshKeys(pub Vec<String>);

impl SshKeys {
    pub fn from_text(text: &str) -> Self {
        let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
        Self(
            lines
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
                .map(String::from)
                .collect(),
        )
    }
}

/// The same, as one text.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct KeyLines(pub SshKeys);

impl FromStr for KeyLines {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(SshKeys::from_text(text)))
    }
}

impl fmt::Display for KeyLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.0.join("\n"))
    }
}

impl Field for SshKeys {
    fn shape() -> Shape {
        Vec::<String>::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        Ok(Self::from_text(&Vec::<String>::decode(value)?.join("\n")))
    }

    fn encode(&self) -> Value {
        self.0.encode()
    }
}

impl Setting for SshKeys {
    fn parse(text: &str) -> Option<Self> {
        Some(Self::from_text(&percent_decode(text)))
    }

    fn print(&self) -> String {
        percent_encode(&self.0.join("\n"))
    }
}

pub fn public_keys(keys: SshKeys) -> Result<(), String> {
    // The line is not shown: the usual mistake is to pass the private key.
    match keys.0.iter().position(|line| !line.contains(" AAAA")) {
        Some(index) => Err(format!("Key {} is not an OpenSSH public key.", index + 1)),
        None => Ok(()),
    }
}

/// Splits a key such as `scsi12` into its bus and its number.
pub fn split_slot(slot: &str) -> (&str, Option<u32>) {
    let bus = slot.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = slot[bus.len()..].parse().ok();
    (bus, number.filter(|number| format!("{bus}{number}") == slot))
}

/// Checks a slot against buses and how many slots each has.
pub fn slot_on(slot: &str, buses: &[(&str, u32)]) -> Result<(), String> {
    let (bus, number) = split_slot(slot);
    if buses.iter().any(|(name, count)| bus == *name && number.is_some_and(|n| n < *count)) {
        return Ok(());
    }
    let ranges: Vec<_> =
        buses.iter().map(|(bus, count)| format!("{bus}0 to {bus}{}", count - 1)).collect();
    Err(format!("{slot:?} is not one of {}.", ranges.join(", ")))
}
