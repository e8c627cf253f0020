use std::time::Duration;

use slipway_plugin::Model;

use crate::vm::link::Link;
use crate::vm::values::Word;

#[derive(Model, Clone, Default)]
pub(crate) struct Agent {
    /// Whether the guest runs the agent.
    #[tf(default = false)]
    pub enabled: Option<bool>,
    /// How long a start waits for the agent to report an address. A refresh never waits, and
    /// neither does a VM whose addresses are static.
    #[tf(local, default = "15m")]
    pub timeout: Option<Duration>,
    /// Whether the guest trims its disks after one is moved.
    #[tf(default = false)]
    pub trim: Option<bool>,
    /// How the agent is attached.
    #[tf(default = "virtio", one_of = &["virtio", "isa"])]
    pub r#type: Option<Word>,
    /// Which addresses to wait for. Without it, the first of either family ends the wait.
    #[tf(block, unrecorded)]
    pub wait_for_ip: Option<WaitForIp>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct WaitForIp {
    /// Never asks the agent for addresses.
    #[tf(default = false)]
    pub disabled: bool,
    /// Waits for an IPv4 address.
    #[tf(default = false)]
    pub ipv4: bool,
    /// Waits for an IPv6 address.
    #[tf(default = false)]
    pub ipv6: bool,
}

impl Agent {
    pub fn link(&mut self, link: &mut Link) {
        link.properties("agent")
            .explicit(&mut self.enabled, "enabled", false)
            .explicit(&mut self.trim, "fstrim_cloned_disks", false)
            .explicit(&mut self.r#type, "type", "virtio");
        // The server refuses the other properties without this one.
        if link.draft.config.has("agent")
            && link.draft.config.property("agent", "enabled").is_none()
        {
            link.draft.config.edit("agent", |agent| agent.set("enabled", "0"));
        }
    }
}
