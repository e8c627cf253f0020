//! What the guest says about itself, through the agent or an open port.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net};
use slipway_api::{Kind, Result};
use slipway_plugin::Diagnostic;
use slipway_proxmox::{Config, GuestInterface};
use slipway_wait::Deadline;
use tokio::net::TcpStream;

use super::Vm;
use super::devices::agent::{Agent, WaitForIp};
use super::devices::network::NIC_SLOTS;
use super::group::Member;
use super::link::slots;
use super::machine::Machine;
use super::text::Setting;

const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// A VM's addresses: those in its config, and those that its agent reported.
pub struct Addresses<'a> {
    pub config: &'a Config,
    pub interfaces: Vec<GuestInterface>,
}

pub fn static_address(config: &Config, card: &str) -> Option<Ipv4Addr> {
    let address = config.property(&card.replace("net", "ipconfig"), "ip")?;
    address.parse::<Ipv4Net>().ok().map(|network| network.addr())
}

fn has_agent(config: &Config) -> bool {
    config.property("agent", "enabled").and_then(|flag| bool::parse(&flag)) == Some(true)
}

fn is_usable(address: &IpAddr) -> bool {
    !address.is_unspecified()
        && match address {
            IpAddr::V4(address) => !address.is_link_local(),
            IpAddr::V6(address) => !address.is_unicast_link_local(),
        }
}

impl Addresses<'_> {
    fn cards(&self) -> impl Iterator<Item = (String, String)> {
        slots(NIC_SLOTS).filter_map(|card| {
            Some((card.clone(), self.config.property(&card, "macaddr")?.to_uppercase()))
        })
    }

    /// Going by the MAC keeps out the interfaces that a CNI or a container runtime adds.
    fn of_card(&self, mac: &str) -> Vec<IpAddr> {
        let own = self
            .interfaces
            .iter()
            .filter(|interface| interface.hardware_address.eq_ignore_ascii_case(mac));
        own.flat_map(GuestInterface::addresses).filter(is_usable).collect()
    }

    fn ipv4(&self) -> Option<IpAddr> {
        self.cards().find_map(|(card, mac)| {
            let reported = || self.of_card(&mac).into_iter().find(IpAddr::is_ipv4);
            static_address(self.config, &card).map(IpAddr::V4).or_else(reported)
        })
    }

    /// What an ordinary guest will report once cloud-init has run, so that `ipv4_addresses[1][0]`
    /// works without a wait for the agent.
    fn expected(&self) -> Vec<GuestInterface> {
        let loopback = GuestInterface::new(
            "lo".into(),
            "00:00:00:00:00:00".into(),
            [Ipv4Addr::LOCALHOST.into()],
        );
        let cards = self.cards().map(|(card, mac)| {
            let given = self.config.properties(&card.replace("net", "ipconfig"));
            let addresses = ["ip", "ip6"].map(|family| given.get(family)?.parse::<IpNet>().ok());
            let addresses = addresses.into_iter().flatten().map(|network| network.addr());
            GuestInterface::new(card.replace("net", "eth"), mac, addresses)
        });
        [loopback].into_iter().chain(cards).collect()
    }

    fn satisfy(&self, wanted: &WaitForIp) -> bool {
        let all: Vec<_> = self.cards().flat_map(|(_, mac)| self.of_card(&mac)).collect();
        let has = |family: fn(&IpAddr) -> bool| all.iter().any(family);
        !all.is_empty()
            && (!wanted.ipv4 || has(IpAddr::is_ipv4))
            && (!wanted.ipv6 || has(IpAddr::is_ipv6))
    }

    /// Fills in the outputs that are `None`.
    pub fn fill(&self, vm: &mut Vm) {
        let each = |family: fn(&IpAddr) -> bool| {
            let of = |interface: &GuestInterface| {
                interface.addresses().filter(family).map(|a| a.to_string()).collect()
            };
            self.interfaces.iter().map(of).collect()
        };
        let texts =
            |text: fn(&GuestInterface) -> String| self.interfaces.iter().map(text).collect();
        vm.ipv4_address
            .get_or_insert_with(|| self.ipv4().map(|a| a.to_string()).unwrap_or_default());
        vm.ipv4_addresses.get_or_insert_with(|| each(IpAddr::is_ipv4));
        vm.ipv6_addresses.get_or_insert_with(|| each(IpAddr::is_ipv6));
        vm.network_interface_names.get_or_insert_with(|| texts(|interface| interface.name.clone()));
        vm.mac_addresses.get_or_insert_with(|| match self.interfaces.is_empty() {
            true => self.cards().map(|(_, mac)| mac).collect(),
            false => texts(|interface| interface.hardware_address.to_uppercase()),
        });
    }
}

