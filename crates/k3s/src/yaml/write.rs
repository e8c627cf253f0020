//! YAML in kubectl's layout, with sorted keys.
//!
//! A host's files are compared with this text, and VMs take it as user data, so other bytes would
//! restart k3s or replace a VM. No library promises to keep its quoting or its spelling of numbers.

use std::collections::BTreeMap;

use serde_json::Value;

pub fn write(value: &Value) -> String {
    lines(value).into_iter().map(|line| line + "\n").collect()
}

fn lines(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) if !items.is_empty() => items.iter().flat_map(list_item).collect(),
        Value::Object(map) if !map.is_empty() => {
            let sorted: BTreeMap<_, _> = map.iter().collect();
            sorted.into_iter().flat_map(|(key, value)| map_entry(key, value)).collect()
        }
        Value::String(text) => vec![string(text)],
        other => vec![other.to_string()],
    }
}

fn list_item(value: &Value) -> impl Iterator<Item = String> {
    let margins = ["- "].into_iter().chain(std::iter::repeat("  "));
    margins.zip(lines(value)).map(|(margin, line)| format!("{margin}{line}"))
}

fn map_entry(key: &str, value: &Value) -> Vec<String> {
    let (key, lines) = (string(key), lines(value));
    let margin = match value {
        Value::Array(items) if !items.is_empty() => "",
        Value::Object(map) if !map.is_empty() => "  ",
        _ => return vec![format!("{key}: {}", lines.concat())],
    };
    let nested = lines.iter().map(|line| format!("{margin}{line}"));
    [format!("{key}:")].into_iter().chain(nested).collect()
}

fn string(text: &str) -> String {
    if is_plain(text) {
        return text.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => r"\n".into(),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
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
