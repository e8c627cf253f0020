//! The rules for names, labels and taints.

use std::collections::{BTreeMap, BTreeSet};

use slipway_cluster::{CONTROL_PLANE, POOL_LABEL};
use slipway_cluster_talos::Taint;

/// Two of these and a number make a host name, which has at most 63 characters.
const LONGEST_NAME: usize = 26;
const LONGEST_GENERATION: usize = 128;

pub fn is_name(name: String) -> Result<(), String> {
    let is_plain = name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    match is_plain && (1..=LONGEST_NAME).contains(&name.len()) && name.trim_matches('-') == name {
        true => Ok(()),
        false => Err(format!(
            "{name:?} becomes part of host names, so it must be 1 to {LONGEST_NAME} lower-case \
             letters, digits and hyphens, with no hyphen at either end."
        )),
    }
}

pub fn is_pool_name(name: String) -> Result<(), String> {
    match name.as_str() {
        CONTROL_PLANE => Err(format!(
            "{name:?} is reserved as the name of the control plane. Choose another name for the \
             pool."
        )),
        _ => is_name(name),
    }
}

pub fn is_generation(generation: String) -> Result<(), String> {
    match generation.len() <= LONGEST_GENERATION {
        true => Ok(()),
        false => Err(format!("`generation` may have at most {LONGEST_GENERATION} bytes.")),
    }
}

pub fn are_labels(labels: BTreeMap<String, String>) -> Result<(), String> {
    match labels.contains_key(POOL_LABEL) {
        true => {
            Err(format!("Slipway sets the label {POOL_LABEL} itself. Remove it from `labels`."))
        }
        false => Ok(()),
    }
}

pub fn are_taints(taints: Vec<String>) -> Result<(), String> {
    let mut keys = BTreeSet::new();
    for text in taints {
        if let Some(key) = keys.replace(text.parse::<Taint>()?.key) {
            return Err(format!(
                "Two taints have the key {key:?}. Slipway supports only one taint for each key, \
                 so remove one."
            ));
        }
    }
    Ok(())
}

/// For text that goes into one of Proxmox's property strings or lists.
pub(super) fn is_word(text: String) -> Result<(), String> {
    let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.+/".contains(&it));
    match is_plain && !text.is_empty() {
        true => Ok(()),
        false => Err(format!("{text:?} is not a name of letters, digits, `-`, `_` and `.`.")),
    }
}

pub(super) fn are_words(texts: Vec<String>) -> Result<(), String> {
    texts.into_iter().try_for_each(is_word)
}
