use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_input::Environment;
use slipway_plugin::{Context, Diagnostic, Model, Result};
use slipway_proxmox_vm::{
    ProxmoxCluster, ProxmoxSetting, ProxmoxSettings, ProxmoxSettingsError, RequestLogSettings,
    TLS_VERSIONS, TlsDefaults,
};

use super::ssh::Ssh;

const NO_PERMISSION_CHECK: &str = "The provider does not check privileges in advance, and an \
     error names any that is missing. `slipway doctor` checks \
     them beforehand. Remove this argument.";

/// Manages virtual machines, images and pools on Proxmox VE 8.4 and 9. An API token is enough for
/// almost everything: only a few features need SSH or the password of `root@pam`.
///
/// The provider accepts the settings of bpg's provider and of Telmate's (`pm_*`). A setting in the
/// provider block overrides its environment variable, and so does an empty `api_token`, `username`
/// or `password`. The provider honours `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`.
#[derive(Model)]
pub struct ProxmoxBlock {
    /// The URL of the Proxmox API, such as `https://pve.example.com:8006/`. Defaults to the
    /// environment variable `PROXMOX_VE_ENDPOINT`.
    endpoint: Option<String>,
    /// An API token, in the form `USER@REALM!NAME=SECRET`. Defaults to the environment variable
    /// `PROXMOX_VE_API_TOKEN`.
    api_token: Option<SecretString>,
    /// The user to log in as, with its realm, such as `root@pam`. Defaults to the environment
    /// variable `PROXMOX_VE_USERNAME`.
    username: Option<String>,
    /// The password of `username`. Defaults to the environment variable `PROXMOX_VE_PASSWORD`.
    password: Option<SecretString>,
    /// A one-time code, for a user with two-factor authentication. Defaults to the environment
    /// variable `PROXMOX_VE_OTP`.
    #[tf(deprecated = "A one-time code works for one login, but the provider logs in for both \
         the plan and the apply. Use an API token.")]
    otp: Option<SecretString>,
    /// An authentication ticket from an earlier login, to use instead of a token or password. It
    /// needs `csrf_prevention_token`. Defaults to the environment variable
    /// `PROXMOX_VE_AUTH_TICKET`.
    auth_ticket: Option<SecretString>,
    /// The CSRF token that was issued with `auth_ticket`. Defaults to the environment variable
    /// `PROXMOX_VE_CSRF_PREVENTION_TOKEN`.
    csrf_prevention_token: Option<SecretString>,
    /// A CA certificate in PEM format to trust instead of the system's CAs, usually the content of
    /// `/etc/pve/pve-root-ca.pem`. Defaults to the environment variable
    /// `PROXMOX_VE_CA_CERTIFICATE`.
    ca_certificate: Option<String>,
    /// Whether to skip verifying the API's TLS certificate. Defaults to the environment variable
    /// `PROXMOX_VE_INSECURE`, and then to `false`. The variable is ignored when a CA certificate is
    /// set.
    insecure: Option<bool>,
    /// The oldest TLS version to accept. Versions older than 1.2 are never accepted. Defaults to
    /// the environment variable `PROXMOX_VE_MIN_TLS`, and then to `1.3`, or to `1.2` if the
    /// endpoint comes from `pm_api_url`.
    #[tf(one_of = TLS_VERSIONS)]
    min_tls: Option<String>,
    /// The local directory in which the provider keeps an image between downloading and uploading
    /// it. Defaults to the environment variable `PROXMOX_VE_TMPDIR`, and then to the system's
    /// temporary directory.
    tmp_dir: Option<String>,
    /// Whether a VM without an ID of its own gets a random free ID, instead of the lowest free one.
    #[tf(default = false)]
    random_vm_ids: bool,
    /// The lowest ID that `random_vm_ids` may choose.
    #[tf(default = 10_000, range = 100..=999_999_999)]
    random_vm_id_start: u32,
    /// The highest ID that `random_vm_ids` may choose.
    #[tf(default = 99_999, range = 100..=999_999_999)]
    random_vm_id_end: u32,
    /// SSH access to the Proxmox nodes. It is needed only to upload snippets and backups, and to
    /// create disks from images of content type `iso`. Without it, the environment variables and
    /// defaults of its arguments still apply.
    #[tf(block)]
    ssh: Option<Ssh>,

