use std::path::PathBuf;

use russh::keys::agent::client::{AgentClient, AgentStream};
use slipway_input::Environment;

use crate::failure::Cause;

/// Where OpenSSH's agent listens on Windows, which sets no `SSH_AUTH_SOCK`.
const WINDOWS_PIPE: &str = r"\\.\pipe\openssh-ssh-agent";

pub(crate) type Client = AgentClient<Box<dyn AgentStream + Send + Unpin>>;

#[derive(Debug, Clone)]
pub struct SshAgent {
    socket: Option<PathBuf>,
    pub(crate) forward: bool,
}

impl SshAgent {
    /// The agent at `socket`, or else at `SSH_AUTH_SOCK`, or else at OpenSSH's pipe on Windows.
    pub fn new(socket: Option<PathBuf>, environment: &Environment) -> Self {
        let socket = socket
            .or_else(|| environment.path("SSH_AUTH_SOCK"))
            .or_else(|| cfg!(windows).then(|| WINDOWS_PIPE.into()));
        Self { socket, forward: false }
    }

    /// Whether the commands that run on the host may use the agent.
    pub fn forwarded(self, forward: bool) -> Self {
        Self { forward, ..self }
    }

    pub(crate) async fn open(&self) -> Result<Client, Cause> {
        let socket = self.socket.as_ref().ok_or(
            "there is no SSH agent to use, because no agent socket is configured and \
             SSH_AUTH_SOCK is not set",
        )?;
        #[cfg(unix)]
        let client = AgentClient::connect_uds(socket).await;
        #[cfg(windows)]
        let client = AgentClient::connect_named_pipe(socket).await;
        match client {
            Ok(client) => Ok(client.dynamic()),
            Err(cause) => Err(format!("no agent answers at {}: {cause}", socket.display()).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_given_socket_beats_the_variable_which_beats_the_systems_pipe() {
        let environment = Environment::from_iter([("SSH_AUTH_SOCK", "variable")]);
        assert_eq!(SshAgent::new(Some("given".into()), &environment).socket, Some("given".into()));
        assert_eq!(SshAgent::new(None, &environment).socket, Some("variable".into()));
        assert_eq!(SshAgent::new(None, &Environment::default()).socket.is_some(), cfg!(windows));
    }
}
