use std::str::FromStr;
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::{Client, Error, Kind, Params, Result};

/// Half of a ticket's life.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

/// `USER@REALM!NAME=SECRET`
pub struct ApiToken(SecretString);

impl FromStr for ApiToken {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_start_matches('\u{feff}').trim().trim_start_matches("PVEAPIToken=");
        let is_whole = text.split_once('=').is_some_and(|(id, secret)| {
            id.split_once('@').is_some_and(|(_, rest)| rest.contains('!')) && !secret.is_empty()
        });
        if !is_whole || text.contains(char::is_control) {
            return Err("An API token has the form USER@REALM!NAME=SECRET, and this one does not.");
        }
        Ok(Self(text.into()))
    }
}

pub enum Credentials {
    Token(ApiToken),
    Password {
        username: String,
        password: SecretString,
        otp: Option<SecretString>,
    },
    /// A ticket that was obtained elsewhere.
    Ticket {
        ticket: SecretString,
        csrf_token: SecretString,
    },
}

impl Credentials {
    /// A token never counts as root, even one of root's.
    pub fn is_root(&self) -> bool {
        self.username() == Some("root@pam")
    }

    /// The user, or the token without its secret.
    pub fn name(&self) -> &str {
        match self {
            Self::Token(ApiToken(token)) => token.expose_secret().split('=').next(),
            _ => self.username(),
        }
        .unwrap_or_default()
    }

    fn username(&self) -> Option<&str> {
        match self {
            Self::Token(_) => None,
            Self::Password { username, .. } => Some(username),
            Self::Ticket { ticket, .. } => ticket.expose_secret().split(':').nth(1),
        }
    }
}

pub(crate) struct Session {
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

impl Client {
    /// The headers that identify us, after logging in or renewing the ticket if that is due.
    pub(crate) async fn identity(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        let mut session = self.session.lock().await;
        let current = match (&self.credentials, session.take()) {
            (Credentials::Token(ApiToken(token)), _) => {
                let header = secret_header(&format!("PVEAPIToken={}", token.expose_secret()))?;
                headers.insert(AUTHORIZATION, header);
                return Ok(headers);
            }
            (_, Some(live)) if live.since.elapsed() < RENEW_AFTER => live,
            // A live ticket serves as the password, and needs no second factor.
            (_, Some(aging)) => self.log_in(&aging.ticket, None).await.unwrap_or(aging),
            (Credentials::Password { password, otp, .. }, None) => {
                self.log_in(password, otp.as_ref()).await?
            }
            // Its age is unknown, so trade it for a new one at once if the server will.
            (Credentials::Ticket { ticket, csrf_token }, None) => {
                match self.log_in(ticket, None).await {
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
        let cookie = format!("PVEAuthCookie={}", current.ticket.expose_secret());
        headers.insert(COOKIE, secret_header(&cookie)?);
        headers.insert("csrfpreventiontoken", secret_header(current.csrf_token.expose_secret())?);
        Ok(headers)
    }

    /// After a 401: whether logging in again could help.
    pub(crate) async fn forget_ticket(&self) -> bool {
        let can_log_in = matches!(self.credentials, Credentials::Password { otp: None, .. });
        if can_log_in {
            self.session.lock().await.take();
        }
        can_log_in
    }

    async fn log_in(&self, password: &SecretString, otp: Option<&SecretString>) -> Result<Session> {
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
            .maybe("otp", otp.map(ExposeSecret::expose_secret));
        let request = self.http.post(self.endpoint.join(&["access", "ticket"])).form(&params);
        let reply: Reply = self.exchange(request).await?;
        if reply.needs_second_factor {
            return Err(Error::new(Kind::Unauthenticated, "this user needs a second factor"));
        }
        Ok(Session {
            ticket: reply.ticket.into(),
            csrf_token: reply.csrf_token.into(),
            since: Instant::now(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_read_from_a_file_is_the_same_token() {
        for text in ["ci@pve!a=s3", "\u{feff}ci@pve!a=s3\r\n", " PVEAPIToken=ci@pve!a=s3"] {
            assert_eq!(text.parse::<ApiToken>().unwrap().0.expose_secret(), "ci@pve!a=s3");
        }
        for text in ["s3", "ci@pve!a", "ci!a=s3", "ci@pve!a=s3\nX-Other: 1"] {
            assert!(text.parse::<ApiToken>().is_err(), "{text:?}");
        }
    }
}
