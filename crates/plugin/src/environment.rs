//! Provider settings that may come from the environment.

use crate::{Diagnostic, Result};

/// The first of the variables that is set and not empty.
pub fn text(names: &[impl AsRef<str>]) -> Option<String> {
    names
        .iter()
        .find_map(|name| std::env::var(name.as_ref()).ok().filter(|value| !value.is_empty()))
}

/// Takes the spellings that Go's providers take.
pub fn flag(names: &[impl AsRef<str>]) -> Result<Option<bool>> {
    let parse = |value: String| match value.trim().to_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(Diagnostic::invalid(format!(
            "{} must be true or false, not {value:?}.",
            names[0].as_ref()
        ))),
    };
    text(names).map(parse).transpose()
}
