//! Checks a configuration against its declarations, as far as it is known.

use super::declare::describe_range;
use super::{Attribute, Nesting, Rule, Schema, Shape, describe};
use crate::{Diagnostic, Path, Result, Value};

pub fn configuration(schema: &Schema, config: &Value) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    schema.walk(config, &Path::default(), &mut |attribute, value, path| {
        // The CLI catches an argument that is left out, but not one that is set to null.
        if value.is_null() && attribute.is_required() {
            let detail = format!("`{path}` is required, and may not be null.");
            found.push(Diagnostic::invalid(detail).at(path.clone()));
        }
        if value.is_null() || *value == attribute.absent() {
            return;
        }
        if let Some(advice) = attribute.deprecated.filter(|_| value.is_wholly_known()) {
            found.push(
                Diagnostic::warning(format!("`{path}` is deprecated"), advice).at(path.clone()),
            );
        }
        if let Err(mut error) = check(attribute, value) {
            error = error.at(path.clone());
            error.summary = format!("Invalid value for {}", error.path);
            found.push(error);
        }
    });
    found
}

pub(super) fn check(attribute: &Attribute, value: &Value) -> Result<()> {
    match attribute.shape {
        Shape::Leaf(_) => (attribute.check_type)(value)?,
        Shape::Nested(Nesting::Single, _) => {}
        Shape::Nested(..) => check_elements(attribute, &elements(value))?,
    }
    // The CLI counts blocks itself. Unknown elements of a set may yet turn out to be one.
    if let Some(limit) = attribute.max_items.filter(|_| !attribute.is_block_on_the_wire())
        && let count = elements(value).len()
        && count > limit
        && value.is_wholly_known()
    {
        let detail = format!("It may have at most {limit} elements, not {count}.");
        return Err(Diagnostic::invalid(detail));
    }
    for rule in &attribute.rules {
        match rule {
            Rule::Custom(check) if value.is_wholly_known() => check(value)?,
            Rule::Custom(_) => {}
            _ => check_scalar(rule, value)?,
        }
    }
    Ok(())
}

fn elements(collection: &Value) -> Vec<&Value> {
    match collection {
        Value::Map(entries) => entries.values().collect(),
        other => other.items().iter().collect(),
    }
}

fn check_elements(attribute: &Attribute, elements: &[&Value]) -> Result<()> {
    for (index, element) in elements.iter().enumerate() {
        if element.is_null() {
            return Err(Diagnostic::invalid("An element may not be null."));
        }
        let Some(key) = attribute.key else { continue };
        if let Value::String(name) = element.get(key)
            && elements[..index].iter().any(|earlier| earlier.get(key) == element.get(key))
        {
            let detail = format!("Two `{}` blocks have the {key} {name:?}.", attribute.name);
            return Err(Diagnostic::invalid(detail).at(Path::default().index(index).attribute(key)));
        }
    }
    Ok(())
}

fn check_scalar(rule: &Rule, value: &Value) -> Result<()> {
    match (rule, value) {
        (Rule::OneOf(choices), Value::String(text)) if !choices.contains(&text.as_str()) => {
            Err(Diagnostic::invalid(format!("{text:?} is not one of {}.", describe(choices))))
        }
        (Rule::Range(range), Value::Number(number))
            if !(*range.start() as f64..=*range.end() as f64).contains(&number.nearest_float()) =>
        {
            Err(Diagnostic::invalid(format!("It must be {}, not {number}.", describe_range(range))))
        }
        _ => elements(value).into_iter().try_for_each(|item| check_scalar(rule, item)),
    }
}

/// An older CLI would save a write-only value in its plan file.
pub fn no_write_only_values(schema: &Schema, config: &Value) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    schema.walk(config, &Path::default(), &mut |attribute, value, path| {
        if attribute.write_only && !value.is_null() {
            let detail = format!("`{path}` needs Terraform or OpenTofu 1.11 or later.");
            found.push(
                Diagnostic::error("Write-only argument not supported", detail).at(path.clone()),
            );
        }
    });
    found
}
