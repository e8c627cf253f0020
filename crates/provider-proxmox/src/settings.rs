//! The `provider` block, in bpg's words and in Telmate's.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{Context, Diagnostic, Model, Result};
use slipway_proxmox::{ProxmoxClient, ProxmoxCredentials, RequestLog};
use tokio::sync::Semaphore;

use super::Proxmox;
use super::explain::Explain;
use super::host::{Access, Ssh};
use super::shared::Ids;
use slipway_plugin::environment;

const TLS_VERSIONS: &[&str] = &["1.0", "1.1", "1.2", "1.3"];

/// Virtual machines, images and pools on Proxmox VE 8.4 and 9. An API token is all that it needs.
///
/// It takes the settings of bpg's provider, and those of Telmate's (`pm_*`). What the block sets
/// wins over the environment. `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` apply.
#[derive(Model)]
pub struct Settings {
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
    /// That file.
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

/// bpg reads each variable under two prefixes.
pub fn variables(name: &str) -> [String; 2] {
    [format!("PROXMOX_VE_{name}"), format!("PM_VE_{name}")]
}

pub fn text_or_variable(written: Option<&str>, name: &str) -> Option<String> {
    let written = written.filter(|text| !text.is_empty()).map(str::to_owned);
    written.or_else(|| environment::text(&variables(name)))
}

fn exposed(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret)
}

/// A setting that has a name in each peer: the value in the block, and the value wherever it is.
struct Setting {
    is_written: bool,
    value: Option<String>,
}

impl Setting {
    fn new(
        written: [Option<&str>; 2],
        bpg_variable: Option<&str>,
        telmate_variable: Option<&str>,
    ) -> Self {
        let written = written.into_iter().flatten().find(|text| !text.is_empty());
        let names =
            bpg_variable.into_iter().flat_map(variables).chain(telmate_variable.map(String::from));
        let value =
            written.map(String::from).or_else(|| environment::text(&names.collect::<Vec<_>>()));
        Self { is_written: written.is_some(), value }
    }
}

fn missing(what: &str, how: &str) -> Diagnostic {
    Diagnostic::error(format!("The Proxmox provider has no {what}"), how)
}

impl Settings {
    pub fn endpoint(&self) -> Option<String> {
        let written = [self.endpoint.as_deref(), self.pm_api_url.as_deref()];
        Setting::new(written, Some("ENDPOINT"), Some("PM_API_URL")).value
    }

    pub fn build(self, cx: &Context) -> Result<Proxmox> {
        let endpoint = self.endpoint().ok_or_else(|| {
            missing("endpoint", "Set `endpoint` or PROXMOX_VE_ENDPOINT, as in https://HOST:8006/.")
        })?;
        let ca_certificate = text_or_variable(self.ca_certificate.as_deref(), "CA_CERTIFICATE");
        let min_tls = text_or_variable(self.min_tls.as_deref(), "MIN_TLS");
        if min_tls.as_deref().is_some_and(|version| !TLS_VERSIONS.contains(&version)) {
            return Err(Diagnostic::invalid("PROXMOX_VE_MIN_TLS must be 1.0, 1.1, 1.2 or 1.3."));
        }
        if self.random_vm_id_start > self.random_vm_id_end {
            return Err(
                Diagnostic::invalid("It is above `random_vm_id_end`.").at(Self::RANDOM_VM_ID_START)
            );
        }
        let from_variable =
            || environment::text(&["PM_TIMEOUT"]).map(|seconds| seconds.trim().parse());
        let qemu_timeout = (self.pm_timeout.map(Ok).or_else(from_variable).transpose())
            .map_err(|_| Diagnostic::invalid("PM_TIMEOUT must be a number of seconds."))?;

        let credentials = self.credentials()?;
        let ssh = self.ssh.as_ref().map(|ssh| Access::new(ssh, &credentials)).transpose()?;
        let client = ProxmoxClient::new(slipway_proxmox::ProxmoxClientSettings {
            endpoint: endpoint
                .parse()
                .map_err(|why| Diagnostic::invalid(why).at(Self::ENDPOINT))?,
            credentials,
            insecure: self.is_insecure(ca_certificate.is_some(), cx)?,
            ca_certificate,
            tls13_only: min_tls.map_or(!self.speaks_telmate(), |version| version == "1.3"),
            proxy: self
                .pm_proxy_server
                .clone()
                .or_else(|| environment::text(&["PM_PROXY"]))
                .filter(|url| !url.is_empty()),
            log: self.request_log()?,
        });
        Ok(Proxmox {
            client: client.explain("Invalid Proxmox settings")?,
            ssh,
            temp_dir: text_or_variable(self.tmp_dir.as_deref(), "TMPDIR").map(Into::into),
            listing: Default::default(),
            ids: Ids::new(
                self.random_vm_ids.then_some(self.random_vm_id_start..=self.random_vm_id_end),
            ),
            jobs: Default::default(),
            strays: Default::default(),
            stragglers: Default::default(),
            local_sources: Default::default(),
            reboot_groups: Default::default(),
            outage: Default::default(),
            qemu_slots: Semaphore::new(
                self.pm_parallel.map_or(Semaphore::MAX_PERMITS, |n| n as usize),
            ),
            qemu_timeout,
        })
    }

