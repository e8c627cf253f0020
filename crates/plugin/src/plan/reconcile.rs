//! Compares what a resource returned with what the CLI expects. Pure.

use super::Unset;
use crate::schema::Nesting;
use crate::secrets::HIDDEN;
use crate::{Attribute, Path, Schema, Shape, Value};

/// Gives each value in `new` the spelling that it has in `old`, where they mean the same.
pub fn respell(schema: &Schema, new: &Value, old: &Value) -> Value {
    schema.object(|attribute| {
        let (new, old) = (new.get(attribute.name), old.get(attribute.name));
        match attribute.shape {
            _ if attribute.write_only => Value::Null,
            Shape::Leaf(_) => if attribute.means_the_same(new, old) { old } else { new }.clone(),
            Shape::Nested(nesting, inner) => nesting.map(new, |step, element| {
                let in_set = || {
                    let same = |other: &&Value| respell(inner, element, other) == **other;
                    old.items().iter().filter(|_| nesting == Nesting::Set).find(same)
                };
                let counterpart = attribute.counterpart(step.as_ref(), element, old);
                let counterpart = counterpart.map(|(_, other)| other).or_else(in_set);
                respell(inner, element, counterpart.unwrap_or(&Value::Null))
            }),
        }
    })
}

/// An attribute that breaks the plan's promise, with both values as a message may show them.
pub struct Surprise {
    pub path: Path,
    pub promised: String,
    pub actual: String,
}

/// The state to save after an apply, and what in it is not as planned.
pub fn settle(
    schema: &Schema,
    new: &Value,
    planned: &Value,
    unset: Unset,
) -> (Value, Vec<Surprise>) {
    let mut state = respell(schema, new, planned);
    let (mut surprises, mut sensitive) = (Vec::new(), Vec::new());
    let mut check = |attribute: &Attribute, promised: &Value, path: &Path| {
        sensitive.extend(attribute.sensitive.then(|| path.clone()));
        let Some(actual) = state.at_mut(path) else { return };
        if unset == Unset::LeaveAlone && promised.is_null() {
            // What the server filled in by itself shows at the next refresh.
            *actual = Value::Null;
        }
        let kept = match attribute.shape {
            Shape::Leaf(_) | Shape::Nested(Nesting::Set, _) => fulfils(actual, promised),
            // `walk` goes on to their attributes.
            Shape::Nested(nesting, _) => {
                let steps = |value| nesting.elements(value).into_iter().map(|(step, _)| step);
                *promised == Value::Unknown || steps(&*actual).eq(steps(promised))
            }
        };
        if !kept {
            let is_secret = sensitive.iter().any(|outer: &Path| path.0.starts_with(&outer.0));
            let show = |value: &Value| match attribute.shape {
                _ if is_secret => HIDDEN.to_owned(),
                Shape::Leaf(_) => value.as_hcl(),
                // Some of their attributes may be sensitive.
                Shape::Nested(nesting, _) => {
                    format!("{} element(s)", nesting.elements(value).len())
                }
            };
            let (promised, actual) = (show(promised), show(actual));
            surprises.push(Surprise { path: path.clone(), promised, actual });
        }
    };
    schema.walk(planned, &Path::default(), &mut check);
    (state, surprises)
}

fn fulfils(actual: &Value, promised: &Value) -> bool {
    match (actual, promised) {
        (_, Value::Unknown) => true,
        (Value::List(actual), Value::List(promised)) => {
            actual.len() == promised.len()
                && actual.iter().zip(promised).all(|(a, p)| fulfils(a, p))
        }
        // Unknown elements may have turned out equal and merged.
        (Value::Set(actual), Value::Set(promised)) => {
            actual.len() <= promised.len()
                && promised.iter().all(|p| actual.iter().any(|a| fulfils(a, p)))
                && actual.iter().all(|a| promised.iter().any(|p| fulfils(a, p)))
        }
        (Value::Map(actual), Value::Map(promised)) => {
            actual.keys().eq(promised.keys())
                && actual.values().zip(promised.values()).all(|(a, p)| fulfils(a, p))
        }
        (Value::Dynamic(_, actual), Value::Dynamic(_, promised)) => fulfils(actual, promised),
        _ => actual == promised,
    }
}

/// What create and update receive: the plan without unknowns, and with the write-only values.
pub fn wanted(schema: &Schema, planned: &Value, config: &Value) -> Value {
    // A plan may know a part of an output, but no model can hold that without its required parts.
    let planned = schema.transform(planned, &|attribute, value| match attribute.shape {
        Shape::Nested(Nesting::Single, inner) if attribute.is_output() => {
            let is_open =
                |part: &Attribute| part.is_required() && *value.get(part.name) == Value::Unknown;
            if inner.attributes.iter().any(is_open) { Value::Unknown } else { value }
        }
        _ => value,
    });
    let mut wanted = planned.unknowns_as_null();
    schema.walk(config, &Path::default(), &mut |attribute, value, path| {
        if let Some(slot) = wanted.at_mut(path).filter(|_| attribute.write_only) {
            *slot = match attribute.shape {
                Shape::Leaf(_) => value.clone(),
                // No plan has filled in its defaults.
                Shape::Nested(nesting, inner) => {
                    nesting.map(value, |_, element| inner.with_defaults(element, |_| true))
                }
            };
        }
    });
    wanted
}
