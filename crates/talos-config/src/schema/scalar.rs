//! The scalar types. Each reads every spelling that Talos takes, and gives the one that it writes.

use std::net::{IpAddr, SocketAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;

use super::units;
use crate::{
    value::Value,
    yaml::{Plain, switch},
};

#[derive(Clone, PartialEq)]
pub(crate) enum Scalar {
    Text,
    Bool,
    Int {
        min: i128,
        max: i128,
    },
    Choice(Vec<&'static str>),
    /// The value of a command-line flag: text, or from Talos 1.13 a list of texts.
    Arg,
    /// Text that loses its leading line breaks.
    Manifest,
    Cel,
    Base64,
    Hex,
    Mode,
    Duration,
    Url,
    Ip,
    Cidr,
    Socket,
    Ports,
    RoutingTable,
    /// A bond's `fail_over_mac`, by name or by number.
    FailOver,
    /// A size that keeps its spelling.
    Bytes,
    /// A size, or a percentage of the disk.
    Share,
    /// A size that is written anew from its value.
    DiskSize,
    /// A size after an optional comparison sign.
    SizeMatch,
}

impl Scalar {
    pub(super) fn named(name: &str) -> Option<Self> {
        let unsigned = |max: u64| Scalar::Int { min: 0, max: max.into() };
        Some(match name {
            "str" => Scalar::Text,
            "bool" => Scalar::Bool,
            "int" => Scalar::Int { min: i64::MIN.into(), max: i64::MAX.into() },
            "i32" => Scalar::Int { min: i32::MIN.into(), max: i32::MAX.into() },
            "u8" => unsigned(u8::MAX.into()),
            "u16" => unsigned(u16::MAX.into()),
            "u32" => unsigned(u32::MAX.into()),
            "u64" => unsigned(u64::MAX),
            "arg" => Scalar::Arg,
            "manifest" => Scalar::Manifest,
            "cel" => Scalar::Cel,
            "base64" => Scalar::Base64,
            "hex" => Scalar::Hex,
            "mode" => Scalar::Mode,
            "duration" => Scalar::Duration,
            "url" => Scalar::Url,
            "ip" => Scalar::Ip,
            "cidr" => Scalar::Cidr,
            "socket" => Scalar::Socket,
            "ports" => Scalar::Ports,
            "table" => Scalar::RoutingTable,
            "failover" => Scalar::FailOver,
            "bytes" => Scalar::Bytes,
            "share" => Scalar::Share,
            "disksize" => Scalar::DiskSize,
            "sizematch" => Scalar::SizeMatch,
            _ => return None,
        })
    }

    /// The value that stands for "not set".
    pub fn zero(&self) -> Value {
        match self {
            Scalar::Bool => Value::Bool(false),
            Scalar::Int { .. } | Scalar::Ports => Value::Int(0),
            Scalar::Choice(words) => words[0].into(),
            Scalar::Mode => Value::Bare("0o0".into()),
            Scalar::Duration => "0s".into(),
            Scalar::RoutingTable => "unspec".into(),
            Scalar::FailOver => "none".into(),
            Scalar::DiskSize => "0 B".into(),
            _ => "".into(),
        }
    }

    pub(super) fn read(&self, text: &str, plain: &Plain) -> Option<Value> {
        let whole = match *plain {
            Plain::Int(number) => Some(number),
            Plain::Float(number) if number.fract() == 0.0 => Some(number as i128),
            _ => None,
        };
        let unchanged = |valid: bool| valid.then(|| text.into());
        match self {
            Scalar::Bool => if let Plain::Bool(flag) = *plain { Some(flag) } else { switch(text) }
                .map(Value::Bool),
            Scalar::Int { min, max } => {
                whole.filter(|number| (min..=max).contains(&number)).map(Value::Int)
            }
            Scalar::Mode => {
                u32::try_from(whole?).ok().map(|mode| Value::Bare(format!("0o{mode:o}")))
            }
            Scalar::Choice(words) => {
                words.iter().find(|word| word.eq_ignore_ascii_case(text)).map(|&word| word.into())
            }
            Scalar::Duration if whole.is_some() => None,
            Scalar::Duration => units::duration(text).map(Value::Text),
            Scalar::DiskSize => units::bytes(text).map(units::disk_size),
            Scalar::SizeMatch => units::bytes(text.trim_start_matches(['<', '>', '=', ' ']))
                .map(|_| text.trim().into()),
            Scalar::Ports => ports(text, whole),
            Scalar::RoutingTable => routing_table(text),
            Scalar::FailOver => match text {
                "" | "none" | "0" => Some("none".into()),
                "active" | "1" => Some("active".into()),
                "follow" | "2" => Some("follow".into()),
                _ => None,
            },
            Scalar::Manifest => {
                Some(text.trim_start_matches(['\t', '\n', '\x0b', '\x0c', '\r']).into())
            }
            Scalar::Text | Scalar::Arg | Scalar::Cel => Some(text.into()),
            _ if text.is_empty() => Some(text.into()),
            Scalar::Base64 => {
                let text = text.replace(['\r', '\n'], "");
                BASE64_STANDARD.decode(&text).is_ok().then_some(Value::Text(text))
            }
            Scalar::Hex => {
                let pairs: Vec<_> = hex::decode(text.replace(':', ""))
                    .ok()?
                    .iter()
                    .map(|b| format!("{b:02x}"))
                    .collect();
                Some(Value::Text(pairs.join(":")))
            }
            // Talos also takes a relative reference, so only the parts after a scheme can be wrong.
            Scalar::Url => unchanged(url::Url::parse(text).is_ok() || !text.contains(':')),
            Scalar::Ip => {
                let (address, zone) = text.split_at(text.find('%').unwrap_or(text.len()));
                address
                    .parse::<IpAddr>()
                    .ok()
                    .map(|address| Value::Text(format!("{address}{zone}")))
            }
            Scalar::Cidr => text.parse::<IpNet>().ok().map(|net| Value::Text(net.to_string())),
            Scalar::Socket => {
                text.parse::<SocketAddr>().ok().map(|socket| Value::Text(socket.to_string()))
            }
            Scalar::Bytes | Scalar::Share => {
                // A negative size, from Talos 1.13, is the space to leave free.
                let size = text.strip_prefix('-').unwrap_or(text);
                unchanged(match size.strip_suffix('%') {
                    Some(part) => {
                        *self == Scalar::Share
                            && part.parse().is_ok_and(|n: f64| (0.0..=100.0).contains(&n))
                    }
                    None => units::bytes(size).is_some(),
                })
            }
        }
    }

    /// Completes "expected ...".
    pub(super) fn description(&self) -> String {
        match self {
            Scalar::Int { min, max } if *max < i64::MAX.into() => {
                return format!("a whole number from {min} to {max}, without quotes");
            }
            Scalar::Choice(words) => {
                return format!("one of {}", words.join(", ").trim_start_matches(", "));
            }
            Scalar::Int { .. } => "a whole number, without quotes",
            Scalar::Text | Scalar::Manifest | Scalar::Cel => "text",
            Scalar::Arg => "text or a list of texts",
            Scalar::Bool => "true or false, without quotes",
            Scalar::Base64 => "base64",
            Scalar::Hex => "hexadecimal bytes, such as 02:00:5e:10:00:01",
            Scalar::Mode => "a file mode without quotes, such as 0o644 or 420",
            Scalar::Duration => "a duration with units, such as 90s or 1h30m",
            Scalar::Url => "a URL with a scheme",
            Scalar::Ip => "an IP address",
            Scalar::Cidr => "an address with a prefix length, such as 192.0.2.10/24",
            Scalar::Socket => "an IP address and a port",
            Scalar::Ports => "a port without quotes, or a range such as 8000-8080",
            Scalar::FailOver => "one of none, active, follow",
            Scalar::RoutingTable => "a routing table: 1 to 252, default, main or local",
            Scalar::Bytes | Scalar::DiskSize => "a size, such as 20GiB",
            Scalar::Share => "a size or a percentage, such as 20GiB or 50%",
            Scalar::SizeMatch => "a size after an optional comparison, such as \">= 100GB\"",
        }
        .to_owned()
    }
}

fn ports(text: &str, whole: Option<i128>) -> Option<Value> {
    let (low, high): (u16, u16) = match whole {
        Some(port) => (port.try_into().ok()?, port.try_into().ok()?),
        None => {
            text.split_once('-').and_then(|(low, high)| low.parse().ok().zip(high.parse().ok()))?
        }
    };
    Some(if low == high { Value::Int(low.into()) } else { Value::Text(format!("{low}-{high}")) })
}

fn routing_table(text: &str) -> Option<Value> {
    let name = text.to_ascii_lowercase();
    let is_number =
        name.parse().is_ok_and(|table: u8| (1..=252).contains(&table) && table.to_string() == name);
    (is_number || matches!(name.as_str(), "unspec" | "default" | "main" | "local"))
        .then_some(Value::Text(name))
}
