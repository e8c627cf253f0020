//! Sizes, such as `4G`.

use super::regex;

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

/// Bytes, from text such as `2.5G`.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let parts = regex!(r"^([0-9]+(?:\.[0-9]+)?)(?:([KMGT])(?:iB)?)?$").captures(text)?;
    let unit = parts.get(2).map_or("", |unit| unit.as_str());
    let power = UNITS.iter().position(|&known| known == unit)?;
    Some((parts[1].parse::<f64>().ok()? * (1u64 << (10 * power)) as f64) as u64)
}

/// In the largest unit that is exact.
pub(crate) fn format_size(bytes: u64) -> String {
    let power = (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
    format!("{}{}", bytes >> (10 * power), UNITS[power])
}
