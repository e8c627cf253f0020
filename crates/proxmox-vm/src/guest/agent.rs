//! Asks the guest agent for the VM's interfaces.

use std::time::Duration;

use slipway_api::{Kind, Result};
use slipway_proxmox::{Config, GuestInterface, VmCondition};
use tokio::time::timeout;

use super::addresses::Addresses;
use crate::caller::VmWarning;
use crate::cluster::Lock;
use crate::config::has_agent;
use crate::machine::Machine;
use crate::model::{AddressWait, vm_label};

/// The server itself waits three seconds for the agent.
const ANSWER_LIMIT: Duration = Duration::from_secs(4);
/// Short enough for a refresh to end in time.
const QUEUE_LIMIT: Duration = Duration::from_secs(7);

impl Machine<'_> {
    fn should_answer(&self, config: &Config) -> bool {
        self.running == Some(true) && has_agent(config)
    }

    fn label(&self, config: &Config) -> String {
        vm_label(Some(self.qemu.id), config.get("name"))
    }

    /// A question to a silent agent blocks one of the node's three workers for three seconds, so a
    /// node gets one at a time.
    async fn turn_to_ask(&self) -> Lock<()> {
        self.cluster.agent_questions.take(self.qemu.node.clone()).await
    }

    pub(super) async fn interfaces(&self) -> Result<Vec<GuestInterface>> {
        let _turn = self.turn_to_ask().await;
        self.qemu.interfaces().await
    }

    /// One try. `None` if the agent should answer and does not.
    pub async fn ask_agent(&self, config: &Config) -> Option<Vec<GuestInterface>> {
        if !self.should_answer(config) {
            return Some(Vec::new());
        }
        let _turn = timeout(QUEUE_LIMIT, self.turn_to_ask()).await.ok()?;
        match timeout(ANSWER_LIMIT, self.qemu.interfaces()).await.ok()? {
            Err(cause) if cause.kind == Kind::Denied => {
                self.caller.warn(VmWarning::AgentDenied { label: self.label(config), cause });
                None
            }
            answer => answer.ok(),
        }
    }

    /// Waits for the agent's addresses, unless the VM has a static one and no card uses DHCP.
    pub async fn await_addresses(
        &self,
        wanted: &AddressWait,
        config: &Config,
    ) -> Result<Vec<GuestInterface>> {
        if !self.should_answer(config) {
            return Ok(Vec::new());
        }
        let mut known = Addresses { config, interfaces: Vec::new() };
        let is_static =
            known.ipv4().is_some() && !known.awaits_lease() && !wanted.ipv4 && !wanted.ipv6;
        if is_static || known.cards().next().is_none() {
            // Asking a guest that is still in its firmware would only cost three seconds.
            let answer = if self.is_booting { None } else { self.ask_agent(config).await };
            return Ok(answer.unwrap_or_else(|| known.expected()));
        }
        let deadline = self.caller.deadline(wanted.limit);
        let mut wait = deadline.waiting_for(format!(
            "the guest agent of {} to report an IP address",
            self.label(config)
        ));
        let cause = loop {
            let answer = match wait.race(self.interfaces()).await {
                Ok(answer) => answer,
                Err(cause) => break cause,
            };
            let seen = match answer {
                Ok(interfaces) => {
                    known.interfaces = interfaces;
                    if known.satisfy(wanted) {
                        return Ok(known.interfaces);
                    }
                    "the agent responds, but reports no address".to_owned()
                }
                Err(error)
                    if VmCondition::AgentSilent.caused(&error)
                        || error.kind == Kind::Busy
                        || error.is_outage() =>
                {
                    error.message
                }
                Err(error) => return Err(error),
            };
            if let Err(cause) = wait.pause(seen).await {
                break cause;
            }
        };
        // The VM is sound, so this must not fail the create and get it replaced.
        self.caller.warn(VmWarning::NoAddress { cause });
        Ok(known.interfaces)
    }
}
