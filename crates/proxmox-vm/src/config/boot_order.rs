use slipway_proxmox::Config;

use super::keys::split_list;

pub(crate) fn boot_order(config: &Config) -> Vec<String> {
    split_list(&config.property("boot", "order").unwrap_or_default()).map(Into::into).collect()
}

pub(crate) fn set_boot_order(config: &mut Config, order: &[String]) {
    config.edit("boot", |boot| match order {
        [] => boot.remove("order"),
        order => boot.set("order", order.join(";")),
    });
}
