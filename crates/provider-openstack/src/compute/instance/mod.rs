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
    /// Manages a server (a Nova instance). Any change that would wipe the server's disk is planned
    /// as a replacement, never as an update in place.
    ///
    /// A destroy deletes the server, its local disks, the ports that Nova created for it, and the
    /// volumes that have `delete_on_termination`.
    pub(crate) struct Instance {
        /// The server's name.
        name: String,
        /// The ID of the image to boot from. It is not needed when a `block_device` is the boot
        /// volume. If the cloud has retired the image and the new ID is that of its successor under
        /// the same name, the plan only warns and keeps the server. Defaults to the image that
        /// `image_name` names, or else `OS_IMAGE_ID`.
        #[tf(optional, computed, replace)]
        image_id: Option<String>,
        /// The name of the image to boot from, instead of `image_id`. A newer image under the same
        /// name does not affect an existing server. Defaults to `OS_IMAGE_NAME` if no image ID is
        /// given.
        #[tf(optional, computed, replace)]
        image_name: Option<String>,
        /// The ID of the flavor. Defaults to the flavor that `flavor_name` names, or else
        /// `OS_FLAVOR_ID`. A change resizes the server, which restarts it.
        #[tf(optional, computed)]
        flavor_id: Option<String>,
        /// The name of the flavor, instead of `flavor_id`. The name is looked up only at creation
        /// and when it changes. Defaults to `OS_FLAVOR_NAME` if no flavor ID is given. A change
        /// resizes the server, which restarts it.
        #[tf(optional, computed)]
        flavor_name: Option<String>,
        /// User data for the first boot, such as a cloud-init config. It may have at most 49,149
        /// bytes, and may be base64-encoded already. The state holds only its SHA-1 hash. Empty by
        /// default. See `user_data_replace_on_change` for the exceptions to the following rule.
        #[tf(default = "", replace, unrecorded, check = user_data::check)]
        user_data: String,
        /// Whether a change of `user_data` replaces the server. With `false`, an existing server is
        /// kept, and only servers that are created later get the new user data. User data from
        /// `k3s_cloud_init` is an exception: unless you set this argument to `true` explicitly, the
        /// plan keeps the server and warns. Changing this argument alone is only recorded in the
        /// state.
        #[tf(default = true, unrecorded)]
        user_data_replace_on_change: bool,
        /// Whether to also offer the metadata and user data to the guest on a config drive.
        #[tf(default = false, replace, unrecorded)]
        config_drive: bool,
        /// The name of the SSH key pair to install in the guest. Without it, no key is installed.
        #[tf(default = "", replace)]
        key_pair: String,
        /// The password of the guest's administrator, where the image and the cloud support setting
        /// one. Without it, Slipway sets no password. A change asks Nova to set the new password in
        /// the guest; removing the argument leaves the password as it is.
        #[tf(default = "", sensitive, unrecorded)]
        admin_pass: String,
        /// The server's security groups, by name or ID. If you pass your own ports in `network`
        /// blocks, set the groups on the ports instead. Without it, the ports keep the groups that
        /// they have, and new ports get the project's default group.
        #[tf(optional, computed)]
        security_groups: Option<Set<String>>,
        /// The availability zone to create the server in. An administrator may append `:HOST`.
        /// Without it, Nova chooses the zone.
        #[tf(optional, computed, replace)]
        availability_zone: Option<String>,
        /// The availability zone to ask for, instead of `availability_zone`. Slipway does not
        /// compare this value with the zone that Nova reports. Without it, `availability_zone`
        /// applies.
        #[tf(default = "", replace, unrecorded)]
        availability_zone_hints: String,
        /// The hypervisor to create the server on. Only an administrator may set it. Without it,
        /// Nova chooses the hypervisor.
        #[tf(optional, computed, replace)]
        hypervisor_hostname: Option<String>,
        /// An alternative to `network` blocks: `auto` lets Nova choose a network, and `none`
        /// creates the server without one. Without it and without `network` blocks, Nova chooses a
        /// network.
        #[tf(default = "", replace, unrecorded, check = network_mode)]
        network_mode: Keyword,
        /// The metadata entries that this resource manages, none by default. Entries that other
        /// tools add are left alone.
        #[tf(default = NO_MAP)]
        metadata: Map,
        /// The tags that this resource manages, none by default. Tags that other tools add are left
        /// alone.
        #[tf(default = NO_SET)]
        tags: Set<String>,
        /// The power state to keep the server in: `active`, `shutoff`, `paused` or
        /// `shelved_offloaded`. While the server has a status such as `rescue` or `error`, a
        /// refresh records that status and the plan leaves it alone. A change starts, stops, pauses
        /// or shelves the server.
        #[tf(default = "active", check = power_state)]
        power_state: Keyword,
        /// Whether to shut the guest down before deleting the server. A guest that has not stopped
        /// after 5 minutes is deleted anyway, with a warning. A change is only recorded in the
        /// state, and must be applied before the destroy.
        #[tf(default = false, unrecorded)]
        stop_before_destroy: bool,
        /// Whether a destroy deletes the server at once, on a cloud that keeps deleted servers for
        /// a time (soft delete). A change is only recorded in the state, and must be applied before
        /// the destroy.
        #[tf(default = false, unrecorded)]
        force_delete: bool,
        /// The server's network interfaces (NICs), in the order that the guest sees them. Each
        /// block needs `uuid`, `name` or `port`. Without it, `network_mode` applies. Changing the
        /// number or the order of the blocks replaces the server.
        #[tf(block)]
        network: Vec<Interface>,
        /// The server's disks, such as a boot volume. Without it, the server boots from the image
        /// on its flavor's local disk. A change replaces the server, except in the first apply
        /// after an import, which only records the blocks.
        #[tf(block, unrecorded)]
        block_device: Vec<BlockDevice>,
        /// Hints that tell Nova's scheduler where to place the server. Only one block is used.
        #[tf(block, replace, unrecorded)]
        scheduler_hints: Set<Hints>,
        /// Files to write to the disk of a new server, on clouds that still support file injection.
        /// New content for the same paths is an exception to the following rule, and leaves the
        /// server as it is.
        #[tf(block, replace, unrecorded)]
        personality: Set<File>,
        /// Workarounds for the limits of some clouds. A change is only recorded in the state.
        #[tf(block, unrecorded)]
        vendor_options: Option<VendorOptions>,
        /// The IPv4 address of the NIC that has `access_network = true`, or else the server's first
        /// IPv4 address.
        #[tf(computed)]
        access_ip_v4: Option<String>,
        /// The IPv6 address of the NIC that has `access_network = true`, or else the server's first
        /// IPv6 address.
        #[tf(computed)]
        access_ip_v6: Option<String>,
        /// All metadata entries of the server, including those that other tools added.
        #[tf(computed, volatile)]
        all_metadata: Option<Map>,
        /// All tags of the server, including those that other tools added.
        #[tf(computed, volatile)]
        all_tags: Option<Set<String>>,
        /// The time when the server was created.
        #[tf(computed)]
        created: Option<String>,
        /// The time when the server was last changed.
        #[tf(computed, volatile)]
        updated: Option<String>,
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct File {
    /// The path of the file in the guest. A change replaces the server.
    file: String,
    /// The content of the file. Changing only the content leaves an existing server as it is, and
    /// the plan warns about that.
    content: String,
}

#[derive(Model, Clone, Default)]
pub(crate) struct VendorOptions {
    /// Whether to wait for the cloud to confirm a resize by itself. Otherwise Slipway confirms the
    /// resize.
    #[tf(default = false)]
    ignore_resize_confirmation: bool,
    /// Whether to detach the server's ports before deleting the server.
    #[tf(default = false)]
    detach_ports_before_destroy: bool,
}
