use slipway_proxmox::Config;

use super::keys::split_list;

pub fn boot_order(config: &Config) -> Vec<String> {
    split_list(&config.property("boot", "order").unwrap_or_default()).map(Into::into).collect()
}

pub(crate) fn set_boot_order(config: &mut Config, order: &[String]) {
    config.edit("boot", |boot| match order {
        [] => boot.remove("order"),
        order => boot.set("order", order.join(";")),
    });
}

/// The server takes no order that names a device which the VM lacks.
pub(crate) fn drop_absent_boot_devices(config: &mut Config) {
    let mut order = boot_order(config);
    order.retain(|slot| config.has(slot));
    set_boot_order(config, &order);
}
