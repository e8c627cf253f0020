//! The releases, extensions and overlays on offer.

use aws_lc_rs::digest::{SHA256, digest};
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::extensions::{self, Number};
use crate::refusal::Refusal;

/// Each minor release with its last patch.
const RELEASED: [Number; 9] =
    [(6, 8), (7, 7), (8, 4), (9, 6), (10, 9), (11, 6), (12, 11), (13, 9), (14, 0)];
/// Only the newest minor release has its pre-releases listed.
const CANDIDATE: (Number, &str) = ((14, 0), "-rc.1");
const FIRST_WITH_OVERLAYS: u32 = 7;

const OVERLAYS: [(&str, &str); 4] = [
    ("rpi_generic", "sbc-raspberrypi"),
    ("rock64", "sbc-rockchip"),
    ("rockpi4", "sbc-rockchip"),
    ("rockpi4c", "sbc-rockchip"),
];

pub(crate) struct Release {
    pub tag: String,
    pub minor: u32,
    pub patch: u32,
}

impl Release {
    /// Oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        let patches = |(minor, last)| (0..=last).map(move |patch| (minor, patch));
        RELEASED.into_iter().flat_map(patches).flat_map(|number @ (minor, patch)| {
            let suffixes = (number == CANDIDATE.0).then_some(CANDIDATE.1).into_iter().chain([""]);
            suffixes.map(move |it| Self { tag: format!("v1.{minor}.{patch}{it}"), minor, patch })
        })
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
        let describe = |name: &str| {
            let (reference, digest) = self.image(name);
            json!({
                "name": format!("siderolabs/{name}"), "ref": reference, "digest": digest,
                "author": "The lab", "description": format!("Stands in for {name}.\n"),
            })
        };
        extensions::offered((self.minor, self.patch)).into_iter().map(describe).collect()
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
