//! YAML in kubectl's layout, with sorted keys.
//!
//! A host's files are compared with this text, and VMs take it as user data, so other bytes would
//! restart k3s or replace a VM. That is why the spelling of strings is not left to the library.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

/// Keeps the library from quoting a word such as `inf`. No other non-ASCII character reaches it.
const KEEP_PLAIN: char = '\u{200b}';

pub fn write(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let yaml = serde_saphyr::to_string_with_options(&Spelled(value), options);
    let yaml = yaml.expect("every key is a text").replace(KEEP_PLAIN, "");
    // The library has no `\U` escape, so each went through it as NUL, which it writes as `\0`.
    yaml.split(r"\\").map(|part| part.replace(r"\0", r"\U")).collect::<Vec<_>>().join(r"\\")
}

struct Spelled<'a>(&'a Value);

impl Serialize for Spelled<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => out.collect_seq(items.iter().map(Spelled)),
            Value::Object(map) => {
                let sorted: BTreeMap<_, _> = map.iter().collect();
                out.collect_map(sorted.into_iter().map(|(key, it)| (escaped(key), Spelled(it))))
            }
            Value::String(text) if is_plain(text) => {
                out.collect_str(&format_args!("{text}{KEEP_PLAIN}"))
            }
            Value::String(text) => DoubleQuoted(escaped(text)).serialize(out),
            other => other.serialize(out),
        }
    }
}

fn is_plain(text: &str) -> bool {
    const OTHER_TYPES: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    // No number, date or time of any YAML version has one of these letters.
    let has_telling_letter = text.contains(|c: char| "ghijklmnpqrsuvwy".contains(c));
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:+=@".contains(c))
        && !text.ends_with(':')
        && !OTHER_TYPES.contains(&text.to_ascii_lowercase().as_str())
        && match text.chars().next() {
            Some('0'..='9') => has_telling_letter,
            first => first.is_some_and(|c| c.is_ascii_alphabetic() || c == '/'),
        }
}

fn escaped(text: &str) -> String {
    text.chars().fold(String::new(), |mut out, c| {
        match c {
            '\n' | ' '..='~' => out.push(c),
            _ => out.push_str(&format!("\0{:08X}", u32::from(c))),
        }
        out
    })
}
