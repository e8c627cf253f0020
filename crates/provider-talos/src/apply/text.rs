//! A machine config as an argument. Two that hold the same data are no change.

use aws_lc_rs::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{Diagnostic, Field, Result, Shape, Value};
use slipway_talos_config::MachineConfig;

#[derive(Clone)]
pub(crate) struct ConfigText {
    text: SecretString,
    /// State must open whatever it holds.
    parsed: slipway_talos_config::Result<MachineConfig>,
}

impl ConfigText {
    pub fn config(&self) -> Result<&MachineConfig> {
        self.parsed.as_ref().map_err(|cause| Diagnostic::error("Invalid machine config", cause))
    }

    pub fn hash(&self) -> String {
        hash(self.text.expose_secret())
    }
}

pub fn hash(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}

impl From<MachineConfig> for ConfigText {
    fn from(config: MachineConfig) -> Self {
        Self { text: config.to_yaml(), parsed: Ok(config) }
    }
}

impl Field for ConfigText {
    const SENSITIVE: bool = true;

    fn shape() -> Shape {
        SecretString::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        let text = SecretString::decode(value)?;
        Ok(Self { parsed: MachineConfig::parse(text.expose_secret()), text })
    }

    fn encode(&self) -> Value {
        self.parsed.as_ref().map_or_else(|_| self.text.encode(), |config| config.to_yaml().encode())
    }

    fn check(_: &Value) -> Result<()> {
        Ok(())
    }
}
