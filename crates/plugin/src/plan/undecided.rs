//! What a plan leaves to the apply, though the CLI has a value for it. Pure.
//!
//! `ignore_changes` hands a provider the old values as if they were written, and after a relaxed
//! plan the CLI puts them over the planned ones too. Some still follow from another change, as a
//! volume's name does from a migration.

use crate::{Path, Schema, Value};

/// Whether the plan leaves open an argument that the configuration sets.
pub fn overrides_config(schema: &Schema, planned: &Value, config: &Value) -> bool {
    !written(schema, config, &open_paths(schema, planned)).is_empty()
}

/// The attributes that are unknown.
pub fn open_paths(schema: &Schema, planned: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    schema.walk(planned, &Path::default(), &mut |_, value, path| {
        paths.extend((*value == Value::Unknown).then(|| path.to_string()));
    });
    paths
}

/// The plan as the provider made it, before the CLI filled in the `open` paths.
pub fn reopen(schema: &Schema, planned: &Value, open: &[String]) -> Value {
    let mut reopened = planned.clone();
    schema.walk(planned, &Path::default(), &mut |_, _, path| {
        if let Some(slot) = reopened.at_mut(path).filter(|_| open.contains(&path.to_string())) {
            *slot = Value::Unknown;
        }
    });
    reopened
}

/// The `open` arguments that the configuration sets, and that have turned out otherwise.
pub fn outdated(schema: &Schema, state: &Value, config: &Value, open: &[String]) -> Vec<Path> {
    let mut state = state.clone();
    let written = written(schema, config, open).into_iter();
    let differing =
        written.filter(|(path, value)| state.at_mut(path).is_some_and(|it| it != value));
    differing.map(|(path, _)| path).collect()
}

fn written(schema: &Schema, config: &Value, open: &[String]) -> Vec<(Path, Value)> {
    let mut found = Vec::new();
    schema.walk(config, &Path::default(), &mut |attribute, value, path| {
        let is_argument = attribute.computed && attribute.optional;
        let is_given = !value.is_null() && value.is_wholly_known();
        if is_argument && is_given && open.contains(&path.to_string()) {
            found.push((path.clone(), value.clone()));
        }
    });
    found
}
