//! The kinds of value that only Telmate's schema has.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use slipway_plugin::{Diagnostic, Field, Shape, Value};
use slipway_proxmox::Properties;
use slipway_proxmox_vm::config::{GIBIBYTE, parse_size};

use crate::vm::values::Mac;

/// A string that is compared by its meaning, and sent as it is written. Telmate's provider compares
/// the server's text with the configuration's, and some of its releases replace the VM if they differ.
#[derive(Clone, Default)]
pub(crate) struct Spelled<T> {
    pub text: String,
    pub meaning: T,
}

impl<T: fmt::Display> From<T> for Spelled<T> {
    fn from(meaning: T) -> Self {
        Self { text: meaning.to_string(), meaning }
    }
}

impl<T: fmt::Display> fmt::Display for Spelled<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.meaning.fmt(f)
    }
}

impl<T: FromStr<Err: fmt::Display> + fmt::Display> Field for Spelled<T> {
    fn shape() -> Shape {
        String::shape()
    }

    fn decode(value: &Value) -> slipway_plugin::Result<Self> {
        let text = String::decode(value)?.trim().to_owned();
        Ok(Self { meaning: text.parse().map_err(Diagnostic::invalid)?, text })
    }

    fn encode(&self) -> Value {
        self.to_string().encode()
    }
}

/// A disk's `backup`: a number up to Telmate 2.9.12, and a boolean since. `0` and `false` do not
/// mean the same, so each keeps its spelling, which every release that accepts it can also load.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backup {
    Zero,
    One,
    True,
    False,
}

impl Backup {
    pub fn is_boolean(self) -> bool {
        matches!(self, Self::True | Self::False)
    }
}

impl FromStr for Backup {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = [Self::Zero, Self::One, Self::True, Self::False];
        (all.into_iter().find(|backup| backup.to_string() == text))
            .ok_or_else(|| format!("{text:?} is not `true`, `false`, `1` or `0`."))
    }
}

impl fmt::Display for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zero => "0",
            Self::One => "1",
            Self::True => "true",
            Self::False => "false",
        })
    }
}

/// A MAC address, or empty text for one that Proxmox picks.
#[derive(Clone, Copy)]
pub(crate) struct CardAddress(pub Option<Mac>);

impl FromStr for CardAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| text.parse()).transpose().map(Self)
    }
}

impl fmt::Display for CardAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|mac| mac.fmt(f))
    }
}

/// A size in bytes. Telmate's provider stores any text that has a unit in it, which reads as 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct DiskSize(pub u64);

impl FromStr for DiskSize {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(parse_size(text.to_uppercase().trim_end_matches('B')).unwrap_or_default()))
    }
}

impl fmt::Display for DiskSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(GIBIBYTE, 'G'), (1 << 20, 'M')];
        let (size, unit) = units
            .into_iter()
            .find(|(size, _)| self.0.is_multiple_of(*size))
            .unwrap_or((1 << 10, 'K'));
        write!(f, "{}{unit}", self.0 / size)
    }
}

/// `name=value` pairs, in any order.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Pairs(pub Properties);

impl Pairs {
    pub const OF_ADDRESSES: &[&str] = &["ip", "gw", "ip6", "gw6"];
    pub const OF_SNIPPETS: &[&str] = &["user", "network", "meta", "vendor"];
}

impl FromStr for Pairs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains(char::is_control) {
            Err("It must be one line.")
        } else {
            Ok(Self(Properties::parse("", text)))
        }
    }
}

/// In the order in which people write them.
impl fmt::Display for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usual = [Self::OF_ADDRESSES, Self::OF_SNIPPETS].concat();
        let mut pairs = Vec::from_iter(self.0.iter());
        pairs.sort_by_key(|(name, _)| usual.iter().position(|other| other == name));
        let pairs = pairs.into_iter().map(|(name, value)| format!("{name}={value}"));
        f.write_str(&Vec::from_iter(pairs).join(","))
    }
}
