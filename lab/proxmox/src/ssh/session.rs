//! One SSH connection: root's login, and its commands and SFTP.

use std::collections::HashMap;

use russh::server::{Auth, ChannelOpenHandle, Handler, Msg, Session};
use russh::{Channel, ChannelId, ChannelMsg, Error};

use super::sftp::Sftp;
use super::shell::{Shell, Streams};
use crate::call::Call;

/// The extended data type of the standard error.
const STDERR: u32 = 1;

pub(super) struct Login {
    root: Call,
    /// Those that have not been told what to run.
    channels: HashMap<ChannelId, Channel<Msg>>,
}

impl Login {
    pub fn new(root: Call) -> Self {
        Self { root, channels: HashMap::new() }
    }
}

impl Handler for Login {
    type Error = Error;

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, Error> {
        let is_root = user == "root" && password == self.root.user.secret;
        Ok(if is_root { Auth::Accept } else { Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        self.channels.insert(channel.id(), channel);
        reply.accept().await;
        Ok(())
    }

    async fn shell_request(&mut self, id: ChannelId, session: &mut Session) -> Result<(), Error> {
        session.channel_failure(id)
    }

    async fn exec_request(
        &mut self,
        id: ChannelId,
        command: &[u8],
        session: &mut Session,
    ) -> Result<(), Error> {
        let Some(channel) = self.channels.remove(&id) else { return session.channel_failure(id) };
        let command = String::from_utf8_lossy(command).into_owned();
        self.root.server.spawn(execute(self.root.clone(), command, channel));
        session.channel_success(id)
    }

    async fn subsystem_request(
        &mut self,
        id: ChannelId,
        name: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        let Some(channel) = self.channels.remove(&id).filter(|_| name == "sftp") else {
            return session.channel_failure(id);
        };
        russh_sftp::server::run(channel.into_stream(), Sftp(self.root.clone())).await;
        session.channel_success(id)
    }
}

/// The command runs once its input has ended, as it also does when the connection is lost.
async fn execute(root: Call, command: String, mut channel: Channel<Msg>) -> Result<(), Error> {
    let mut streams = Streams::default();
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } => streams.input.extend_from_slice(&data),
            ChannelMsg::Eof | ChannelMsg::Close => break,
            _ => {}
        }
    }
    let status = Shell::new(root, Vec::new()).interpret(&command, &mut streams).await;
    channel.data(streams.output.as_slice()).await?;
    channel.extended_data(STDERR, streams.errors.as_bytes()).await?;
    channel.exit_status(status).await?;
    channel.eof().await?;
    channel.close().await
}
