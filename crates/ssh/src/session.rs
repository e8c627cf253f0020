use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use secrecy::SecretString;
use slipway_api::Result;
use slipway_wait::Deadline;
use tokio::sync::OnceCell;

use crate::failure::Cause;
use crate::link::Link;
use crate::{Dial, Pin, Target, login};

/// How long tidying up may take after the deadline or Ctrl-C.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// One connection, closed on drop. Commands and writes may share it at the same time, up to the
/// server's `MaxSessions`.
pub struct Session {
    pub(crate) link: Link,
    pub(crate) target: String,
    pub(crate) sudo: Sudo,
    host_key: Pin,
    /// Kept open for as long as this connection runs through it.
    _bastion: Option<Arc<dyn Dial>>,
    pub(crate) forwards_agent: bool,
}

pub(crate) struct Sudo {
    pub is_root: bool,
    pub password: Option<SecretString>,
    /// Whether sudo wants the password, once that is known.
    pub asks: OnceCell<bool>,
}

impl Session {
    /// Connects once, checks the host key, and only then logs in.
    pub async fn connect(target: &Target, deadline: &Deadline) -> Result<Self> {
        let (link, host_key) =
            deadline.race(&format!("SSH to {target}"), login::log_in(target).boxed()).await??;
        Ok(Self {
            link,
            target: target.to_string(),
            sudo: Sudo {
                is_root: target.user == "root",
                password: target.sudo_password.clone(),
                asks: OnceCell::new(),
            },
            host_key,
            _bastion: target.bastion.clone(),
            forwards_agent: target.agent.as_ref().is_some_and(|agent| agent.forward),
        })
    }

    /// The key that the host showed.
    pub fn host_key(&self) -> &Pin {
        &self.host_key
    }

    pub fn is_closed(&self) -> bool {
        self.link.is_closed()
    }

    /// Returns once the server has seen all that was sent before.
    pub(crate) async fn settle(&self) -> Result<(), russh::Error> {
        self.link.send_ping().await
    }

    pub(crate) async fn channel(&self) -> Result<Channel<Msg>, Cause> {
        self.link.channel_open_session().await.map_err(|cause| match cause {
            russh::Error::ChannelOpenFailure(reason) => {
                format!("the server refused another session ({reason:?})").into()
            }
            _ => "the connection was lost".into(),
        })
    }
}

/// Waits for the answer to the last request on a channel.
pub(crate) async fn granted(channel: &mut Channel<Msg>, what: &str) -> Result<(), Cause> {
    loop {
        match channel.wait().await {
            Some(ChannelMsg::Success) => return Ok(()),
            Some(ChannelMsg::Failure) => {
                channel.close().await?;
                return Err(format!("the server refused {what}").into());
            }
            Some(_) => {}
            None => return Err("the connection was lost".into()),
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({})", self.target)
    }
}
