//! An encrypted connection to a host whose key is trusted, on which nobody has logged in yet.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{self, ChannelOpenHandle, Config, Handle, Msg};
use russh::keys::agent::AgentSessionBinding;
use russh::keys::{Algorithm, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, Preferred};
use secrecy::ExposeSecret;
use slipway_api::{Error, Kind, Result};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use crate::failure::{Cause, failed};
use crate::known_hosts::KnownHost;
use crate::{Pin, SshAgent, Stream, Target, Trust};

/// With russh's limit of three unanswered probes, a dead host is noticed in about a minute.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(crate) type Link = Handle<Handler>;

/// Also returns the key that the host showed.
pub(crate) async fn open(target: &Target, trust: &Trust) -> Result<(Link, PublicKey)> {
    let (judge, expected) = match trust {
        Trust::FirstUse => (Judge::Anyone, Vec::new()),
        Trust::Pinned(pin) => (Judge::Pin(pin.clone(), target.to_string()), pin.algorithms()),
        Trust::KnownHosts(file) => {
            let known = KnownHost::new(target, file)?;
            let expected = known.algorithms()?;
            (Judge::File(known), expected)
        }
    };
    let mut config = Config::default();
    config.preferred.key = preferring(&expected).into();
    config.keepalive_interval = Some(KEEPALIVE);
    let (binding, shown) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
    let forwarded = target.agent.clone().filter(|agent| agent.forward);
    let handler = Handler { judge, shown: shown.clone(), forwarded, binding: binding.clone() };
    let handshake =
        async { client::connect_stream(Arc::new(config), dial(target).await?, handler).await };
    let link = handshake.await.map_err(|cause| match cause.downcast::<Error>() {
        Ok(distrust) => *distrust,
        Err(cause) => failed(Kind::Unreachable, format!("cannot reach {target} over SSH"), cause),
    })?;
    binding.get_or_init(|| link.agent_session_binding().cloned());
    Ok((link, shown.get().expect("a handshake shows a key").clone()))
}

/// A host has keys of several types, and shows the one that is asked for first.
fn preferring(expected: &[Algorithm]) -> Vec<Algorithm> {
    let is_expected = |algorithm: &Algorithm| {
        let is_rsa = |it: &Algorithm| it.clone().is_rsa();
        expected.iter().any(|it| it == algorithm || (is_rsa(it) && is_rsa(algorithm)))
    };
    let mut algorithms = Preferred::DEFAULT.key.into_owned();
    algorithms.retain(|it| *it != Algorithm::Rsa { hash: None }); // signs with SHA-1
    algorithms.sort_by_key(|it| !is_expected(it));
    algorithms
}

async fn dial(target: &Target) -> Result<Box<dyn Stream>, Cause> {
    if let Some(bastion) = &target.bastion {
        return Ok(bastion.dial(&target.host, target.port).await?);
    }
    let address = (target.host.as_str(), target.port);
    let stream = match &target.socks5 {
        None => TcpStream::connect(address).await?,
        Some(proxy) => {
            let tunnel = async {
                let socket = TcpStream::connect(&proxy.server).await?;
                if proxy.username.is_none() && proxy.password.is_none() {
                    return Socks5Stream::connect_with_socket(socket, address).await;
                }
                let user = proxy.username.as_deref().unwrap_or_default();
                let password = proxy.password.as_ref().map_or("", |it| it.expose_secret());
                Socks5Stream::connect_with_password_and_socket(socket, address, user, password)
                    .await
            };
            let failed = |cause| format!("SOCKS5 proxy {}: {cause}", proxy.server);
            tunnel.await.map_err(failed)?.into_inner()
        }
    };
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

enum Judge {
    Anyone,
    /// With the host's name for messages.
    Pin(Pin, String),
    File(KnownHost),
}

pub(crate) struct Handler {
    judge: Judge,
    shown: Arc<OnceLock<PublicKey>>,
    forwarded: Option<SshAgent>,
    /// Known only once the handshake is over.
    binding: Arc<OnceLock<Option<AgentSessionBinding>>>,
}

impl client::Handler for Handler {
    type Error = Cause;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Cause> {
        // Certificates are not asked for.
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        match &self.judge {
            Judge::Anyone => {}
            Judge::Pin(pin, target) => pin.check(key, target)?,
            Judge::File(known) => known.check(key)?,
        }
        self.shown.get_or_init(|| key.clone());
        Ok(true)
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), Cause> {
        // Dropping the reply refuses the channel.
        let Some(agent) = self.forwarded.clone() else { return Ok(()) };
        let binding = self.binding.get().cloned().flatten();
        reply.accept().await;
        tokio::spawn(async move {
            if let Err(cause) = forward(&agent, binding, channel).await {
                tracing::debug!("forwarding the SSH agent ended: {cause}");
            }
        });
        Ok(())
    }
}

async fn forward(
    agent: &SshAgent,
    binding: Option<AgentSessionBinding>,
    channel: Channel<Msg>,
) -> Result<(), Cause> {
    let mut remote = channel.into_stream();
    let mut client = agent.open().await?;
    if let Some(binding) = binding {
        // Tells the agent that the requests are remote. Only OpenSSH's understands this.
        client.bind_session(&binding, true).await.ok();
    }
    tokio::io::copy_bidirectional(&mut remote, &mut client.into_inner()).await?;
    Ok(())
}
