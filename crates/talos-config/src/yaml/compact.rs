//! Data to text as version 2 of go-yaml writes it, which is what Talos leaves after a JSON6902
//! patch: sorted keys, two spaces, lists that are not indented, and long lines folded.

use super::write::{block, inline, pad, rank, suits_block, write};
use crate::value::Value;

const STEP: usize = 2;
const WIDTH: usize = 80;

pub(crate) fn write_compact(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

/// Writes a value from the cursor on, with its further lines at `indent`.
fn node(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::List(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                node(out, item, indent + STEP);
            }
        }
        Value::Map(map) if !map.is_empty() => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_cached_key(|(key, _)| (rank(key, false), *key));
            for (index, (key, value)) in entries.into_iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                entry(out, key, value, indent);
            }
        }
        Value::Text(text) if suits_block(text) && !text.contains('\t') => {
            block(out, text, text.starts_with([' ', '\n']).then_some(STEP), indent);
        }
        Value::Text(text) => folded(out, text, indent),
        other => out.push_str(&write(other)),
    }
}

fn entry(out: &mut String, key: &str, value: &Value, indent: usize) {
    inline(out, key);
    let is_list = !value.items().is_empty();
    let inner = if is_list { indent } else { indent + STEP };
    if is_list || value.entries().next().is_some() {
        out.push_str(":\n");
        pad(out, inner);
    } else {
        out.push_str(": ");
    }
    node(out, value, inner);
}

/// A line ends at the first space beyond the width that a reader would put back.
fn folded(out: &mut String, text: &str, indent: usize) {
    let mut line = String::new();
    inline(&mut line, text);
    let line: Vec<_> = line.chars().collect();
    let (is_escaped, quote) = (line[0] == '"', usize::from(matches!(line[0], '"' | '\'')));
    let mut column = out.rsplit('\n').next().unwrap_or_default().chars().count();
    for (index, &c) in line.iter().enumerate() {
        let is_inside = index > quote && index + quote + 1 < line.len();
        let may_break = c == ' ' && column > WIDTH && is_inside && line[index - 1] != ' ';
        if !may_break || (line[index + 1] == ' ' && !is_escaped) {
            out.push(c);
            column += 1;
            continue;
        }
        let escape = if line[index + 1] == ' ' { "\\" } else { "" };
        out.push('\n');
        pad(out, indent);
        out.push_str(escape);
        column = indent + escape.len();
    }
    out.push('\n');
}