    /// Telmate's name for `endpoint`: the URL of the Proxmox API. Defaults to the environment
    /// variable `PM_API_URL`.
    pm_api_url: Option<String>,
    /// The ID of an API token, in the form `USER@REALM!NAME`. Defaults to the environment variable
    /// `PM_API_TOKEN_ID`.
    pm_api_token_id: Option<String>,
    /// The secret of the API token that `pm_api_token_id` names. Defaults to the environment
    /// variable `PM_API_TOKEN_SECRET`.
    pm_api_token_secret: Option<SecretString>,
    /// Telmate's name for `username`: the user to log in as, with its realm. Defaults to the
    /// environment variable `PM_USER`.
    pm_user: Option<String>,
    /// Telmate's name for `password`: the user's password. Defaults to the environment variable
    /// `PM_PASS`.
    pm_password: Option<SecretString>,
    /// Telmate's name for `otp`: a one-time code for two-factor authentication. Defaults to the
    /// environment variable `PM_OTP`.
    pm_otp: Option<SecretString>,
    /// Telmate's name for `insecure`: whether to skip verifying the API's TLS certificate. Defaults
    /// to the environment variable `PM_TLS_INSECURE`. If neither is set and the endpoint comes from
    /// `pm_api_url`, the certificate is not verified, as in Telmate's provider 2.9, and the
    /// provider warns about it.
    pm_tls_insecure: Option<bool>,
    /// The URL of a proxy for API requests, which overrides `HTTPS_PROXY` and `ALL_PROXY`. Defaults
    /// to the environment variable `PM_PROXY`.
    pm_proxy_server: Option<String>,
    /// Extra HTTP headers for every API request, in the form `Name,value,Other-Name,value`, for
    /// example for a reverse proxy in front of the API. Defaults to the environment variable
    /// `PM_HTTP_HEADERS`.
    pm_http_headers: Option<SecretString>,
    /// How many `proxmox_vm_qemu` resources may be created, updated or destroyed at the same time.
    /// Without it, only Terraform's `-parallelism` limits them.
    #[tf(range = 1..=10_000)]
    pm_parallel: Option<u32>,
    /// How long each step of creating or updating a `proxmox_vm_qemu` may take, in seconds.
    /// Defaults to the environment variable `PM_TIMEOUT`, and then to 1800.
    pm_timeout: Option<u64>,
    /// Whether to log failed API requests to `pm_log_file`. Each line has the method, path and
    /// result of a request, and never its parameters.
    #[tf(default = false)]
    pm_log_enable: bool,
    /// The path of the file to which API requests are appended when `pm_log_enable` is `true`.
    #[tf(default = "terraform-plugin-proxmox.log")]
    pm_log_file: String,
    /// Log levels by component, as in Telmate's provider. If any level is `debug` or `trace` and
    /// `pm_log_enable` is `true`, successful requests are logged too.
    pm_log_levels: Option<BTreeMap<String, String>>,
    /// Whether to log successful API requests too. It applies only when `pm_log_enable` is `true`.
    /// Defaults to the environment variable `PM_DEBUG`, and then to `false`.
    pm_debug: Option<bool>,
    /// Accepted for compatibility with Telmate's provider, and ignored.
    #[tf(deprecated = "The provider always keeps the settings of a VM that it does not know. \
         Remove this argument.")]
    pm_dangerously_ignore_unknown_attributes: Option<bool>,
    /// Accepted for compatibility with Telmate's provider, and ignored.
    #[tf(deprecated = NO_PERMISSION_CHECK)]
    pm_minimum_permission_check: Option<bool>,
    /// Accepted for compatibility with Telmate's provider, and ignored.
    #[tf(deprecated = NO_PERMISSION_CHECK)]
    pm_minimum_permission_list: Option<Vec<String>>,
}

impl ProxmoxBlock {
    pub(crate) fn connect(&self, cx: &Context) -> Result<ProxmoxCluster> {
        let environment = cx.environment();
        let settings = self.settings(environment)?;
        let cluster = settings.connect(environment).map_err(explain)?;
        if settings.is_insecure_by_default(environment) {
            let detail = "With `pm_api_url`, verification is off by default, as in Telmate's \
                 provider. To verify the certificate, set `ca_certificate` or \
                 `pm_tls_insecure = false`. To silence this warning without verifying, \
                 set `pm_tls_insecure = true`.";
            cx.report(Diagnostic::warning("The server's certificate is not checked", detail));
        }
        Ok(cluster)
    }

    pub(crate) fn qemu_slots(&self) -> Option<usize> {
        self.pm_parallel.map(|count| count as usize)
    }

