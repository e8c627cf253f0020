//! A page's lists of arguments and outputs. Each entry must make sense to someone who reads only it.

use std::fmt::Write;

use crate::schema::Nesting;
use crate::{Attribute, Shape};

const UNSET: &str = "Unset by default.";
const IN_PLACE: &str = "A change is applied in place.";
const CHANGE_OPENINGS: [&str; 2] = ["A change", "Changing"];
const DEFAULT_PHRASES: [&str; 3] = ["defaults to", "by default", "without it"];

/// The attributes of one level of a schema.
pub struct Section {
    prefix: String,
    is_output: bool,
    /// What holds for an entry that does not say so itself.
    default: String,
    change: Option<String>,
}

impl Section {
    pub fn arguments(is_resource: bool) -> Self {
        let change = is_resource.then(|| IN_PLACE.into());
        Self { prefix: String::new(), is_output: false, default: UNSET.into(), change }
    }

    pub fn outputs() -> Self {
        Self { is_output: true, ..Self::arguments(false) }
    }

    pub fn write(&self, page: &mut String, heading: &str, attributes: &[&Attribute]) {
        if attributes.is_empty() {
            return;
        }
        let _ = write!(page, "\n{heading}\n\n");
        for attribute in attributes {
            let traits = traits(attribute, self.is_output).join(", ");
            let _ = writeln!(page, "- `{}` ({traits}) {}", attribute.name, self.entry(attribute));
        }
        for attribute in attributes {
            if let Shape::Nested(_, inner) = attribute.shape {
                let heading = format!("### `{}{}`", self.prefix, attribute.name);
                self.inside(attribute).write(page, &heading, &Vec::from_iter(&inner.attributes));
            }
        }
    }

    fn entry(&self, attribute: &Attribute) -> String {
        let mut text = attribute.documentation();
        if self.is_output || attribute.is_output() || matches!(attribute.shape, Shape::Nested(..)) {
            return text;
        }
        // Whoever computes a value decides its default, so only the description can give that.
        let is_null_if_unset =
            attribute.nullable && !attribute.computed && attribute.default.is_none();
        if is_null_if_unset && default_in(&text).is_none() {
            text = format!("{text} {}", self.default);
        }
        match &self.change {
            Some(change) if change_in(&text).is_none() => format!("{text} {change}"),
            _ => text,
        }
    }

    fn inside(&self, parent: &Attribute) -> Self {
        let text = parent.documentation();
        // Every resource has the same `Timeouts`, and its own defaults for them.
        let default = default_in(&text).filter(|_| parent.name == "timeouts");
        Self {
            prefix: format!("{}{}.", self.prefix, parent.name),
            is_output: self.is_output || parent.is_output(),
            default: default.unwrap_or_else(|| UNSET.into()),
            change: self.change.clone().map(|outer| change_in(&text).unwrap_or(outer)),
        }
    }
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(". ").map(str::trim)
}

fn default_in(text: &str) -> Option<String> {
    let gives_one = |it: &&str| DEFAULT_PHRASES.iter().any(|word| it.to_lowercase().contains(word));
    sentences(text).find(gives_one).map(String::from)
}

fn change_in(text: &str) -> Option<String> {
    let is_about_one = |it: &&str| CHANGE_OPENINGS.iter().any(|opening| it.starts_with(opening));
    let found: Vec<_> = sentences(text).filter(is_about_one).collect();
    (!found.is_empty()).then(|| found.join(" "))
}

fn traits(attribute: &Attribute, in_output: bool) -> Vec<String> {
    let kind = match (&attribute.shape, attribute.max_items) {
        _ if !attribute.is_block() => attribute.shape.ty().label(),
        (Shape::Nested(Nesting::Single, _), _) | (_, Some(1)) => "Block".into(),
        (_, Some(limit)) => format!("Blocks, at most {limit}"),
        (_, None) => "Blocks".into(),
    };
    let marks = [
        (attribute.is_required() && !in_output, "required"),
        (attribute.is_output() && !in_output, "output"),
        (attribute.sensitive, "sensitive"),
        (attribute.write_only, "write-only"),
    ];
    let marks = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark.to_owned());
    [kind].into_iter().chain(marks).collect()
}
