use std::time::Duration;

use slipway_plugin::Model;

use crate::vm::link::Link;
use crate::vm::values::Word;

#[derive(Model, Clone, Default)]
pub(crate) struct Agent {
    /// Whether the guest runs the QEMU guest agent. A change restarts a running VM.
    #[tf(default = false)]
    pub enabled: Option<bool>,
    /// How long to wait for the agent to report an IP address after the VM starts, such as `"5m"`.
    /// The provider does not wait during a refresh, or for a VM whose addresses are all static. A
    /// change does not affect the running VM.
    #[tf(local, default = "15m")]
    pub timeout: Option<Duration>,
    /// Whether the guest trims its disks after a disk is moved. A change needs no restart while the
    /// agent is enabled.
    #[tf(default = false)]
    pub trim: Option<bool>,
    /// The kind of port through which the agent is attached. A change restarts a running VM.
    #[tf(default = "virtio", one_of = &["virtio", "isa"])]
    pub r#type: Option<Word>,
    /// Which addresses the provider waits for. Without it, the first IPv4 or IPv6 address ends the
    /// wait. A change does not affect the running VM.
    #[tf(block, unrecorded)]
    pub wait_for_ip: Option<WaitForIp>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct WaitForIp {
    /// Whether to never ask the agent for addresses, and so never wait for one.
    #[tf(default = false)]
    pub disabled: bool,
    /// Whether to wait until the agent reports an IPv4 address.
    #[tf(default = false)]
    pub ipv4: bool,
    /// Whether to wait until the agent reports an IPv6 address.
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
