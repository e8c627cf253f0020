use std::fmt;
use std::str::FromStr;

use slipway_plugin::{Field, Result, Shape, Value};

use super::setting::{Setting, percent_decode, percent_encode};

/// Public keys, one a line, however the user grouped them into elements.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct SshKeys(pub Vec<String>);

impl SshKeys {
    pub fn from_text(text: &str) -> Self {
        let lines = text.lines().map(|line| slipway_input::text(line).trim());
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
pub(crate) struct KeyLines(pub SshKeys);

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
