//! Where a setting comes from: the caller, or else the environment.

use secrecy::{ExposeSecret, SecretString};
use slipway_input::Environment;

/// bpg's provider reads each variable under two prefixes.
pub(super) fn variables(name: &str) -> [String; 2] {
    [format!("PROXMOX_VE_{name}"), format!("PM_VE_{name}")]
}

pub(super) fn exposed(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret)
}

pub(super) fn text_or_variable(
    given: Option<&str>,
    name: &str,
    environment: &Environment,
) -> Option<String> {
    Sourced::new(given, Some(name), None, environment).value
}

/// A setting's value, and whether the caller gave it.
pub(super) struct Sourced {
    pub is_given: bool,
    pub value: Option<String>,
}

impl Sourced {
    pub fn new(
        given: Option<&str>,
        bpg_variable: Option<&str>,
        telmate_variable: Option<&str>,
        environment: &Environment,
    ) -> Self {
        let given = given.filter(|text| !text.is_empty());
        let names =
            bpg_variable.into_iter().flat_map(variables).chain(telmate_variable.map(String::from));
        let value =
            given.map(String::from).or_else(|| environment.text(&names.collect::<Vec<_>>()));
        Self { is_given: given.is_some(), value }
    }
}