    pub(crate) fn qemu_timeout(&self, environment: &Environment) -> Result<Option<u64>> {
        let from_variable =
            || environment.text(&["PM_TIMEOUT"]).map(|seconds| seconds.trim().parse());
        (self.pm_timeout.map(Ok).or_else(from_variable).transpose())
            .map_err(|_| Diagnostic::invalid("PM_TIMEOUT must be a number of seconds."))
    }

    fn settings(&self, environment: &Environment) -> Result<ProxmoxSettings> {
        if self.random_vm_id_start > self.random_vm_id_end {
            return Err(Diagnostic::invalid(
                "`random_vm_id_start` must not be greater than `random_vm_id_end`.",
            )
            .at(Self::RANDOM_VM_ID_START));
        }
        let text = |bpg: &Option<String>, telmate: &Option<String>| {
            bpg.clone().filter(|text| !text.is_empty()).or(telmate.clone()).or(bpg.clone())
        };
        let secret = |bpg: &Option<SecretString>, telmate: &Option<SecretString>| {
            let given = bpg.clone().filter(|text| !text.expose_secret().is_empty());
            given.or(telmate.clone()).or(bpg.clone())
        };
        Ok(ProxmoxSettings {
            endpoint: text(&self.endpoint, &self.pm_api_url),
            api_token: self.api_token.clone(),
            api_token_id: self.pm_api_token_id.clone(),
            api_token_secret: self.pm_api_token_secret.clone(),
            ticket: self.auth_ticket.clone(),
            csrf_token: self.csrf_prevention_token.clone(),
            username: text(&self.username, &self.pm_user),
            password: secret(&self.password, &self.pm_password),
            otp: secret(&self.otp, &self.pm_otp),
            ca_certificate: self.ca_certificate.clone(),
            insecure: self.insecure.or(self.pm_tls_insecure),
            min_tls: self.min_tls.clone(),
            tls_defaults: match (&self.endpoint, &self.pm_api_url) {
                (Some(_), _) => Some(TlsDefaults::Strict),
                (None, Some(_)) => Some(TlsDefaults::Lax),
                (None, None) => None,
            },
            proxy: self.pm_proxy_server.clone(),
            headers: self.pm_http_headers.clone(),
            temp_dir: self.tmp_dir.clone(),
            random_ids: self
                .random_vm_ids
                .then_some(self.random_vm_id_start..=self.random_vm_id_end),
            ssh: self.ssh.clone().map(Into::into),
            log: self.pm_log_enable.then(|| self.request_log(environment)).transpose()?,
        })
    }

    fn request_log(&self, environment: &Environment) -> Result<RequestLogSettings> {
        let is_verbose =
            |level: &String| matches!(level.to_lowercase().as_str(), "debug" | "trace");
        let debug = environment.flag(&["PM_DEBUG"]).map_err(Diagnostic::invalid)?;
        let everything = self.pm_debug.or(debug) == Some(true)
            || self.pm_log_levels.iter().flat_map(BTreeMap::values).any(is_verbose);
        Ok(RequestLogSettings {
            path: self.pm_log_file.as_str().into(),
            only_failures: !everything,
            hide_secrets: slipway_plugin::hide_secrets,
        })
    }
}

fn explain(error: ProxmoxSettingsError) -> Diagnostic {
    let diagnostic = Diagnostic::error(error.summary(), &error);
    match error {
        ProxmoxSettingsError::Invalid { setting, .. } => match setting {
            ProxmoxSetting::Endpoint => diagnostic.at(ProxmoxBlock::ENDPOINT),
            ProxmoxSetting::ApiToken => diagnostic.at(ProxmoxBlock::API_TOKEN),
            ProxmoxSetting::Username => diagnostic.at(ProxmoxBlock::USERNAME),
            ProxmoxSetting::CaCertificate => diagnostic.at(ProxmoxBlock::CA_CERTIFICATE),
            ProxmoxSetting::RandomIds => diagnostic.at(ProxmoxBlock::RANDOM_VM_ID_START),
            ProxmoxSetting::Headers => diagnostic.at(ProxmoxBlock::PM_HTTP_HEADERS),
            // The schema has checked the argument, so the variable is at fault.
            ProxmoxSetting::MinTls => diagnostic,
        },
        ProxmoxSettingsError::LogFile(_) => diagnostic.at(ProxmoxBlock::PM_LOG_FILE),
        _ => diagnostic,
    }
}
