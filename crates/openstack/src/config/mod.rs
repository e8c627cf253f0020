//! Where the settings come from: what is written, then the chosen cloud, then the environment.

mod clouds;
mod layer;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::BTreeMap;

use secrecy::SecretString;
use serde_json::{Value, json};
use slipway_api::{Error, Result};
use slipway_input::Environment;

pub use self::layer::Layer;
use self::layer::Layers;
use self::tls::Tls;

/// The variables that win over the chosen cloud, as with the official provider.
const OVER_THE_CLOUD: [&str; 6] =
    ["OS_REGION_NAME", "OS_ENDPOINT_TYPE", "OS_CACERT", "OS_CERT", "OS_KEY", "OS_INSECURE"];

impl Layers {
    fn require(&self, name: &str) -> Result<String> {
        self.get(name).ok_or_else(|| missing(name))
    }

    fn domain(&self, of: &str) -> Value {
        let (id, name) = (format!("{of}_domain_id"), format!("{of}_domain_name"));
        match self.first(&[&id, &name, "domain_id", "domain_name"]) {
            Some((setting, name)) if setting.ends_with("name") => json!({"name": name}),
            Some((_, id)) => json!({"id": id}),
            None => json!({"id": self.get("default_domain").unwrap_or("default".into())}),
        }
    }

    /// A user or a project, as Keystone wants one named.
    fn reference(&self, of: &str, name: &str) -> Option<Value> {
        Some(match self.first(&[&format!("{of}_id"), name])? {
            (setting, found) if setting == name => {
                json!({"name": found, "domain": self.domain(of)})
            }
            (_, id) => json!({"id": id}),
        })
    }

    fn user(&self) -> Result<Value> {
        self.reference("user", "username").ok_or_else(|| missing("user_name"))
    }

    fn identity(&self) -> Result<Identity> {
        const APPLICATION: [&str; 2] = ["application_credential_id", "application_credential_name"];
        let telling =
            ["auth_type", APPLICATION[0], APPLICATION[1], "token", "password", "username"];
        let method = match self.first(&telling).ok_or_else(|| missing("password"))? {
            ("auth_type", method) => method.trim_start_matches("v3"),
            ("username", _) if self.get("password").is_none() => {
                self.first(&telling[1..4]).map_or("password", |(setting, _)| setting)
            }
            (setting, _) => setting,
        };
        match method {
            "token" => {
                Ok(Identity::Token(slipway_pki::tidy(&self.require("token")?).trim().into()))
            }
            "password" | "username" => {
                let mut user = self.user()?;
                user["password"] = self.require("password")?.into();
                Ok(Identity::Password(json!({"user": user})))
            }
            _ if method.starts_with("application") => {
                let secret = self.require("application_credential_secret")?;
                Ok(Identity::Application(match self.first(&APPLICATION) {
                    Some(("application_credential_id", id)) => json!({"id": id, "secret": secret}),
                    Some((_, name)) => {
                        json!({"name": name, "secret": secret, "user": self.user()?})
                    }
                    None => return Err(missing(APPLICATION[0])),
                }))
            }
            _ => Err(Error::invalid(format!(
                "the auth_type {method:?} is not supported: log in with a password, an application \
                 credential, or a token from `openstack token issue`"
            ))),
        }
    }

    fn is_insecure(&self) -> Result<bool> {
        let Some((name, value)) = self.first(&["insecure", "verify"]) else { return Ok(false) };
        match value.to_lowercase().as_str() {
            "1" | "t" | "true" | "yes" | "on" => Ok(name == "insecure"),
            "0" | "f" | "false" | "no" | "off" => Ok(name == "verify"),
            _ => Err(Error::invalid(format!("`{name}` must be true or false, not {value:?}"))),
        }
    }
}

fn missing(name: &str) -> Error {
    let variable = name.replace("user_name", "username").to_uppercase();
    Error::invalid(format!(
        "`{name}` is not set. Set it in the provider block, export OS_{variable}, or set `cloud` \
         to an entry of clouds.yaml"
    ))
}

/// Each holds the part of a login that is its own.
pub(crate) enum Identity {
    Password(Value),
    Application(Value),
    Token(SecretString),
}

pub struct CloudConfig {
    pub(crate) auth_url: String,
    pub(crate) identity: Identity,
    pub(crate) project: Option<Value>,
    /// The project was written, so credentials that are bound to another one are refused.
    pub(crate) insists_on_project: bool,
    pub(crate) interface: String,
    pub(crate) tls: Tls,
    /// By the service's type.
    pub(crate) overrides: BTreeMap<String, String>,
    /// Empty if any will do.
    pub region: String,
}

impl CloudConfig {
    /// Reads clouds.yaml and its companions if `cloud` is set.
    pub fn resolve(written: Layer, environment: &Environment) -> Result<Self> {
        let insists_on_project =
            written.0.keys().any(|it| it == "project_id" || it == "project_name");
        let mut layers = Layers(vec![written, Layer::from_variables(environment.iter())]);
        if let Some(cloud) = layers.get("cloud") {
            let cloud = clouds::read(&cloud, &layers, environment)?;
            let stronger = environment.iter().filter(|(name, _)| OVER_THE_CLOUD.contains(name));
            layers.0.splice(1..1, [Layer::from_variables(stronger), cloud]);
        }
        let mut overrides = BTreeMap::new();
        for (name, url) in layers.0.iter().rev().flat_map(|layer| &layer.0) {
            if let Some(kind) = name.strip_suffix("_endpoint_override") {
                overrides.insert(kind.replace('_', "-"), url.clone());
            }
        }
        let interface = layers.get("interface").unwrap_or("public".into());
        Ok(Self {
            auth_url: layers.require("auth_url")?,
            identity: layers.identity()?,
            project: layers.reference("project", "project_name"),
            insists_on_project,
            interface: interface.trim_end_matches("URL").to_owned(),
            tls: Tls {
                insecure: layers.is_insecure()?,
                ca: layers.get("cacert"),
                cert: layers.get("cert"),
                key: layers.get("key").map(Into::into),
                home: environment.home(),
            },
            overrides,
            region: layers.get("region_name").unwrap_or_default(),
        })
    }
}
