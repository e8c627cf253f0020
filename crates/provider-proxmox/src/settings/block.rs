use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_input::Environment;
use slipway_plugin::{Context, Diagnostic, Model, Result};
use slipway_proxmox_vm::{
    ProxmoxCluster, ProxmoxSetting, ProxmoxSettings, ProxmoxSettingsError, RequestLogSettings,
    TLS_VERSIONS, TlsDefaults,
};

use super::ssh::Ssh;

/// Virtual machines, images and pools on Proxmox VE 8.4 and 9. An API token is all that it needs.
///
/// It takes the settings of bpg's provider, and those of Telmate's (`pm_*`). What the block sets
/// wins over the environment, also an empty `api_token`, `username` or `password`.
/// `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` apply.
#[derive(Model)]
pub struct ProxmoxBlock {
    /// The API's address, such as `https://pve.example.com:8006/`. Or `PROXMOX_VE_ENDPOINT`.
    endpoint: Option<String>,
    /// A token, as `USER@REALM!NAME=SECRET`. Or `PROXMOX_VE_API_TOKEN`.
    api_token: Option<SecretString>,
    /// A user with its realm, such as `root@pam`. Or `PROXMOX_VE_USERNAME`.
    username: Option<String>,
    /// The user's password. Or `PROXMOX_VE_PASSWORD`.
    password: Option<SecretString>,
    /// A one-time password. Or `PROXMOX_VE_OTP`.
    #[tf(deprecated = "a code can be used once, and one apply logs in twice. Use a token.")]
    otp: Option<SecretString>,
    /// A ticket from an earlier login. Or `PROXMOX_VE_AUTH_TICKET`.
    auth_ticket: Option<SecretString>,
    /// That ticket's CSRF token. Or `PROXMOX_VE_CSRF_PREVENTION_TOKEN`.
    csrf_prevention_token: Option<SecretString>,
    /// The CA to trust instead of the system's, as PEM: usually `/etc/pve/pve-root-ca.pem`. Or
    /// `PROXMOX_VE_CA_CERTIFICATE`.
    ca_certificate: Option<String>,
    /// Accepts any certificate. Or `PROXMOX_VE_INSECURE`, which `ca_certificate` overrules.
    insecure: Option<bool>,
    /// The oldest TLS to accept: 1.3 unless set, and never less than 1.2. Or `PROXMOX_VE_MIN_TLS`.
    #[tf(one_of = TLS_VERSIONS)]
    min_tls: Option<String>,
    /// Where images are kept between download and upload. Or `PROXMOX_VE_TMPDIR`.
    tmp_dir: Option<String>,
    /// Takes VM IDs at random, instead of the lowest free ones.
    #[tf(default = false)]
    random_vm_ids: bool,
    /// The lowest random ID.
    #[tf(default = 10_000, range = 100..=999_999_999)]
    random_vm_id_start: u32,
    /// The highest random ID.
    #[tf(default = 99_999, range = 100..=999_999_999)]
    random_vm_id_end: u32,
    /// SSH to the nodes. Only snippets, and disks from images of content type `iso`, need it.
    /// Its variables and defaults apply without the block too.
    #[tf(block)]
    ssh: Option<Ssh>,

    /// Telmate's `endpoint`. Or `PM_API_URL`.
    pm_api_url: Option<String>,
    /// The part of a token before the `=`. Or `PM_API_TOKEN_ID`.
    pm_api_token_id: Option<String>,
    /// The part of a token after the `=`. Or `PM_API_TOKEN_SECRET`.
    pm_api_token_secret: Option<SecretString>,
    /// Telmate's `username`. Or `PM_USER`.
    pm_user: Option<String>,
    /// Telmate's `password`. Or `PM_PASS`.
    pm_password: Option<SecretString>,
    /// Telmate's `otp`. Or `PM_OTP`.
    pm_otp: Option<SecretString>,
    /// Telmate's `insecure`. As in Telmate 2.9 it is on unless set, when the endpoint comes from
    /// `pm_api_url`; a warning says so. Or `PM_TLS_INSECURE`.
    pm_tls_insecure: Option<bool>,
    /// A proxy, instead of the usual variables. Or `PM_PROXY`.
    pm_proxy_server: Option<String>,
    /// How many `proxmox_vm_qemu` are changed at once. There is no limit unless it is set.
    #[tf(range = 1..=10_000)]
    pm_parallel: Option<u32>,
    /// Seconds that each step of a `proxmox_vm_qemu` may take; 1800 unless set. Or `PM_TIMEOUT`.
    pm_timeout: Option<u64>,
    /// Writes failed requests to `pm_log_file`, without their parameters.
    #[tf(default = false)]
    pm_log_enable: bool,
    /// The file that `pm_log_enable` and `pm_debug` write to.
    #[tf(default = "terraform-plugin-proxmox.log")]
    pm_log_file: String,
    /// If any level here is `debug` or `trace`, the file gets every request.
    pm_log_levels: Option<BTreeMap<String, String>>,
    /// The file gets every request. Or `PM_DEBUG`.
    pm_debug: Option<bool>,
    /// Not needed.
    #[tf(deprecated = "what the provider does not know in a VM's config is always kept.")]
    pm_dangerously_ignore_unknown_attributes: Option<bool>,
}

impl ProxmoxBlock {
    pub(crate) fn connect(&self, cx: &Context) -> Result<ProxmoxCluster> {
        let environment = cx.environment();
        let settings = self.settings(environment)?;
        let cluster = settings.connect(environment).map_err(explain)?;
        if settings.is_insecure_by_default(environment) {
            let detail = "That is Telmate's default. Set `ca_certificate`, or set `pm_tls_insecure` either way.";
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
            return Err(
                Diagnostic::invalid("It is above `random_vm_id_end`.").at(Self::RANDOM_VM_ID_START)
            );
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
            // The schema has checked the argument, so the variable is at fault.
            ProxmoxSetting::MinTls => diagnostic,
        },
        ProxmoxSettingsError::LogFile(_) => diagnostic.at(ProxmoxBlock::PM_LOG_FILE),
        _ => diagnostic,
    }
}
