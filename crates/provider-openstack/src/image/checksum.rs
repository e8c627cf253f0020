//! `image_source_checksum`, such as `sha256:HEX`.

use slipway_api::{Error, Result};
use slipway_images::Checksum;

pub fn parse(text: &str) -> Result<Option<Checksum>> {
    let (algorithm, hex) = text.split_once(':').unwrap_or(("sha256", text));
    (!text.is_empty()).then(|| Checksum::new(algorithm, hex).map_err(Error::refused)).transpose()
}

pub fn check(text: String) -> Result<(), String> {
    parse(&text).map(drop).map_err(|error| format!("{error}."))
}
