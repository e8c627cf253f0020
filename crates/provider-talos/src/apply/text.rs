//! A machine config as an argument. Two that hold the same data are no change.

use aws_lc_rs::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{Diagnostic, Field, Result, Shape, Value};
use slipway_talos_config::MachineConfig;

/// A refresh puts this before the input of a node that has drifted. So the drift is a difference in
/// that argument, and `ignore_changes` hides it like any other.
const DRIFT_MARK: &str = "# The node has another config.\n";

#[derive(Clone)]
pub(crate) struct ConfigText {
    /// Without the mark.
    text: SecretString,
    /// State must open whatever it holds.
    parsed: slipway_talos_config::Result<MachineConfig>,
    pub has_drifted: bool,
    /// It is stored as it is spelt. Any other is encoded in a normal form, to be compared.
    is_verbatim: bool,
}

impl ConfigText {
    pub fn config(&self) -> Result<&MachineConfig> {
        self.parsed.as_ref().map_err(|cause| Diagnostic::error("Invalid machine config", cause))
    }

    pub fn marked(self, has_drifted: bool) -> Self {
        Self { has_drifted, is_verbatim: true, ..self }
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
        Self { text: config.text(), parsed: Ok(config), has_drifted: false, is_verbatim: true }
    }
}

impl Field for ConfigText {
    const SENSITIVE: bool = true;

    fn shape() -> Shape {
        SecretString::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        let text = SecretString::decode(value)?;
        let unmarked = text.expose_secret().strip_prefix(DRIFT_MARK);
        let (has_drifted, text) = (unmarked.is_some(), unmarked.unwrap_or(text.expose_secret()));
        let parsed = MachineConfig::parse(text);
        Ok(Self { text: text.into(), parsed, has_drifted, is_verbatim: false })
    }

    fn encode(&self) -> Value {
        let normal = self.parsed.as_ref().ok().filter(|_| !self.is_verbatim);
        let text = normal.map_or_else(|| self.text.clone(), MachineConfig::to_yaml);
        let mark = if self.has_drifted { DRIFT_MARK } else { "" };
        SecretString::from([mark, text.expose_secret()].concat()).encode()
    }

    fn check(_: &Value) -> Result<()> {
        Ok(())
    }
}
