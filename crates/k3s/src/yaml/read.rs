//! YAML as k3s and kubectl read it.

use serde::de::DeserializeOwned;
use serde_json::Value;
use slipway_api::{Error, Kind, Result};

const MOST_BYTES: usize = 1 << 20;

/// Reads one document. An empty one is the default.
pub fn read<T: DeserializeOwned + Default>(text: &str) -> Result<T> {
    Ok(parse::<Option<T>>(text, serde_saphyr::from_str_with_options)?.unwrap_or_default())
}

pub fn read_all(text: &str) -> Result<Vec<Value>> {
    parse(text, serde_saphyr::from_multiple_with_options)
}

fn parse<'a, T>(
    text: &'a str,
    parser: fn(&'a str, serde_saphyr::Options) -> Result<T, serde_saphyr::Error>,
) -> Result<T> {
    let text = slipway_input::decode(text.as_bytes())
        .map_err(|cause| Error::from_cause(Kind::Invalid, cause).context("invalid YAML"))?;
    // A snippet could show a secret. `0644` means a file mode, not 420.
    let options =
        serde_saphyr::options! { with_snippet: false, leading_zero_numbers_as_strings: true };
    parser(text, options).map_err(|cause| {
        let space = foreign_space(text).map(|why| format!("; the text {why}"));
        Error::invalid(format!("invalid YAML: {cause}{}", space.unwrap_or_default()))
    })
}

/// Names a character that looks like a space, and that YAML takes for part of a word.
pub fn foreign_space(text: &str) -> Option<String> {
    let space = text.chars().find(|c| c.is_whitespace() && !c.is_ascii())?;
    Some(format!("has the character U+{:04X}, which is not a space in YAML", u32::from(space)))
}

pub fn check_size(text: &str) -> Result<()> {
    match text.len() {
        ..=MOST_BYTES => Ok(()),
        _ => Err(Error::invalid(format!("the text exceeds the limit of {} MiB", MOST_BYTES >> 20))),
    }
}
