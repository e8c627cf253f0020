//! The provider block.

use std::collections::BTreeMap;

use secrecy::SecretString;
use slipway_input::{Environment, InvalidFlag};
use slipway_openstack_server::{Connection, OpenStackSettings};
use slipway_plugin::{Diagnostic, Model, Result};

use super::explain::explain;

/// Servers, networks, volumes and images on OpenStack, under the official provider's names.
///
/// What is written here wins over the chosen `cloud`, which wins over the `OS_` variables. Only `OS_REGION_NAME`,
/// `OS_ENDPOINT_TYPE`, `OS_CACERT`, `OS_CERT`, `OS_KEY` and `OS_INSECURE` win over the cloud.
#[derive(Model)]
pub struct OpenStackBlock {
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
    /// The most retries of one call. Without it, a transient fault is retried for two minutes.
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