    fn speaks_telmate(&self) -> bool {
        self.endpoint.is_none()
            && (self.pm_api_url.is_some() || text_or_variable(None, "ENDPOINT").is_none())
    }

    fn is_insecure(&self, has_ca: bool, cx: &Context) -> Result<bool> {
        let [own, short] = variables("INSECURE");
        match (self.insecure.or(self.pm_tls_insecure), has_ca) {
            (Some(true), true) if self.ca_certificate.is_some() => {
                Err(Diagnostic::invalid("With `insecure`, it would never be checked.").at(Self::CA_CERTIFICATE))
            }
            (Some(written), _) => Ok(written),
            (None, true) => Ok(false),
            (None, false) => Ok(environment::flag(&[own, short, "PM_TLS_INSECURE".into()])?.unwrap_or_else(|| {
                if self.speaks_telmate() {
                    let detail = "That is Telmate's default. Set `ca_certificate`, or set `pm_tls_insecure` either way.";
                    cx.report(Diagnostic::warning("The server's certificate is not checked", detail));
                }
                self.speaks_telmate()
            })),
        }
    }

    fn credentials(&self) -> Result<ProxmoxCredentials> {
        let halves = [
            Setting::new([self.pm_api_token_id.as_deref(), None], None, Some("PM_API_TOKEN_ID")),
            Setting::new(
                [exposed(&self.pm_api_token_secret), None],
                None,
                Some("PM_API_TOKEN_SECRET"),
            ),
        ];
        let joined = match &halves {
            [Setting { value: Some(id), .. }, Setting { value: Some(secret), .. }] => {
                Some(format!("{}={}", id.trim(), secret.trim()))
            }
            _ => None,
        };
        let is_split = halves.iter().any(|half| half.is_written);
        let written_halves = joined.as_deref().filter(|_| is_split);
        let mut token =
            Setting::new([exposed(&self.api_token), written_halves], Some("API_TOKEN"), None);
        token.value = token.value.or(joined);
        let ticket = Setting::new([exposed(&self.auth_ticket), None], Some("AUTH_TICKET"), None);
        let user = Setting::new(
            [self.username.as_deref(), self.pm_user.as_deref()],
            Some("USERNAME"),
            Some("PM_USER"),
        );

        // A login written in the block wins over another kind of login in the environment.
        let is_any_written = token.is_written || ticket.is_written || user.is_written;
        let [token, ticket, user] =
            [token, ticket, user].map(|s| s.value.filter(|_| s.is_written || !is_any_written));
        if let Some(token) = token {
            return token
                .parse()
                .map(ProxmoxCredentials::Token)
                .map_err(|why| Diagnostic::invalid(why).at(Self::API_TOKEN));
        }
        if let Some(ticket) = ticket {
            let csrf_token =
                text_or_variable(exposed(&self.csrf_prevention_token), "CSRF_PREVENTION_TOKEN")
                    .ok_or_else(|| {
                        missing("CSRF token", "`auth_ticket` needs `csrf_prevention_token`.")
                    })?;
            return Ok(ProxmoxCredentials::Ticket {
                ticket: ticket.trim().into(),
                csrf_token: csrf_token.trim().into(),
            });
        }
        let password = Setting::new(
            [exposed(&self.password), exposed(&self.pm_password)],
            Some("PASSWORD"),
            Some("PM_PASS"),
        );
        let otp =
            Setting::new([exposed(&self.otp), exposed(&self.pm_otp)], Some("OTP"), Some("PM_OTP"));
        match (user, password.value) {
            (Some(username), _) if !username.contains('@') => Err(Diagnostic::invalid(format!(
                "{username:?} lacks its realm, as in \"{username}@pam\"."
            ))
            .at(Self::USERNAME)),
            (Some(username), Some(password)) => Ok(ProxmoxCredentials::Password {
                username,
                password: password.into(),
                otp: otp.value.map(Into::into),
            }),
            _ => Err(missing(
                "credentials",
                "Set `api_token` or PROXMOX_VE_API_TOKEN, or both `username` and `password`.",
            )),
        }
    }

    fn request_log(&self) -> Result<Option<RequestLog>> {
        if !self.pm_log_enable {
            return Ok(None);
        }
        let is_verbose =
            |level: &String| matches!(level.to_lowercase().as_str(), "debug" | "trace");
        let everything = self.pm_debug.or(environment::flag(&["PM_DEBUG"])?) == Some(true)
            || self.pm_log_levels.iter().flat_map(BTreeMap::values).any(is_verbose);
        let file = std::fs::File::options().create(true).append(true).open(&self.pm_log_file);
        let file = file.map_err(|cause| {
            Diagnostic::invalid(format!("Cannot open it: {cause}.")).at(Self::PM_LOG_FILE)
        })?;
        Ok(Some(RequestLog {
            file,
            only_failures: !everything,
            hide_secrets: slipway_plugin::hide_secrets,
        }))
    }
}
