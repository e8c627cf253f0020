use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_openstack::{CloudConfig, Layer, OpenStackClient, Tuning};
use slipway_plugin::{Diagnostic, Model, Result};

use super::explain::explain;
use slipway_plugin::environment;

/// Servers, networks, volumes and images on OpenStack, under the official provider's names.
///
/// What is written here wins over the chosen `cloud`, which wins over the `OS_` variables.
#[derive(Model)]
pub struct Settings {
    /// An entry of clouds.yaml and secure.yaml. Or `OS_CLOUD`.
    cloud: Option<String>,
    /// Keystone's URL. Or `OS_AUTH_URL`.
    auth_url: Option<String>,
    /// The region of whatever names none. Or `OS_REGION_NAME`.
    region: Option<String>,
    /// Or `OS_USERNAME`.
    user_name: Option<String>,
    /// Or `OS_USER_ID`.
    user_id: Option<String>,
    /// Or `OS_PASSWORD`.
    password: Option<SecretString>,
    /// A token, instead of a password. Or `OS_TOKEN`.
    token: Option<SecretString>,
    /// Or `OS_APPLICATION_CREDENTIAL_ID`.
    application_credential_id: Option<String>,
    /// Needs the user too. Or `OS_APPLICATION_CREDENTIAL_NAME`.
    application_credential_name: Option<String>,
    /// Or `OS_APPLICATION_CREDENTIAL_SECRET`.
    application_credential_secret: Option<SecretString>,
    /// The project's ID. Or `OS_PROJECT_ID`.
    tenant_id: Option<String>,
    /// The project's name. Or `OS_PROJECT_NAME`.
    tenant_name: Option<String>,
    /// Or `OS_USER_DOMAIN_ID`.
    user_domain_id: Option<String>,
    /// Or `OS_USER_DOMAIN_NAME`.
    user_domain_name: Option<String>,
    /// Or `OS_PROJECT_DOMAIN_ID`.
    project_domain_id: Option<String>,
    /// Or `OS_PROJECT_DOMAIN_NAME`.
    project_domain_name: Option<String>,
    /// The domain of both user and project. Or `OS_DOMAIN_ID`.
    domain_id: Option<String>,
    /// The domain of both user and project. Or `OS_DOMAIN_NAME`.
    domain_name: Option<String>,
    /// The ID of the domain where none is named. Or `OS_DEFAULT_DOMAIN`, or else `default`.
    default_domain: Option<String>,
    /// `public`, `internal` or `admin`. Or `OS_INTERFACE`, or else `public`.
    endpoint_type: Option<String>,
    /// URLs that replace the catalog's, for `compute`, `network`, `image` and `volumev3`.
    endpoint_overrides: Option<BTreeMap<String, String>>,
    /// The CAs to trust instead of the system's, as PEM or its path. Or `OS_CACERT`.
    cacert_file: Option<String>,
    /// A client certificate, as PEM or its path. Or `OS_CERT`.
    cert: Option<String>,
    /// Its key, as PEM or its path. Or `OS_KEY`.
    key: Option<SecretString>,
    /// Accept any server certificate. Or `OS_INSECURE`.
    insecure: Option<bool>,
    /// Log in only when a call needs it. Or `OS_DELAYED_AUTH`, or else true.
    delayed_auth: Option<bool>,
    /// Renew the token when it expires. Or `OS_ALLOW_REAUTH`, or else true.
    allow_reauth: Option<bool>,
    /// The most retries of one call. Without it, a passing fault is retried for two minutes.
    max_retries: Option<u32>,
    /// Leave out `Cache-Control: no-cache`.
    #[tf(default = false)]
    disable_no_cache_header: bool,
    /// Log each call's method, URL and status at level INFO rather than DEBUG. Bodies are never logged.
    #[tf(default = false)]
    enable_logging: bool,
    /// Must be false: every type here belongs to a project.
    system_scope: Option<bool>,
    /// Must be false: it is a login to Swift alone.
    swauth: Option<bool>,
}

fn flag(written: Option<bool>, variable: &str) -> Result<Option<bool>> {
    written.map_or_else(|| environment::flag(&[variable]), |written| Ok(Some(written)))
}

impl Settings {
    pub fn delays_login(&self) -> Result<bool> {
        Ok(flag(self.delayed_auth, "OS_DELAYED_AUTH")?.unwrap_or(true))
    }

    pub fn client(&self) -> Result<OpenStackClient> {
        for (key, written, why) in [
            (Self::SYSTEM_SCOPE, self.system_scope, "every type here belongs to a project"),
            (
                Self::SWAUTH,
                self.swauth,
                "it logs in to Swift alone, for which there are no types here",
            ),
        ] {
            if written == Some(true) {
                let detail = format!("`{}` is not supported: {why}.", key.name());
                return Err(Diagnostic::invalid(detail).at(key));
            }
        }
        let tuning = Tuning {
            renews_token: flag(self.allow_reauth, "OS_ALLOW_REAUTH")?.unwrap_or(true),
            max_retries: self.max_retries,
            bypasses_caches: !self.disable_no_cache_header,
            is_verbose: self.enable_logging,
        };
        CloudConfig::resolve(self.written(), &slipway_input::Environment::of_process())
            .and_then(|config| OpenStackClient::new(config, tuning))
            .map_err(|error| explain("Cannot configure the OpenStack provider", &error))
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
        let overrides = (self.endpoint_overrides.iter().flatten())
            .map(|(kind, url)| (format!("{kind}_endpoint_override"), url.clone()));
        overrides.chain(plain).chain(secret).collect()
    }
}
