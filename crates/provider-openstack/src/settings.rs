//! The provider block.

use std::collections::BTreeMap;

use secrecy::SecretString;
use slipway_input::{Environment, InvalidFlag};
use slipway_openstack_server::{Connection, OpenStackSettings};
use slipway_plugin::{Diagnostic, Model, Result};

use super::explain::explain;

/// Manages servers, networks, volumes and images on OpenStack. The types and arguments have the
/// same names as in the official OpenStack provider.
///
/// An argument in this block takes precedence over the `cloud` entry in clouds.yaml, which takes
/// precedence over the `OS_` environment variables. The exceptions are `OS_REGION_NAME`,
/// `OS_ENDPOINT_TYPE`, `OS_CACERT`, `OS_CERT`, `OS_KEY` and `OS_INSECURE`, which take precedence
/// over the `cloud` entry.
#[derive(Model)]
pub struct OpenStackBlock {
    /// The name of an entry in clouds.yaml and secure.yaml to take settings from. Defaults to
    /// `OS_CLOUD`.
    cloud: Option<String>,
    /// The URL of Keystone, the identity service. Defaults to `OS_AUTH_URL`.
    auth_url: Option<String>,
    /// The region for resources and data sources that do not set their own. Defaults to
    /// `OS_REGION_NAME`.
    region: Option<String>,
    /// The name of the user to log in as. Defaults to `OS_USERNAME`.
    user_name: Option<String>,
    /// The ID of the user to log in as, instead of `user_name`. Defaults to `OS_USER_ID`.
    user_id: Option<String>,
    /// The user's password. Defaults to `OS_PASSWORD`.
    password: Option<SecretString>,
    /// A Keystone token to use instead of a password. Defaults to `OS_TOKEN`.
    token: Option<SecretString>,
    /// The ID of an application credential to log in with. Defaults to
    /// `OS_APPLICATION_CREDENTIAL_ID`.
    application_credential_id: Option<String>,
    /// The name of an application credential to log in with. A name also needs `user_name` or
    /// `user_id`. Defaults to `OS_APPLICATION_CREDENTIAL_NAME`.
    application_credential_name: Option<String>,
    /// The secret of the application credential. Defaults to `OS_APPLICATION_CREDENTIAL_SECRET`.
    application_credential_secret: Option<SecretString>,
    /// The ID of the project to work in. Defaults to `OS_PROJECT_ID`.
    tenant_id: Option<String>,
    /// The name of the project to work in, instead of `tenant_id`. Defaults to `OS_PROJECT_NAME`.
    tenant_name: Option<String>,
    /// The ID of the user's domain. Defaults to `OS_USER_DOMAIN_ID`.
    user_domain_id: Option<String>,
    /// The name of the user's domain. Defaults to `OS_USER_DOMAIN_NAME`.
    user_domain_name: Option<String>,
    /// The ID of the project's domain. Defaults to `OS_PROJECT_DOMAIN_ID`.
    project_domain_id: Option<String>,
    /// The name of the project's domain. Defaults to `OS_PROJECT_DOMAIN_NAME`.
    project_domain_name: Option<String>,
    /// The ID of the domain of both the user and the project. Defaults to `OS_DOMAIN_ID`.
    domain_id: Option<String>,
    /// The name of the domain of both the user and the project. Defaults to `OS_DOMAIN_NAME`.
    domain_name: Option<String>,
    /// The ID of the domain to use when no other setting names one. Defaults to
    /// `OS_DEFAULT_DOMAIN`, or else `default`.
    default_domain: Option<String>,
    /// Which endpoints of the service catalog to use: `public`, `internal` or `admin`. Defaults to
    /// `OS_INTERFACE`, or else `public`.
    endpoint_type: Option<String>,
    /// URLs to use instead of those in the service catalog. The keys are the service types
    /// `compute`, `network`, `image` and `volumev3`. Without it, the catalog's URLs are used.
    endpoint_overrides: Option<BTreeMap<String, String>>,
    /// The CA certificates to trust, as PEM text or the path of a PEM file. Defaults to
    /// `OS_CACERT`, or else the system's CAs.
    cacert_file: Option<String>,
    /// A TLS client certificate, as PEM text or the path of a PEM file. Defaults to `OS_CERT`.
    cert: Option<String>,
    /// The private key of the client certificate, as PEM text or the path of a PEM file. Defaults
    /// to `OS_KEY`.
    key: Option<SecretString>,
    /// Whether to skip the verification of the servers' TLS certificates. Defaults to
    /// `OS_INSECURE`, or else `false`.
    insecure: Option<bool>,
    /// Whether to log in only when the first API call needs it, instead of when the provider is
    /// configured. Defaults to `OS_DELAYED_AUTH`, or else `true`.
    delayed_auth: Option<bool>,
    /// Whether to log in again when the token expires. Defaults to `OS_ALLOW_REAUTH`, or else
    /// `true`.
    allow_reauth: Option<bool>,
    /// The maximum number of retries of one API call. Without it, only time limits the retries: two
    /// minutes for a transient error, and 8 seconds when no connection can be made.
    max_retries: Option<u32>,
    /// Whether to leave the `Cache-Control: no-cache` header out of requests.
    #[tf(default = false)]
    disable_no_cache_header: bool,
    /// Whether to log each API call's method, URL and status at level INFO instead of DEBUG.
    /// Request and response bodies are never logged.
    #[tf(default = false)]
    enable_logging: bool,
    /// Accepted for compatibility with the official provider. It must not be `true`, because every
    /// type in this provider belongs to a project.
    system_scope: Option<bool>,
    /// Accepted for compatibility with the official provider. It must not be `true`, because Swauth
    /// gives access only to Swift, which this provider does not manage.
    swauth: Option<bool>,
}

