use std::sync::Arc;

use russh::MethodKind;
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::agent::AgentIdentity;
use russh::keys::{self, Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Kind, Result};
use slipway_pki::tidy;

use crate::failure::Cause;
use crate::link::{self, Link};
use crate::{Pin, Target, Trust, agent};

enum Credential<'a> {
    Key(Arc<PrivateKey>, Option<Box<Certificate>>),
    Agent(agent::Client),
    Password(&'a SecretString),
}

/// Gives each kind of credential its own connection, since a server hangs up after a few refusals
/// and an agent with many keys would leave none for the password.
pub(crate) async fn log_in(target: &Target) -> Result<(Link, Pin)> {
    let mut credentials = Vec::new();
    let mut reasons = Vec::new();
    if let Some(text) = &target.private_key {
        let key = load_key(text, target.passphrase.as_ref())?;
        let certificate = target.certificate.as_ref().map(|text| load_certificate(text, &key));
        credentials.push(Credential::Key(Arc::new(key), certificate.transpose()?));
    } else if target.certificate.is_some() {
        return Err(Error::invalid("an SSH certificate needs its private key"));
    }
    if let Some(agent) = &target.agent {
        match agent.open().await {
            Ok(client) => credentials.push(Credential::Agent(client)),
            Err(cause) if agent.forward => {
                return Err(Error::invalid(format!("cannot forward the SSH agent: {cause}")));
            }
            Err(cause) => reasons.push(cause.to_string()),
        }
    }
    credentials.extend(target.password.as_ref().map(Credential::Password));
    let mut trust = target.trust.clone();
    for credential in credentials {
        let (mut link, shown) = link::open(target, &trust).await?;
        match credential.offer(&mut link, &target.user).await {
            Ok(()) => return Ok((link, Pin::of(shown))),
            Err(cause) => reasons.push(cause.to_string()),
        }
        trust = Trust::Pinned(Pin::of(shown));
    }
    if reasons.is_empty() {
        let message = format!("SSH to {target} needs a private key, an agent or a password");
        return Err(Error::invalid(message));
    }
    let message = format!("cannot log in to {target} over SSH: {}", reasons.join("; "));
    Err(Error::new(Kind::Unauthenticated, message))
}

fn load_key(text: &SecretString, passphrase: Option<&SecretString>) -> Result<PrivateKey> {
    let clean = SecretString::from(tidy(text.expose_secret()));
    let decode = |passphrase| keys::decode_secret_key(clean.expose_secret(), passphrase);
    decode(None).or_else(|cause| {
        let encrypted = matches!(cause, keys::Error::KeyIsEncrypted)
            || [",ENCRYPTED", "BEGIN ENCRYPTED"]
                .iter()
                .any(|it| clean.expose_secret().contains(it));
        // The cause is left out, since a parser may quote what it read.
        let problem = match passphrase {
            _ if !encrypted => {
                "cannot be read; give the whole text of an Ed25519, ECDSA or RSA key from its \
                 -----BEGIN line on, not its path or the public key"
            }
            None => "has a passphrase, and none is given; an SSH agent can hold such a key",
            Some(passphrase) => match decode(Some(passphrase.expose_secret())) {
                Ok(key) => return Ok(key),
                Err(_) => "cannot be decrypted with that passphrase",
            },
        };
        Err(Error::invalid(format!("the SSH private key {problem}")))
    })
}

fn load_certificate(text: &str, key: &PrivateKey) -> Result<Box<Certificate>> {
    let problem = match Certificate::from_openssh(tidy(text).trim()) {
        Ok(it) if it.public_key() == key.public_key().key_data() => return Ok(Box::new(it)),
        Ok(_) => "is for another private key",
        Err(_) => "cannot be read; give the text of the -cert.pub file",
    };
    Err(Error::invalid(format!("the SSH certificate {problem}")))
}

