//! The `user_data` argument.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use slipway_openstack_server::server::user_data;

/// What the state holds, here as in the official provider.
pub fn fingerprint(text: &str) -> String {
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()))
}

/// Whether it holds a script from `k3s_cloud_init`, which any release of Slipway may change.
pub fn installs_k3s(text: &str) -> bool {
    text.contains("slipway:k3s_cloud_init")
}

pub fn check(text: String) -> Result<(), String> {
    user_data::check(&text)
}
