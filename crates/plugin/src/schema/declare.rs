//! The options of a field's declaration, and the documentation that they add.

use std::ops::RangeInclusive;

use super::{Attribute, Field, Nesting, Placement, Rule, Shape};
use crate::{Diagnostic, Result, Value};

macro_rules! flags {
    ($($flag:ident),*) => {$(
        pub fn $flag(self) -> Self {
            Self { $flag: true, ..self }
        }
    )*};
}

impl Attribute {
    pub fn of<T: Field>(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            description,
            shape: T::shape(),
            placement: Placement::Argument,
            nullable: T::NULLABLE,
            optional: false,
            computed: false,
            volatile: false,
            replace: false,
            sensitive: T::SENSITIVE,
            write_only: false,
            local: false,
            unrecorded: false,
            default: None,
            masked: None,
            key: None,
            max_items: None,
            deprecated: None,
            rules: Vec::new(),
            canonical: |value| T::decode(value).map(|typed| typed.encode()),
            check_type: T::check,
        }
    }

    flags!(optional, computed, volatile, replace, sensitive, write_only, local);

    pub fn unrecorded(self) -> Self {
        Self { unrecorded: true, local: true, ..self }
    }

    pub fn block(self) -> Self {
        match self.shape {
            Shape::Nested(Nesting::Single, schema) => Self {
                shape: Shape::Nested(Nesting::List, schema),
                placement: Placement::BlockInList,
                max_items: Some(1),
                ..self
            },
            _ => self.single_block(),
        }
    }

    pub fn single_block(self) -> Self {
        assert!(matches!(self.shape, Shape::Nested(..)), "block `{}` must hold models", self.name);
        Self { placement: Placement::Block, ..self }
    }

    pub fn block_or_list(self) -> Self {
        assert!(
            matches!(self.shape, Shape::Nested(Nesting::List, _)),
            "`{}` must be a Vec of models",
            self.name
        );
        Self { placement: Placement::BlockOrList, ..self }
    }

    pub fn masked(self, mask: &str) -> Self {
        Self { masked: Some(mask.into()), ..self }
    }

    pub fn default(self, value: impl Into<Value>) -> Self {
        let value = value.into();
        if let Err(cause) = (self.canonical)(&value) {
            panic!("the default of `{}` does not suit its type: {}", self.name, cause.detail);
        }
        Self { default: Some(value), ..self }
    }

    pub fn key(self, attribute: &'static str) -> Self {
        let exists = matches!(self.shape, Shape::Nested(_, inner)
            if inner.attributes.iter().any(|candidate| candidate.name == attribute));
        assert!(exists, "the elements of `{}` have no `{attribute}` to be their key", self.name);
        Self { key: Some(attribute), ..self }
    }

    pub fn max_items(self, limit: usize) -> Self {
        Self { max_items: Some(limit), ..self }
    }

    pub fn deprecated(self, advice: &'static str) -> Self {
        Self { deprecated: Some(advice), ..self }
    }

    pub fn one_of(self, choices: &'static [&'static str]) -> Self {
        self.rule(Rule::OneOf(choices))
    }

    pub fn range(self, range: RangeInclusive<i64>) -> Self {
        self.rule(Rule::Range(range))
    }

    pub fn check(self, check: fn(&Value) -> Result<()>) -> Self {
        self.rule(Rule::Custom(check))
    }

    fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// The doc comment, followed by what the options add to it.
    pub(crate) fn documentation(&self) -> String {
        let mut sentences = vec![self.description.replace("\n\n", " ")];
        for rule in &self.rules {
            match rule {
                Rule::OneOf(choices) => sentences.push(format!("One of {}.", describe(choices))),
                Rule::Range(range) => sentences.push(format!("Must be {}.", describe_range(range))),
                Rule::Custom(_) => {}
            }
        }
        let default = match &self.default {
            Some(Value::Bool(flag)) => flag.to_string(),
            Some(Value::Number(number)) => number.to_string(),
            Some(Value::String(text)) => text.clone(),
            _ => String::new(),
        };
        if !default.is_empty() {
            sentences.push(format!("Defaults to `{default}`."));
        }
        if self.replace && self.unrecorded {
            sentences.push(
                "A change replaces the resource; setting it after an import does not.".into(),
            );
        } else if self.replace {
            sentences.push("A change replaces the resource.".into());
        }
        sentences.extend(self.deprecated.map(|advice| format!("Deprecated: {advice}")));
        sentences.join(" ")
    }
}

/// Joins words for a message: "`a`, `b` or `c`".
pub fn describe(choices: &[&str]) -> String {
    let quoted: Vec<_> = choices.iter().map(|choice| format!("`{choice}`")).collect();
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => quoted.concat(),
    }
}

pub(super) fn describe_range(range: &RangeInclusive<i64>) -> String {
    match (range.start(), range.end()) {
        (least, &i64::MAX) => format!("at least {least}"),
        (least, most) => format!("from {least} to {most}"),
    }
}

/// Runs a field's `check` function on its typed value.
pub fn check_as<T: Field>(value: &Value, check: fn(T) -> Result<(), String>) -> Result<()> {
    check(T::decode(value)?).map_err(Diagnostic::invalid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Model;

    #[derive(Model)]
    struct Disk {
        /// Where it is attached.
        slot: String,
    }

    #[test]
    #[should_panic(expected = "the default of `size` does not suit its type: -1 is not a whole")]
    fn a_default_must_suit_its_field() {
        Attribute::of::<u32>("size", "").default(-1);
    }

    #[test]
    #[should_panic(expected = "the elements of `disk` have no `solt` to be their key")]
    fn a_key_must_name_an_attribute() {
        Attribute::of::<Vec<Disk>>("disk", "").block().key("solt");
    }

    #[test]
    #[should_panic(expected = "block `disk` must hold models")]
    fn a_block_must_hold_models() {
        Attribute::of::<Vec<String>>("disk", "").block();
    }
}
