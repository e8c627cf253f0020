//! The releases, extensions and overlays on offer.

use aws_lc_rs::digest::{SHA256, digest};
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::refusal::Refusal;

/// Each minor release with its last patch.
const RELEASED: [(u32, u32); 8] =
    [(6, 8), (7, 7), (8, 4), (9, 6), (10, 9), (11, 6), (12, 11), (13, 9)];
/// Only the newest minor release has its pre-releases listed.
const UPCOMING: (u32, &str) = (14, "v1.14.0-rc.1");
const FIRST_WITH_OVERLAYS: u32 = 7;

/// A sample of the official extensions, with the first minor release that the lab offers each for.
const EXTENSIONS: [(&str, u32); 14] = [
    ("amd-ucode", 6),
    ("binfmt-misc", 6),
    ("drbd", 6),
    ("gvisor", 6),
    ("gvisor-debug", 8),
    ("i915", 9),
    ("intel-ucode", 6),
    ("iscsi-tools", 6),
    ("nfsd", 10),
    ("nvme-cli", 10),
    ("qemu-guest-agent", 6),
    ("tailscale", 6),
    ("util-linux-tools", 6),
    ("zfs", 6),
];
const OVERLAYS: [(&str, &str); 4] = [
    ("rpi_generic", "sbc-raspberrypi"),
    ("rock64", "sbc-rockchip"),
    ("rockpi4", "sbc-rockchip"),
    ("rockpi4c", "sbc-rockchip"),
];

pub(crate) struct Release {
    pub tag: String,
    pub minor: u32,
}

impl Release {
    /// Oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        let patches = |(minor, last)| {
            (0..=last).map(move |patch| Self { tag: format!("v1.{minor}.{patch}"), minor })
        };
        let upcoming = Self { tag: UPCOMING.1.into(), minor: UPCOMING.0 };
        RELEASED.into_iter().flat_map(patches).chain([upcoming])
    }

    pub fn find(version: &str) -> Result<Self, Refusal> {
        let version = version.strip_prefix('v').unwrap_or(version);
        let numbers = version.split(['-', '+']).next().unwrap_or_default().split('.');
        if numbers.map(|number| number.parse::<u64>().is_ok()).ne([true; 3]) {
            // The real one does not count a malformed version among the caller's mistakes.
            return Err((StatusCode::INTERNAL_SERVER_ERROR, "internal server error".into()));
        }
        let found = Self::all().find(|release| release.tag[1..] == *version);
        found.ok_or_else(|| (StatusCode::NOT_FOUND, format!("version {version} is not available")))
    }

    pub fn has_overlays(&self) -> bool {
        self.minor >= FIRST_WITH_OVERLAYS
    }

    pub fn extensions(&self) -> Vec<Value> {
        let offered = EXTENSIONS.iter().filter(|(_, since)| self.minor >= *since);
        let describe = |(name, _): &(&str, u32)| {
            let (reference, digest) = self.image(name);
            json!({
                "name": format!("siderolabs/{name}"), "ref": reference, "digest": digest,
                "author": "The lab", "description": format!("Stands in for {name}.\n"),
            })
        };
        offered.map(describe).collect()
    }

    pub fn overlays(&self) -> Vec<Value> {
        let describe = |(name, image): &(&str, &str)| {
            let (reference, digest) = self.image(image);
            let image = format!("siderolabs/{image}");
            json!({"name": name, "image": image, "ref": reference, "digest": digest})
        };
        OVERLAYS.iter().filter(|_| self.has_overlays()).map(describe).collect()
    }

    fn image(&self, name: &str) -> (String, String) {
        let reference = format!("registry.invalid/siderolabs/{name}:{}", self.tag);
        let digest = format!("sha256:{}", sha256(&reference));
        (reference, digest)
    }
}

pub(crate) fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}
