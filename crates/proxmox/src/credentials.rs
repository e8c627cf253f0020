use std::str::FromStr;

use secrecy::{ExposeSecret, SecretString};

/// `USER@REALM!NAME=SECRET`
pub struct ApiToken(pub(crate) SecretString);

impl FromStr for ApiToken {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = slipway_input::text(text).trim().trim_start_matches("PVEAPIToken=");
        let is_whole = text.split_once('=').is_some_and(|(id, secret)| {
            id.split_once('@').is_some_and(|(_, rest)| rest.contains('!')) && !secret.is_empty()
        });
        if !is_whole || text.contains(char::is_control) {
            return Err("An API token has the form USER@REALM!NAME=SECRET, and this one does not.");
        }
        Ok(Self(text.into()))
    }
}

pub enum ProxmoxCredentials {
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

impl ProxmoxCredentials {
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

    pub(crate) fn username(&self) -> Option<&str> {
        match self {
            Self::Token(_) => None,
            Self::Password { username, .. } => Some(username),
            Self::Ticket { ticket, .. } => ticket.expose_secret().split(':').nth(1),
        }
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
