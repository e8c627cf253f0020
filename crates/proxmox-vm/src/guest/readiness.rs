//! Whether a guest of a reboot group is up.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::Config;
use tokio::net::TcpStream;

use super::addresses::{Addresses, static_address};
use crate::config::{NIC_SLOTS, has_agent, slots};
use crate::machine::Machine;
use crate::model::{RestartPolicy, VmSpec};

const CONNECT_LIMIT: Duration = Duration::from_secs(3);

impl Machine<'_> {
    pub async fn wait_until_back(&mut self, spec: &VmSpec) -> Result<()> {
        let deadline = self.caller.deadline(spec.timeouts.come_back);
        let config = self.seen(&deadline).await?.config;
        let mut wait =
            deadline.waiting_for(format!("{} to answer after its restart", spec.label()));
        while let Err(error) = wait.race(self.answers(spec.restart.ready_port, &config)).await? {
            if error.kind == Kind::Denied {
                return Err(error);
            }
            wait.pause(error).await?;
        }
        Ok(())
    }

    pub async fn answers(&self, port: Option<u16>, config: &Config) -> Result<()> {
        let mut known = Addresses { config, interfaces: Vec::new() };
        if has_agent(config) && (port.is_none() || known.ipv4().is_none()) {
            known.interfaces = self.interfaces().await?;
        }
        let Some(port) = port else { return Ok(()) };
        let silent = |why: String| Error::new(Kind::Unavailable, why);
        let address =
            known.ipv4().ok_or_else(|| silent("the VM has no IPv4 address yet".into()))?;
        match tokio::time::timeout(CONNECT_LIMIT, TcpStream::connect((address, port))).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(cause)) => Err(silent(format!("{address}:{port}: {cause}"))),
            Err(_) => Err(silent(format!("{address}:{port} does not answer"))),
        }
    }
}

/// Whether a restart in a group has any way to see that the guest is back.
pub fn can_show_it_is_back(restart: &RestartPolicy, config: &Config) -> bool {
    has_agent(config)
        || (restart.ready_port.is_some()
            && slots(NIC_SLOTS).any(|card| static_address(config, &card).is_some()))
}
