//! Which of the three kinds of login is used.

use slipway_input::Environment;
use slipway_proxmox::ProxmoxCredentials;

use super::error::{ProxmoxSetting, ProxmoxSettingsError};
use super::values::ProxmoxSettings;
use super::variables::{Sourced, exposed, text_or_variable};

pub(super) fn credentials(
    settings: &ProxmoxSettings,
    environment: &Environment,
) -> Result<ProxmoxCredentials, ProxmoxSettingsError> {
    // Under bpg's provider, that is how a block chooses between two logins in the environment.
    let is_turned_off = |variable: &&str| match *variable {
        "API_TOKEN" => exposed(&settings.api_token) == Some(""),
        "USERNAME" => settings.username.as_deref() == Some(""),
        "PASSWORD" => exposed(&settings.password) == Some(""),
        _ => false,
    };
    let find = |given: Option<&str>, bpg: Option<&str>, telmate| {
        Sourced::new(given, bpg.filter(|it| !is_turned_off(it)), telmate, environment)
    };
    let halves = [
        find(settings.api_token_id.as_deref(), None, Some("PM_API_TOKEN_ID")),
        find(exposed(&settings.api_token_secret), None, Some("PM_API_TOKEN_SECRET")),
    ];
    let joined = match &halves {
        [Sourced { value: Some(id), .. }, Sourced { value: Some(secret), .. }] => {
            Some(format!("{}={}", id.trim(), secret.trim()))
        }
        _ => None,
    };
    let is_split = halves.iter().any(|half| half.is_given);
    let whole = exposed(&settings.api_token).filter(|token| !token.is_empty());
    let mut token = find(whole.or(joined.as_deref().filter(|_| is_split)), Some("API_TOKEN"), None);
    // bpg's provider never reads Telmate's variables, so its own login comes before their token.
    let has = |variable| find(None, Some(variable), None).value.is_some();
    let has_bpg_login = has("AUTH_TICKET") || (has("USERNAME") && has("PASSWORD"));
    token.value = token.value.or(joined.filter(|_| !has_bpg_login));
    let ticket = find(exposed(&settings.ticket), Some("AUTH_TICKET"), None);
    let user = find(settings.username.as_deref(), Some("USERNAME"), Some("PM_USER"));

    // A login that the caller gave wins over another kind of login in the environment.
    let is_any_given = token.is_given || ticket.is_given || user.is_given;
    let [token, ticket, user] =
        [token, ticket, user].map(|it| it.value.filter(|_| it.is_given || !is_any_given));
    if let Some(token) = token {
        let invalid = |why| ProxmoxSettingsError::invalid(ProxmoxSetting::ApiToken, why);
        return token.parse().map(ProxmoxCredentials::Token).map_err(invalid);
    }
    if let Some(ticket) = ticket {
        let csrf_token =
            text_or_variable(exposed(&settings.csrf_token), "CSRF_PREVENTION_TOKEN", environment);
        let csrf_token = csrf_token.ok_or(ProxmoxSettingsError::Missing {
            what: "CSRF token",
            advice: "`auth_ticket` needs `csrf_prevention_token`.",
        })?;
        return Ok(ProxmoxCredentials::Ticket {
            ticket: ticket.trim().into(),
            csrf_token: csrf_token.trim().into(),
        });
    }
    let password = find(exposed(&settings.password), Some("PASSWORD"), Some("PM_PASS"));
    let otp = find(exposed(&settings.otp), Some("OTP"), Some("PM_OTP"));
    match (user, password.value) {
        (Some(username), _) if !username.contains('@') => {
            let why = format!(
                "The user name {username:?} lacks its realm. Add one, as in \"{username}@pam\"."
            );
            Err(ProxmoxSettingsError::invalid(ProxmoxSetting::Username, why))
        }
        (Some(username), Some(password)) => Ok(ProxmoxCredentials::Password {
            username,
            password: password.into(),
            otp: otp.value.map(Into::into),
        }),
        _ => Err(ProxmoxSettingsError::Missing {
            what: "credentials",
            advice: "Set `api_token` or PROXMOX_VE_API_TOKEN, or both `username` and `password`.",
        }),
    }
}