impl OpenStackBlock {
    pub(crate) fn delays_login(&self, environment: &Environment) -> Result<bool> {
        let Some(written) = self.delayed_auth else {
            let flag = environment.flag(&["OS_DELAYED_AUTH"]).map_err(Diagnostic::invalid)?;
            return Ok(flag.unwrap_or(true));
        };
        Ok(written)
    }

    pub(crate) fn connect(&self, environment: &Environment) -> Result<Connection> {
        for (key, written, why) in [
            (
                Self::SYSTEM_SCOPE,
                self.system_scope,
                "every type in this provider belongs to a project",
            ),
            (
                Self::SWAUTH,
                self.swauth,
                "Swauth gives access only to Swift, which this provider does not manage",
            ),
        ] {
            if written == Some(true) {
                let detail = format!("`{}` is not supported: {why}.", key.name());
                return Err(Diagnostic::invalid(detail).at(key));
            }
        }
        self.settings().connect(environment).map_err(|error| {
            match error.find_cause::<InvalidFlag>() {
                Some(flag) => Diagnostic::invalid(flag),
                None => explain("Cannot configure the OpenStack provider", &error),
            }
        })
    }

    fn settings(&self) -> OpenStackSettings {
        OpenStackSettings {
            cloud: self.cloud.clone(),
            auth_url: self.auth_url.clone(),
            region: self.region.clone(),
            user_name: self.user_name.clone(),
            user_id: self.user_id.clone(),
            application_credential_id: self.application_credential_id.clone(),
            application_credential_name: self.application_credential_name.clone(),
            tenant_id: self.tenant_id.clone(),
            tenant_name: self.tenant_name.clone(),
            user_domain_id: self.user_domain_id.clone(),
            user_domain_name: self.user_domain_name.clone(),
            project_domain_id: self.project_domain_id.clone(),
            project_domain_name: self.project_domain_name.clone(),
            domain_id: self.domain_id.clone(),
            domain_name: self.domain_name.clone(),
            default_domain: self.default_domain.clone(),
            endpoint_type: self.endpoint_type.clone(),
            cacert_file: self.cacert_file.clone(),
            cert: self.cert.clone(),
            password: self.password.clone(),
            token: self.token.clone(),
            application_credential_secret: self.application_credential_secret.clone(),
            key: self.key.clone(),
            insecure: self.insecure,
            allow_reauth: self.allow_reauth,
            max_retries: self.max_retries,
            disable_no_cache_header: self.disable_no_cache_header,
            enable_logging: self.enable_logging,
            endpoint_overrides: self.endpoint_overrides.clone().unwrap_or_default(),
        }
    }
}
