//! From the settings to a cluster's handle.

use slipway_input::{Environment, InvalidFlag};
use slipway_proxmox::{ProxmoxClient, RequestLog};

use super::credentials::credentials;
use super::error::{ProxmoxSetting, ProxmoxSettingsError};
use super::ssh;
use super::values::{ProxmoxSettings, RequestLogSettings, TlsDefaults};
use super::variables::{Sourced, exposed, text_or_variable, variables};
use crate::cluster::ProxmoxCluster;

pub const TLS_VERSIONS: &[&str] = &["1.0", "1.1", "1.2", "1.3"];

impl ProxmoxSettings {
    /// It sends no request yet.
    pub fn connect(
        &self,
        environment: &Environment,
    ) -> Result<ProxmoxCluster, ProxmoxSettingsError> {
        let endpoint = self.endpoint(environment).ok_or(ProxmoxSettingsError::Missing {
            what: "endpoint",
            advice: "Set `endpoint` or PROXMOX_VE_ENDPOINT, as in https://HOST:8006/.",
        })?;
        let min_tls = text_or_variable(self.min_tls.as_deref(), "MIN_TLS", environment);
        if min_tls.as_deref().is_some_and(|version| !TLS_VERSIONS.contains(&version)) {
            let why = "PROXMOX_VE_MIN_TLS must be 1.0, 1.1, 1.2 or 1.3.";
            return Err(ProxmoxSettingsError::invalid(ProxmoxSetting::MinTls, why));
        }
        if self.random_ids.as_ref().is_some_and(|range| range.is_empty()) {
            let why = "The range of random VM IDs is empty.";
            return Err(ProxmoxSettingsError::invalid(ProxmoxSetting::RandomIds, why));
        }
        let credentials = credentials(self, environment)?;
        let ssh = ssh::access(self.ssh.as_ref(), &credentials, environment)?;
        let invalid = |why| ProxmoxSettingsError::invalid(ProxmoxSetting::Endpoint, why);
        let endpoint = endpoint.parse().map_err(invalid)?;
        let ca_certificate = self.ca_certificate(environment);
        if self.insecure == Some(true) && self.ca_certificate.is_some() && ca_certificate.is_some()
        {
            let why = "`ca_certificate` has no effect when `insecure` is true. Remove one of them.";
            return Err(ProxmoxSettingsError::invalid(ProxmoxSetting::CaCertificate, why));
        }
        let is_lax = self.tls_defaults(environment) == TlsDefaults::Lax;
        let proxy = self.proxy.clone().or_else(|| environment.text(&["PM_PROXY"]));
        let headers =
            Sourced::new(exposed(&self.headers), None, Some("PM_HTTP_HEADERS"), environment).value;
        let headers = (headers.unwrap_or_default().parse())
            .map_err(|why| ProxmoxSettingsError::invalid(ProxmoxSetting::Headers, why))?;
        let client = ProxmoxClient::new(slipway_proxmox::ProxmoxClientSettings {
            endpoint,
            credentials,
            insecure: self.stated_insecure(environment)?.unwrap_or(is_lax),
            ca_certificate,
            tls13_only: min_tls.map_or(!is_lax, |version| version == "1.3"),
            proxy: proxy.filter(|url| !url.is_empty()),
            headers,
            log: self.log.as_ref().map(open_log).transpose()?,
        });
        let temp_dir = text_or_variable(self.temp_dir.as_deref(), "TMPDIR", environment);
        Ok(ProxmoxCluster::new(
            client.map_err(ProxmoxSettingsError::Client)?,
            ssh,
            temp_dir.map(Into::into),
            self.random_ids.clone(),
        ))
    }

    pub fn endpoint(&self, environment: &Environment) -> Option<String> {
        Sourced::new(self.endpoint.as_deref(), Some("ENDPOINT"), Some("PM_API_URL"), environment)
            .value
    }

    /// Whether the certificate goes unchecked though nobody asked for that.
    pub fn is_insecure_by_default(&self, environment: &Environment) -> bool {
        self.tls_defaults(environment) == TlsDefaults::Lax
            && matches!(self.stated_insecure(environment), Ok(None))
    }

    fn ca_certificate(&self, environment: &Environment) -> Option<String> {
        text_or_variable(self.ca_certificate.as_deref(), "CA_CERTIFICATE", environment)
    }

    fn tls_defaults(&self, environment: &Environment) -> TlsDefaults {
        let endpoint = text_or_variable(self.endpoint.as_deref(), "ENDPOINT", environment);
        let implied = if endpoint.is_some() { TlsDefaults::Strict } else { TlsDefaults::Lax };
        self.tls_defaults.unwrap_or(implied)
    }

    fn stated_insecure(&self, environment: &Environment) -> Result<Option<bool>, InvalidFlag> {
        let [own, short] = variables("INSECURE");
        match self.insecure {
            Some(given) => Ok(Some(given)),
            None if self.ca_certificate(environment).is_some() => Ok(Some(false)),
            None => environment.flag(&[own, short, "PM_TLS_INSECURE".into()]),
        }
    }
}

fn open_log(log: &RequestLogSettings) -> Result<RequestLog, ProxmoxSettingsError> {
    let file = std::fs::File::options().create(true).append(true).open(&log.path);
    Ok(RequestLog {
        file: file.map_err(ProxmoxSettingsError::LogFile)?,
        only_failures: log.only_failures,
        hide_secrets: log.hide_secrets,
    })
}
