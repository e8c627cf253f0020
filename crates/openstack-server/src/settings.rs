//! How to reach a project.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Kind, Result};
use slipway_input::Environment;
use slipway_openstack::{CloudConfig, Layer, OpenStackClient, Tuning};

use crate::connection::Connection;

/// What is set here wins over the chosen `cloud`, which wins over the `OS_` variables, except for
/// those of the region, the endpoint type and TLS. The names are those that error messages quote.
#[derive(Clone, Default)]
pub struct OpenStackSettings {
    /// An entry of clouds.yaml and secure.yaml.
    pub cloud: Option<String>,
    pub auth_url: Option<String>,
    pub region: Option<String>,
    pub user_name: Option<String>,
    pub user_id: Option<String>,
    pub password: Option<SecretString>,
    pub token: Option<SecretString>,
    pub application_credential_id: Option<String>,
    pub application_credential_name: Option<String>,
    pub application_credential_secret: Option<SecretString>,
    /// The project's ID.
    pub tenant_id: Option<String>,
    /// The project's name.
    pub tenant_name: Option<String>,
    pub user_domain_id: Option<String>,
    pub user_domain_name: Option<String>,
    pub project_domain_id: Option<String>,
    pub project_domain_name: Option<String>,
    /// The domain of both user and project.
    pub domain_id: Option<String>,
    pub domain_name: Option<String>,
    /// The ID of the domain where none is named.
    pub default_domain: Option<String>,
    /// The interface to take from the catalog.
    pub endpoint_type: Option<String>,
    /// URLs that replace the catalog's, by the service's type.
    pub endpoint_overrides: BTreeMap<String, String>,
    /// As PEM or its path, like `cert` and `key`.
    pub cacert_file: Option<String>,
    pub cert: Option<String>,
    pub key: Option<SecretString>,
    pub insecure: Option<bool>,
    /// Renew the token when it expires.
    pub allow_reauth: Option<bool>,
    /// The most retries of one call.
    pub max_retries: Option<u32>,
    pub disable_no_cache_header: bool,
    /// Log each call at level INFO rather than DEBUG.
    pub enable_logging: bool,
}

impl OpenStackSettings {
    /// Reads the files that the settings name, and sends nothing.
    pub fn connect(&self, environment: &Environment) -> Result<Connection> {
        let renews_token = match self.allow_reauth {
            None => (environment.flag(&["OS_ALLOW_REAUTH"]))
                .map_err(|cause| Error::from_cause(Kind::Invalid, cause))?,
            written => written,
        };
        let tuning = Tuning {
            renews_token: renews_token.unwrap_or(true),
            max_retries: self.max_retries,
            bypasses_caches: !self.disable_no_cache_header,
            is_verbose: self.enable_logging,
        };
        OpenStackClient::new(CloudConfig::resolve(self.written(), environment)?, tuning)
            .map(Connection::new)
    }

    fn written(&self) -> Layer {
        macro_rules! named {
            ($($field:ident),*) => { [$((stringify!($field), &self.$field)),*].into_iter() };
        }
        let plain = named! {
            cloud, auth_url, user_name, user_id, application_credential_id,
            application_credential_name, tenant_id, tenant_name, user_domain_id, user_domain_name,
            project_domain_id, project_domain_name, domain_id, domain_name, default_domain,
            endpoint_type, cert
        };
        let insecure = self.insecure.map(|flag| flag.to_string());
        let renamed =
            [("region_name", &self.region), ("cacert", &self.cacert_file), ("insecure", &insecure)];
        let plain = plain.chain(renamed).filter_map(|(name, it)| Some((name.into(), it.clone()?)));
        let secret = named!(password, token, application_credential_secret, key)
            .filter_map(|(name, it)| Some((name.into(), it.as_ref()?.expose_secret().to_owned())));
        let overrides = (self.endpoint_overrides.iter())
            .map(|(kind, url)| (format!("{kind}_endpoint_override"), url.clone()));
        overrides.chain(plain).chain(secret).collect()
    }
}
