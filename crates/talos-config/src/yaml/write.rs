//! Data to text, laid out and quoted as Talos and the Image Factory do it. A schematic's ID is a
//! hash of this text, so a general YAML writer would not serve.

use std::fmt::Write;

use super::{Plain, resolve, switch};
use crate::value::{Map, Value};

const STEP: usize = 4;
const LONGEST_SIMPLE_KEY: usize = 128;

pub(crate) fn write(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0, 0);
    out
}

/// Sorts the keys of a free map: `eth2` before `eth10`, and punctuation before digits and letters.
pub(crate) fn sort_keys(map: &mut Map) {
    map.sort_by_cached_key(|key, _| (rank(key, true), key.clone()));
}

/// `letter_ends_number` puts `1a` before `1-`, as go-yaml does from version 3.
pub(super) fn rank(key: &str, letter_ends_number: bool) -> Vec<(u8, u64, usize)> {
    let mut parts: Vec<(u8, u64, usize)> = Vec::with_capacity(key.len());
    for c in key.chars() {
        match (c.to_digit(10), parts.last_mut()) {
            (Some(digit), Some((2, number, length))) => {
                *number = number.saturating_mul(10).saturating_add(digit.into());
                *length += 1;
            }
            (Some(digit), _) => parts.push((2, digit.into(), 1)),
            (None, _) if !c.is_alphabetic() => parts.push((1, c.into(), 0)),
            (None, Some((2, ..))) if letter_ends_number => parts.push((0, c.into(), 0)),
            (None, _) => parts.push((3, c.into(), 0)),
        }
    }
    parts
}

/// Writes a value from the cursor on, with its further lines at `indent`, inside a collection at `outer`.
fn node(out: &mut String, value: &Value, outer: usize, indent: usize) {
    match value {
        Value::List(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                node(out, item, indent, indent + 2);
            }
        }
        Value::Map(map) if !map.is_empty() => {
            for (index, (key, value)) in map.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                entry(out, key, value, indent);
            }
        }
        Value::Text(text) if suits_block(text) => {
            let is_indented = text.trim_start_matches('\n').starts_with([' ', '\t']);
            block(out, text, is_indented.then_some(indent - outer), indent);
        }
        Value::Text(text) => {
            inline(out, text);
            out.push('\n');
        }
        Value::List(_) => out.push_str("[]\n"),
        Value::Map(_) => out.push_str("{}\n"),
        Value::Null => out.push_str("null\n"),
        Value::Bool(flag) => _ = writeln!(out, "{flag}"),
        Value::Int(number) => _ = writeln!(out, "{number}"),
        Value::Bare(text) => _ = writeln!(out, "{text}"),
    }
}

fn entry(out: &mut String, key: &str, value: &Value, indent: usize) {
    if key.len() > LONGEST_SIMPLE_KEY {
        out.push_str("? ");
        inline(out, key);
        out.push('\n');
        pad(out, indent);
    } else {
        inline(out, key);
    }
    let inner = (indent / STEP + 1) * STEP;
    if value.items().is_empty() && value.entries().next().is_none() {
        out.push_str(": ");
    } else {
        out.push_str(":\n");
        pad(out, inner);
    }
    node(out, value, indent, inner);
}

pub(super) fn pad(out: &mut String, width: usize) {
    out.extend(std::iter::repeat_n(' ', width));
}

fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

pub(super) fn suits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.trim().is_empty()
        && !text.starts_with('\t')
        && !text.ends_with(' ')
        && !text.contains(" \n")
        && text.chars().all(|c| is_printable(c) || c == '\n' || c == '\t')
}

/// `hint` tells a reader how far the lines are indented.
pub(super) fn block(out: &mut String, text: &str, hint: Option<usize>, indent: usize) {
    out.push('|');
    out.extend(hint.map(|hint| hint.to_string()));
    if text.ends_with("\n\n") {
        out.push('+');
    } else if !text.ends_with('\n') {
        out.push('-');
    }
    out.push('\n');
    for line in text.split_terminator('\n') {
        pad(out, if line.is_empty() { 0 } else { indent });
        out.push_str(line);
        out.push('\n');
    }
}

pub(super) fn inline(out: &mut String, text: &str) {
    let is_other_type =
        !matches!(resolve(text), Plain::Text) || switch(text).is_some() || is_base_60(text);
    if is_other_type || text == "<<" || !text.chars().all(is_printable) {
        double_quoted(out, text);
    } else if looks_like_syntax(text) {
        _ = write!(out, "'{}'", text.replace('\'', "''"));
    } else {
        out.push_str(text);
    }
}

/// YAML 1.1 reads `1:30` as 90.
fn is_base_60(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_digits = |part: &str| part.bytes().all(|b| b.is_ascii_digit() || b == b'_');
    whole.split_once(':').is_some_and(|(first, rest)| {
        first.starts_with(|c: char| c.is_ascii_digit())
            && is_digits(first)
            && is_digits(fraction)
            && rest
                .split(':')
                .all(|part| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
    })
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn double_quoted(out: &mut String, text: &str) {
    const ESCAPED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
    const LETTERS: &str = "0abtnvfre\"\\NLP";
    out.push('"');
    for c in text.chars() {
        if is_printable(c) && c != '"' && c != '\\' {
            out.push(c);
            continue;
        }
        let letter = ESCAPED.chars().zip(LETTERS.chars()).find(|(escaped, _)| *escaped == c);
        _ = match (letter, u32::from(c)) {
            (Some((_, letter)), _) => write!(out, "\\{letter}"),
            (None, code @ ..=0xff) => write!(out, "\\x{code:02X}"),
            (None, code @ ..=0xffff) => write!(out, "\\u{code:04X}"),
            (None, code) => write!(out, "\\U{code:08X}"),
        };
    }
    out.push('"');
}
