//! The provider block.

use crate::{Offline, server};

fn configured(settings: &str) -> Offline {
    Offline::new(&format!("provider \"openstack\" {{\n{settings}\n}}\n{}", server("")))
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    for (settings, variable, value, flaw) in [
        ("system_scope = true", "OS_CLOUD", "", "`system_scope` is not supported"),
        ("swauth = true", "OS_CLOUD", "", "`swauth` is not supported"),
        ("", "OS_AUTH_URL", "", "`auth_url` is not set"),
        ("", "OS_ALLOW_REAUTH", "maybe", "OS_ALLOW_REAUTH must be true or false"),
        ("", "OS_DELAYED_AUTH", "maybe", "OS_DELAYED_AUTH must be true or false"),
    ] {
        let mut offline = configured(settings);
        offline.project.set_env(variable, value);
        offline.project.run(&["plan"]).fails_with(flaw);
    }
}

#[test]
fn the_login_waits_for_a_call_that_needs_it_unless_told_otherwise() {
    let mut offline = configured("max_retries = 0");
    offline.project.run(&["plan"]).ok();
    offline.project.set_env("OS_DELAYED_AUTH", "false");
    offline.project.run(&["plan"]).fails_with("Cannot log in to OpenStack");
    offline.project.edit("max_retries = 0", "delayed_auth = true");
    offline.project.run(&["plan"]).ok();
}
