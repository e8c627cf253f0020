use std::path::PathBuf;

use russh::keys::agent::client::{AgentClient, AgentStream};

use crate::Agent;
use crate::error::Cause;

pub(crate) type Client = AgentClient<Box<dyn AgentStream + Send + Unpin>>;

impl Agent {
    pub(crate) async fn open(&self) -> Result<Client, Cause> {
        let from_environment = || std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from);
        let socket = (self.socket.clone().or_else(from_environment))
            .ok_or("no agent socket is given, and SSH_AUTH_SOCK is not set")?;
        #[cfg(unix)]
        let client = AgentClient::connect_uds(&socket).await;
        #[cfg(windows)]
        let client = AgentClient::connect_named_pipe(&socket).await;
        match client {
            Ok(client) => Ok(client.dynamic()),
            Err(cause) => Err(format!("no agent answers at {}: {cause}", socket.display()).into()),
        }
    }
}