fn wanted_addresses(vm: &Vm) -> WaitForIp {
    vm.agent.as_ref().and_then(|agent| agent.wait_for_ip.clone()).unwrap_or_default()
}

impl Machine<'_> {
    /// One try. `None` if the agent should answer and does not.
    pub async fn glance(&self, vm: &Vm, config: &Config) -> Option<Vec<GuestInterface>> {
        if self.running != Some(true) || !has_agent(config) || wanted_addresses(vm).disabled {
            return Some(Vec::new());
        }
        let asked =
            tokio::time::timeout(CONNECT_LIMIT + Duration::from_secs(1), self.qemu.interfaces());
        match asked.await.ok()? {
            Err(error) if error.kind == Kind::Denied => {
                self.cx.report(Diagnostic::warning(
                    format!("Cannot ask the agent of {}", vm.label()),
                    error,
                ));
                None
            }
            answer => answer.ok(),
        }
    }

    /// Waits for the agent's addresses, unless the VM has a static one.
    pub async fn addresses(&self, vm: &Vm, config: &Config) -> Result<Vec<GuestInterface>> {
        let wanted = wanted_addresses(vm);
        let mut known = Addresses { config, interfaces: Vec::new() };
        if self.running != Some(true) || !has_agent(config) || wanted.disabled {
            return Ok(Vec::new());
        }
        let is_static = known.ipv4().is_some() && !wanted.ipv4 && !wanted.ipv6;
        if is_static || known.cards().next().is_none() {
            // Asking a guest that is still in its firmware would only cost three seconds.
            let answer = if self.is_booting { None } else { self.glance(vm, config).await };
            return Ok(answer.unwrap_or_else(|| known.expected()));
        }
        let limit = vm.agent.as_ref().and_then(|agent| agent.timeout).or(Agent::TIMEOUT.default());
        let deadline = self.cx.deadline(limit.unwrap_or_default());
        let mut wait =
            deadline.waiting_for(format!("the agent of {} to report an address", vm.label()));
        loop {
            let seen = match self.qemu.interfaces().await {
                Ok(interfaces) => {
                    known.interfaces = interfaces;
                    if known.satisfy(&wanted) {
                        return Ok(known.interfaces);
                    }
                    "it answers, without an address".to_owned()
                }
                Err(error)
                    if slipway_proxmox::VmCondition::AgentSilent.caused(&error)
                        || error.kind == Kind::Busy
                        || error.is_outage() =>
                {
                    error.message
                }
                Err(error) => return Err(error),
            };
            // The VM is sound, so this must not fail the create and get it replaced.
            if let Err(gave_up) = wait.pause(seen).await {
                self.cx.report(Diagnostic::warning("No address from the guest agent", gave_up));
                return Ok(known.interfaces);
            }
        }
    }

    /// After a restart in a group: waits until the guest shows that it is back.
    pub async fn wait_until_back(&mut self, member: &Member, deadline: &Deadline) -> Result<()> {
        let config = self.seen(deadline).await?.config;
        let mut wait =
            deadline.waiting_for(format!("{} to answer after its restart", member.label));
        while let Err(error) = wait.race(self.answers(member.ready_port, &config)).await? {
            if error.kind == Kind::Denied {
                return Err(error);
            }
            wait.pause(error).await?;
        }
        Ok(())
    }

    async fn answers(&self, port: Option<u32>, config: &Config) -> Result<()> {
        let mut known = Addresses { config, interfaces: Vec::new() };
        if has_agent(config) && (port.is_none() || known.ipv4().is_none()) {
            known.interfaces = self.qemu.interfaces().await?;
        }
        let Some(port) = port else { return Ok(()) };
        let silent = |why: String| slipway_proxmox::VmCondition::AgentSilent.error(why);
        let address = known.ipv4().ok_or_else(|| silent("it has no IPv4 address yet".into()))?;
        match tokio::time::timeout(CONNECT_LIMIT, TcpStream::connect((address, port as u16))).await
        {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(cause)) => Err(silent(format!("{address}:{port}: {cause}"))),
            Err(_) => Err(silent(format!("{address}:{port} does not answer"))),
        }
    }
}

/// Whether a restart in a group has any way to see that the guest is back.
pub fn can_answer(vm: &Vm, config: &Config) -> bool {
    has_agent(config)
        || (vm.reboot_ready_port.is_some()
            && slots(NIC_SLOTS).any(|card| static_address(config, &card).is_some()))
}