impl Credential<'_> {
    async fn offer(self, link: &mut Link, user: &str) -> Result<(), Cause> {
        match self {
            Self::Key(key, certificate) => {
                let kind = if certificate.is_some() { "certificate of the key" } else { "key" };
                let what = format!("the {kind} {}", key.fingerprint(HashAlg::Sha256));
                let hash = rsa_hash(link, key.public_key()).await;
                let key = PrivateKeyWithHashAlg::new(key, hash);
                let answer = match certificate {
                    Some(it) => link.authenticate_openssh_cert(user, key, *it).await?,
                    None => link.authenticate_publickey(user, key).await?,
                };
                verdict(&what, answer)
            }
            Self::Agent(client) => offer_agent(client, link, user).await,
            Self::Password(password) => {
                verdict("the password", offer_password(password, link, user).await?)
            }
        }
    }
}

/// Some servers take a password only as the answer to a prompt.
async fn offer_password(
    password: &SecretString,
    link: &mut Link,
    user: &str,
) -> Result<AuthResult, Cause> {
    let answer = link.authenticate_password(user, password.expose_secret()).await?;
    let only_prompts = matches!(&answer, AuthResult::Failure { remaining_methods: methods, .. }
        if methods.contains(&MethodKind::KeyboardInteractive)
            && !methods.contains(&MethodKind::Password));
    if !only_prompts {
        return Ok(answer);
    }
    let mut reply = link.authenticate_keyboard_interactive_start(user, None).await?;
    let mut unsent = Some(password);
    loop {
        let answers = match reply {
            Dialogue::Success => return Ok(AuthResult::Success),
            Dialogue::Failure { remaining_methods, partial_success } => {
                return Ok(AuthResult::Failure { remaining_methods, partial_success });
            }
            Dialogue::InfoRequest { prompts, .. } => match (prompts.as_slice(), unsent) {
                ([], _) => Vec::new(),
                ([prompt], Some(password)) if !prompt.echo => {
                    unsent = None;
                    vec![password.expose_secret().to_owned()]
                }
                _ => return Err("the server asks for more than a password".into()),
            },
        };
        reply = link.authenticate_keyboard_interactive_respond(answers).await?;
    }
}

async fn offer_agent(mut agent: agent::Client, link: &mut Link, user: &str) -> Result<(), Cause> {
    if let Some(binding) = link.agent_session_binding() {
        // Unlocks keys that are limited to this host. Only OpenSSH's agent understands it.
        agent.bind_session(binding, false).await.ok();
    }
    let failed = |cause: &dyn std::fmt::Display| format!("the agent failed: {cause}");
    let identities = agent.request_identities().await.map_err(|cause| failed(&cause))?;
    let what = format!("the agent's keys (it holds {})", identities.len());
    let mut outcome = Err("the agent holds no keys; add one with ssh-add".into());
    for identity in identities {
        let hash = rsa_hash(link, &identity.public_key()).await;
        let answer = match identity {
            AgentIdentity::PublicKey { key, .. } => {
                link.authenticate_publickey_with(user, key, hash, &mut agent).await
            }
            AgentIdentity::Certificate { certificate, .. } => {
                link.authenticate_certificate_with(user, certificate, hash, &mut agent).await
            }
        };
        outcome = match answer {
            Ok(answer) => verdict(&what, answer),
            Err(russh::AgentAuthError::Key(cause)) => Err(failed(&cause).into()),
            Err(russh::AgentAuthError::Send(_)) => return Err(hung_up(&what)),
        };
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Never SHA-1, which is what `None` means for an RSA key.
async fn rsa_hash(link: &Link, key: &PublicKey) -> Option<HashAlg> {
    if !key.algorithm().is_rsa() {
        return None;
    }
    let announced = link.best_supported_rsa_hash().await.ok().flatten().flatten();
    announced.or(Some(HashAlg::Sha256))
}

fn verdict(what: &str, answer: AuthResult) -> Result<(), Cause> {
    let AuthResult::Failure { remaining_methods, partial_success } = answer else { return Ok(()) };
    let methods = remaining_methods.iter().map(<&str>::from).collect::<Vec<_>>().join(", ");
    Err(if methods.is_empty() {
        hung_up(what)
    } else if partial_success {
        format!("the server accepted {what}, but wants a second factor ({methods})").into()
    } else {
        format!("the server refused {what}, and accepts these methods: {methods}").into()
    })
}

fn hung_up(what: &str) -> Cause {
    format!("the server closed the connection when offered {what}").into()
}
