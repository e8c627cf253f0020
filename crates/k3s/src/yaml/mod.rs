//! YAML as k3s and kubectl read it.

use std::fmt::Write;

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

/// Writes with sorted keys and in kubectl's layout, so that a kubeconfig has the same text as one
/// made by Go's client.
pub fn write(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

fn node(out: &mut String, value: &Value, indent: usize) {
    let pad = |out: &mut String, width| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                node(out, item, indent + 2);
            }
        }
        Value::Object(map) if !map.is_empty() => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            for (index, (key, value)) in entries.into_iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                text(out, key);
                let inner = match value {
                    Value::Array(items) if !items.is_empty() => Some(indent),
                    Value::Object(map) if !map.is_empty() => Some(indent + 2),
                    _ => None,
                };
                out.push_str(if inner.is_some() { ":\n" } else { ": " });
                pad(out, inner.unwrap_or(0));
                node(out, value, inner.unwrap_or(0));
            }
        }
        Value::String(string) => {
            text(out, string);
            out.push('\n');
        }
        other => _ = writeln!(out, "{other}"),
    }
}

fn text(out: &mut String, text: &str) {
    const OTHER_TYPES: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    // No number, date or time of any YAML version has one of these letters.
    let has_telling_letter = text.contains(|c: char| "ghijklmnpqrsuvwy".contains(c));
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:+=@".contains(c))
        && !text.ends_with(':')
        && !OTHER_TYPES.contains(&text.to_ascii_lowercase().as_str())
        && match text.chars().next() {
            Some('0'..='9') => has_telling_letter,
            first => first.is_some_and(|c| c.is_ascii_alphabetic() || c == '/'),
        };
    if is_plain {
        return out.push_str(text);
    }
    out.push('"');
    for c in text.chars() {
        _ = match c {
            '"' | '\\' => write!(out, "\\{c}"),
            '\n' => write!(out, "\\n"),
            ' '..='~' => write!(out, "{c}"),
            _ => write!(out, "\\U{:08X}", u32::from(c)),
        };
    }
    out.push('"');
}

#[cfg(test)]
mod tests;
