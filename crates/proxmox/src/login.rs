use std::time::Duration;

use reqwest::Method;
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Kind, Result};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::transport::Transport;
use crate::{ApiToken, Params, ProxmoxCredentials};

/// Half of a ticket's life.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

pub(crate) struct Login {
    pub credentials: ProxmoxCredentials,
    session: Mutex<Option<Session>>,
}

struct Session {
    ticket: SecretString,
    csrf_token: SecretString,
    since: Instant,
}

fn secret_header(text: &str) -> Result<HeaderValue> {
    let unfit = |_| Error::new(Kind::Unauthenticated, "a credential holds a control character");
    let mut value = HeaderValue::from_str(text).map_err(unfit)?;
    value.set_sensitive(true);
    Ok(value)
}

/// The server wants to be told which second factor a code is, as in `recovery:CODE`.
fn with_its_kind(code: &str) -> String {
    if code.contains(':') { code.into() } else { format!("totp:{code}") }
}

fn blame_the_code(error: Error) -> Error {
    if error.kind != Kind::Unauthenticated {
        return error;
    }
    let why = format!(
        "{error}. A one-time code works for only one login, and the apply logs in again after \
         the plan. Save the plan and apply it with a new code, or use an API token"
    );
    error.with_message(why)
}

impl Login {
    pub fn new(credentials: ProxmoxCredentials) -> Self {
        Self { credentials, session: Mutex::default() }
    }

    /// The headers that identify us, after logging in or renewing the ticket if that is due.
    pub async fn headers(&self, transport: &Transport) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        let mut session = self.session.lock().await;
        let current = match (&self.credentials, session.take()) {
            (ProxmoxCredentials::Token(ApiToken(token)), _) => {
                let header = secret_header(&format!("PVEAPIToken={}", token.expose_secret()))?;
                headers.insert(AUTHORIZATION, header);
                return Ok(headers);
            }
            (_, Some(live)) if live.since.elapsed() < RENEW_AFTER => live,
            // A live ticket serves as the password, and needs no second factor.
            (_, Some(aging)) => self.log_in(transport, &aging.ticket, None).await.unwrap_or(aging),
            (ProxmoxCredentials::Password { password, otp, .. }, None) => {
                let session = self.log_in(transport, password, otp.as_ref()).await;
                session
                    .map_err(|error| if otp.is_some() { blame_the_code(error) } else { error })?
            }
            // Its age is unknown, so trade it for a new one at once if the server will.
            (ProxmoxCredentials::Ticket { ticket, csrf_token }, None) => {
                match self.log_in(transport, ticket, None).await {
                    Err(error) if error.kind == Kind::Unauthenticated => Session {
                        ticket: ticket.clone(),
                        csrf_token: csrf_token.clone(),
                        since: Instant::now(),
                    },
                    renewed => renewed?,
                }
            }
        };
        let current = session.insert(current);
        let others = transport.cookies.as_ref().map(|own| format!("; {own}")).unwrap_or_default();
        let cookie = format!("PVEAuthCookie={}{others}", current.ticket.expose_secret());
        headers.insert(COOKIE, secret_header(&cookie)?);
        headers.insert("csrfpreventiontoken", secret_header(current.csrf_token.expose_secret())?);
        Ok(headers)
    }

    /// After a 401: whether logging in again could help.
    pub async fn forget_ticket(&self) -> bool {
        let can_log_in = matches!(self.credentials, ProxmoxCredentials::Password { otp: None, .. });
        if can_log_in {
            self.session.lock().await.take();
        }
        can_log_in
    }

    async fn log_in(
        &self,
        transport: &Transport,
        password: &SecretString,
        otp: Option<&SecretString>,
    ) -> Result<Session> {
        #[derive(serde::Deserialize)]
        struct Reply {
            ticket: String,
            #[serde(rename = "CSRFPreventionToken", default)]
            csrf_token: String,
            #[serde(rename = "NeedTFA", default, deserialize_with = "crate::loose::flag")]
            needs_second_factor: bool,
        }
        let params = Params::new()
            .with("username", self.credentials.username().unwrap_or_default())
            .with("password", password.expose_secret())
            .maybe("otp", otp.map(|code| with_its_kind(code.expose_secret())));
        let request = transport.request(Method::POST, &["access", "ticket"]).form(&params);
        let reply: Reply = transport.exchange(request).await?;
        if reply.needs_second_factor {
            return Err(Error::new(
                Kind::Unauthenticated,
                "this user needs a second factor. Use an API token instead",
            ));
        }
        Ok(Session {
            ticket: reply.ticket.into(),
            csrf_token: reply.csrf_token.into(),
            since: Instant::now(),
        })
    }
}
