//! What the keys of a VM's config mean. Pure.

mod boot_order;
mod drive;
mod group_tag;
mod host_devices;
mod hotplug;
mod keys;
mod machine;
mod slots;
mod unstartable;
mod unwritable;

pub use boot_order::boot_order;
pub(crate) use boot_order::{drop_absent_boot_devices, set_boot_order};
pub(crate) use drive::SEED_PREFIX;
pub use drive::{Drive, FORMATS, GIBIBYTE, bears_id, gibibytes_like, is_iso_typed, parse_size};
pub(crate) use group_tag::merge_tags;
pub use group_tag::{GroupTag, split_group_tags, take_group_tags};
pub(crate) use host_devices::host_device;
pub use hotplug::Hotplug;
pub(crate) use keys::{cpu_count, has_agent, has_modern_usb, mebibytes_of_memory, plugged_cpus};
pub use keys::{
    is_cloud_init_key, is_device, is_on, is_protected, is_template, set_system_uuid, split_list,
    system_uuid,
};
pub use machine::keeping_pinned_version;
pub use slots::{CDROM_SLOTS, DISK_SLOTS, NIC_SLOTS, slots, split_slot};
pub(crate) use unstartable::why_unstartable;
pub(crate) use unwritable::{GENERIC_MODELS, why_unwritable};
