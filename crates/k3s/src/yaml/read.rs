//! YAML as k3s and kubectl read it.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;
use crate::error::invalid;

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
    if text.contains('\0') {
        return invalid("the YAML has a NUL character; is the file saved as UTF-16?");
    }
    // A snippet could show a secret. `0644` means a file mode, not 420.
    let options =
        serde_saphyr::options! { with_snippet: false, leading_zero_numbers_as_strings: true };
    parser(text.trim_start_matches('\u{feff}'), options).or_else(|cause| {
        let hint = match text.contains('\u{a0}') {
            true => "; the text has a no-break space, which is not a space in YAML",
            false => "",
        };
        invalid(format!("invalid YAML: {cause}{hint}"))
    })
}

pub fn check_size(text: &str) -> Result<()> {
    match text.len() {
        ..=MOST_BYTES => Ok(()),
        _ => invalid(format!("the text exceeds the limit of {} MiB", MOST_BYTES >> 20)),
    }
}
