//! `openstack_compute_instance_v2`: the official provider's schema, in front of the server engine.

mod change;
mod create;
mod disks;
mod groups;
mod hints;
mod lifecycle;
mod networks;
mod plan;
mod read;
mod user_data;

use slipway_plugin::{Model, Set};

use self::disks::BlockDevice;
use self::hints::Hints;
use self::networks::Interface;
use crate::fields::{Keyword, Map, NO_MAP, NO_SET};
use crate::managed::resource;

fn power_state(state: Keyword) -> Result<(), String> {
    state.check(&["active", "shutoff", "paused", "shelved_offloaded"])
}

fn network_mode(mode: Keyword) -> Result<(), String> {
    mode.check(&["", "auto", "none"])
}

resource! {
    /// A server. Whatever would wipe its disk is planned as a replacement, never as an update.
    pub(crate) struct Instance {
        /// A name.
        name: String,
        /// The image to boot, unless a `block_device` is the boot volume. Or `OS_IMAGE_ID`.
        #[tf(optional, computed, replace)]
        image_id: Option<String>,
        /// The image by its name, which is looked up only for a new server. Or `OS_IMAGE_NAME`.
        #[tf(optional, computed, replace)]
        image_name: Option<String>,
        /// The flavor. A change resizes the server, which restarts it. Or `OS_FLAVOR_ID`.
        #[tf(optional, computed)]
        flavor_id: Option<String>,
        /// The flavor by its name, which is looked up only when it changes. Or `OS_FLAVOR_NAME`.
        #[tf(optional, computed)]
        flavor_name: Option<String>,
        /// Data for the first boot: at most 49,149 bytes, or base64 of them. The state holds only its SHA-1.
        #[tf(default = "", replace, unrecorded, check = user_data::check)]
        user_data: String,
        /// With false, an edit of `user_data` reaches only servers that are made afterwards. So it
        /// does for user data from `k3s_cloud_init`, with a warning, unless this is set to true.
        #[tf(default = true, unrecorded)]
        user_data_replace_on_change: bool,
        /// Offer the metadata on a disk too.
        #[tf(default = false, replace, unrecorded)]
        config_drive: bool,
        /// The name of an SSH key.
        #[tf(default = "", replace)]
        key_pair: String,
        /// The administrator's password, where the image and the cloud allow one.
        #[tf(default = "", sensitive, unrecorded)]
        admin_pass: String,
        /// Its security groups, by name or ID. With ports of your own, set them on the ports instead.
        #[tf(optional, computed)]
        security_groups: Option<Set<String>>,
        /// The zone, which an administrator may follow with `:HOST`.
        #[tf(optional, computed, replace)]
        availability_zone: Option<String>,
        /// The same, without being compared with the zone that Nova reports.
        #[tf(default = "", replace, unrecorded)]
        availability_zone_hints: String,
        /// The hypervisor to start on, for an administrator.
        #[tf(optional, computed, replace)]
        hypervisor_hostname: Option<String>,
        /// Instead of `network` blocks: `auto` lets Nova choose a network, and `none` gives it none.
        #[tf(default = "", replace, unrecorded, check = network_mode)]
        network_mode: Keyword,
        /// Keys and values. Those that others add are left alone.
        #[tf(default = NO_MAP)]
        metadata: Map,
        /// Tags. Those that others add are left alone.
        #[tf(default = NO_SET)]
        tags: Set<String>,
        /// `active`, `shutoff`, `paused` or `shelved_offloaded`. A refresh records any other status, such as `rescue`, and leaves it alone.
        #[tf(default = "active", check = power_state)]
        power_state: Keyword,
        /// Shut the guest down before a destroy.
        #[tf(default = false, unrecorded)]
        stop_before_destroy: bool,
        /// Destroy it at once on a cloud that keeps deleted servers for a time.
        #[tf(default = false, unrecorded)]
        force_delete: bool,
        /// Its interfaces, in order. Adding or removing one replaces the server.
        #[tf(block)]
        network: Vec<Interface>,
        /// Its disks. A change replaces the server.
        #[tf(block, unrecorded)]
        block_device: Vec<BlockDevice>,
        /// Where to place it.
        #[tf(block, replace, unrecorded)]
        scheduler_hints: Set<Hints>,
        /// Files to put on its disk, where the cloud still does that. Another path replaces the server, and
        /// other content does not.
        #[tf(block, replace, unrecorded)]
        personality: Set<File>,
        /// Ways around some clouds' limits.
        #[tf(block, unrecorded)]
        vendor_options: Option<VendorOptions>,
        /// The IPv4 address of the `access_network`, or else its first.
        #[tf(computed)]
        access_ip_v4: Option<String>,
        /// The same for IPv6.
        #[tf(computed)]
        access_ip_v6: Option<String>,
        /// All metadata, whoever added it.
        #[tf(computed, volatile)]
        all_metadata: Option<Map>,
        /// Every tag, whoever added it.
        #[tf(computed, volatile)]
        all_tags: Option<Set<String>>,
        /// When it was made.
        #[tf(computed)]
        created: Option<String>,
        /// When it was last changed.
        #[tf(computed, volatile)]
        updated: Option<String>,
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct File {
    /// Its path.
    file: String,
    /// What it holds.
    content: String,
}

#[derive(Model, Clone, Default)]
pub(crate) struct VendorOptions {
    /// The cloud confirms a resize by itself.
    #[tf(default = false)]
    ignore_resize_confirmation: bool,
    /// Detach the ports before a destroy.
    #[tf(default = false)]
    detach_ports_before_destroy: bool,
}
