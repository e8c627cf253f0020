//! Turns a configuration and a prior state into a planned state. Pure.

use std::collections::BTreeSet;

use super::{Sdk, Unset};
use crate::path::Step;
use crate::schema::{Nesting, Placement};
use crate::{Attribute, Path, Schema, Shape, Value};

/// The names of the arguments and blocks that the configuration set at the last apply, such as
/// `disk[scsi0].ssd`. It tells an argument that was removed from one that was never there.
pub type Configured = BTreeSet<String>;

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub unset: Unset,
    pub sdk: Sdk,
    /// `None` after an import, until our first apply.
    pub configured: Option<&'a Configured>,
    /// The last apply was another provider's.
    pub is_upstream_state: bool,
    /// The object starts as a copy, so what is unset comes from the original, not from defaults.
    pub inherits: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub planned: Value,
    pub changed: bool,
    pub replace: Vec<Path>,
    /// The plan follows the prior state where the CLI's strict rules want the configuration.
    pub relaxed: bool,
    /// A difference does not count as a change, because the prior state could not record it.
    pub excused: bool,
}

pub fn plan(schema: &Schema, config: &Value, prior: Option<&Value>, rules: Rules<'_>) -> Outcome {
    let outcome = pass(schema, config, prior, rules, false);
    match prior {
        None => Outcome { changed: true, ..outcome },
        Some(prior) if outcome.changed => update(schema, config, prior, rules),
        Some(prior)
            if rules.sdk == Sdk::Framework && !outcome.excused && outcome.planned != *prior =>
        {
            update(schema, config, prior, rules)
        }
        Some(prior) => {
            let relaxed = outcome.relaxed || outcome.planned != *prior;
            Outcome { planned: prior.clone(), relaxed, ..outcome }
        }
    }
}

/// The plan for an object that is going to be written, whatever the reason.
pub fn update(schema: &Schema, config: &Value, prior: &Value, rules: Rules<'_>) -> Outcome {
    Outcome { changed: true, ..pass(schema, config, Some(prior), rules, true) }
}

fn pass(
    schema: &Schema,
    config: &Value,
    prior: Option<&Value>,
    rules: Rules<'_>,
    updating: bool,
) -> Outcome {
    let mut planner = Planner { rules, updating, outcome: Outcome::default() };
    let root = Place { leave_alone: rules.unset == Unset::LeaveAlone, ..Place::default() };
    let planned = planner.object(schema, config, prior, &root);
    Outcome { planned, ..planner.outcome }
}

pub fn configured(schema: &Schema, config: &Value) -> Configured {
    names(schema, config, &|_, _| true)
}

/// The arguments that have a default of some substance, and whose change would replace nothing.
pub fn at_their_defaults(schema: &Schema, state: &Value) -> Configured {
    names(schema, state, &|attribute, value| {
        let is_empty = is_blank(value) || *value == Value::List(Vec::new());
        let is_default = attribute.default.iter().any(|it| attribute.means_the_same(it, value));
        is_default && !is_empty && !attribute.replace
    })
}

type Choice<'a> = &'a dyn Fn(&Attribute, &Value) -> bool;

/// The names of the chosen arguments and blocks that `object` has.
fn names(schema: &Schema, object: &Value, is_chosen: Choice<'_>) -> Configured {
    fn collect(schema: &Schema, object: &Value, at: &Place, is_chosen: Choice<'_>) -> Configured {
        let mut names = Configured::new();
        for attribute in &schema.attributes {
            let (value, at) = (object.get(attribute.name), at.attribute(attribute));
            if attribute.local || *value == attribute.absent() {
                continue;
            }
            let counts = is_chosen(attribute, value);
            if let Shape::Nested(nesting, inner) = attribute.shape {
                for (step, element) in nesting.elements(value) {
                    let at = at.element(attribute, step, element);
                    names.extend(collect(inner, element, &at, is_chosen));
                    names.extend(counts.then_some(at.name));
                }
            }
            names.extend(counts.then_some(at.name));
        }
        names
    }
    collect(schema, object, &Place::default(), is_chosen)
}

/// What a configuration must have set to give this state: its blocks, and what is not a default.
pub fn stated(schema: &Schema, state: &Value) -> Configured {
    let config = schema.transform(state, &|attribute, value| {
        let is_default = attribute.default.iter().any(|it| attribute.means_the_same(it, &value));
        let is_chosen = attribute.computed || is_default || is_blank(&value);
        if is_chosen { Value::Null } else { value }
    });
    configured(schema, &config)
}

#[derive(Clone, Default)]
struct Place {
    /// The closest path that leads to the same thing in the prior and in the planned state.
    path: Path,
    /// This is an element that moved, or lies in a set, so `path` ends above it.
    displaced: bool,
    /// Its entry in [`Configured`].
    name: String,
    leave_alone: bool,
}

impl Place {
    fn attribute(&self, attribute: &Attribute) -> Self {
        let dot = if self.name.is_empty() { "" } else { "." };
        Self {
            name: format!("{}{dot}{}", self.name, attribute.name),
            leave_alone: self.leave_alone && !attribute.local,
            ..self.then(Some(Step::Attribute(attribute.name.into())))
        }
    }

    fn element(&self, attribute: &Attribute, step: Option<Step>, element: &Value) -> Self {
        let name = match (attribute.key.map(|key| element.get(key)), &step) {
            (Some(Value::String(key)), _) | (_, Some(Step::Key(key))) => format!("[{key}]"),
            (_, Some(Step::Index(index))) => format!("[{index}]"),
            _ => String::new(),
        };
        Self { name: format!("{}{name}", self.name), ..self.then(step) }
    }

    fn then(&self, step: Option<Step>) -> Self {
        let step = step.filter(|_| !self.displaced);
        Self { path: step.map_or_else(|| self.path.clone(), |s| self.path.then(s)), ..self.clone() }
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || *value == Value::from("")
}

/// Whether an import, or another provider's state, says too little to show that `planned` is a change.
fn cannot_tell(attribute: &Attribute, prior: &Value, planned: &Value, rules: Rules<'_>) -> bool {
    let is_imported = rules.configured.is_none();
    if !is_imported && !rules.is_upstream_state {
        return false;
    }
    let never_recorded = *prior == attribute.absent() || Some(prior) == attribute.default.as_ref();
    (is_imported && attribute.unrecorded && never_recorded)
        || (Some(prior) == attribute.masked.as_ref() && !is_blank(planned) && planned.is_wholly_known())
        // The legacy SDK stores an unset string either way.
        || (rules.sdk == Sdk::Legacy && is_blank(prior) && is_blank(planned))
}

/// What a `dynamic` block with an unknown `for_each` yields where the CLI expects a list: one
/// element, in which all that is set is unknown.
fn stands_for_any_number(list: &Value) -> bool {
    let [Value::Map(fields)] = list.items() else { return false };
    let mut set = fields.values().filter(|it| !it.is_null()).peekable();
    set.peek().is_some() && set.all(|it| *it == Value::Unknown)
}

struct Planner<'a> {
    rules: Rules<'a>,
    updating: bool,
    outcome: Outcome,
}

impl Planner<'_> {
    fn object(
        &mut self,
        schema: &Schema,
        config: &Value,
        prior: Option<&Value>,
        at: &Place,
    ) -> Value {
        schema.object(|attribute| {
            let (config, at) = (config.get(attribute.name), at.attribute(attribute));
            let prior = prior.map(|prior| prior.get(attribute.name));
            let changed_elsewhere = std::mem::take(&mut self.outcome.changed);
            let planned = self.attribute(attribute, config, prior, &at);

            if let Some(prior) = prior {
                let absent = attribute.absent();
                if cannot_tell(attribute, prior, &planned, self.rules) {
                    self.outcome.excused |= self.outcome.changed;
                    self.outcome.changed = false;
                }
                let only_forgotten = attribute.unrecorded && planned == absent;
                if self.outcome.changed && attribute.replace && !only_forgotten {
                    self.outcome.replace.push(at.path);
                }
            }
            self.outcome.changed |= changed_elsewhere;
            planned
        })
    }

    fn attribute(
        &mut self,
        attribute: &Attribute,
        config: &Value,
        prior: Option<&Value>,
        at: &Place,
    ) -> Value {
        let planned = match (config, &attribute.shape) {
            _ if attribute.write_only => Value::Null,
            (Value::Unknown, _) => Value::Unknown,
            _ if attribute.placement == Placement::BlockOrList && stands_for_any_number(config) => {
                Value::Unknown
            }
            (Value::Null, _) if !attribute.is_block() => self.unset(attribute, prior, at),
            (_, &Shape::Nested(nesting, schema)) => {
                let prior = prior.unwrap_or(&Value::Null);
                return self.nested(attribute, nesting, schema, config, prior, at);
            }
            (_, Shape::Leaf(_)) => match prior {
                Some(prior) if !prior.is_null() && attribute.means_the_same(config, prior) => {
                    // The CLI allows the prior value only from the same position.
                    return if at.displaced { config } else { prior }.clone();
                }
                _ => config.clone(),
            },
        };
        self.outcome.changed |= Some(&planned) != prior;
        planned
    }

    fn unset(&self, attribute: &Attribute, prior: Option<&Value>, at: &Place) -> Value {
        let default = attribute.default.as_ref().unwrap_or(&Value::Null);
        match prior {
            None if attribute.computed || (at.leave_alone && self.rules.inherits) => {
                &Value::Unknown
            }
            Some(_) if attribute.volatile && self.updating => &Value::Unknown,
            Some(prior) if attribute.computed || self.left_alone(at) => prior,
            Some(prior) if !default.is_null() && attribute.means_the_same(default, prior) => prior,
            _ => default,
        }
        .clone()
    }

    fn left_alone(&self, at: &Place) -> bool {
        at.leave_alone && !self.rules.configured.is_some_and(|names| names.contains(&at.name))
    }

    fn nested(
        &mut self,
        attribute: &Attribute,
        nesting: Nesting,
        schema: &Schema,
        config: &Value,
        prior: &Value,
        at: &Place,
    ) -> Value {
        // No blocks arrive as null here, which leaves `[]` to say that there are to be none.
        let (is_list, none) =
            (attribute.placement == Placement::BlockOrList, Value::List(Vec::new()));
        let is_emptied = is_list && *config == none;
        let config = if is_list && config.is_null() { &none } else { config };

        let mut unmatched = nesting.elements(prior);
        let mut planned = nesting.map(config, |step, element| {
            let found = attribute.counterpart(step.as_ref(), element, prior).or_else(|| {
                // Without a key, an element of a set is the same one only if nothing in it changes.
                let same = |other: &Value| self.leaves_unchanged(schema, element, other, at);
                (nesting == Nesting::Set)
                    .then(|| unmatched.iter().find(|(_, o)| same(o)).cloned())?
            });
            let displaced = at.displaced
                || nesting == Nesting::Set
                || found.as_ref().is_some_and(|(other, _)| *other != step);
            let at = Place { displaced, ..at.clone() }.element(attribute, step, element);
            let counterpart = found.map(|(_, other)| other);
            unmatched.retain(|(_, other)| !counterpart.is_some_and(|c| std::ptr::eq(c, *other)));
            self.outcome.changed |= counterpart.is_none();
            self.object(schema, element, counterpart, &at)
        });

        let identified = |element: &Value| match attribute.key {
            Some(key) => element.get(key).is_wholly_known(),
            None => true,
        };
        let may_keep = attribute.is_block() && !is_emptied && config.items().iter().all(identified);
        for (step, element) in unmatched {
            match &mut planned {
                Value::List(blocks)
                    if may_keep && self.left_alone(&at.element(attribute, step, element)) =>
                {
                    blocks.push(element.clone());
                    self.outcome.relaxed = true;
                }
                _ => self.outcome.changed = true,
            }
        }
        self.outcome.changed |= !planned.is_wholly_known() || planned.is_null() != prior.is_null();
        planned
    }

    fn leaves_unchanged(&self, schema: &Schema, config: &Value, prior: &Value, at: &Place) -> bool {
        let mut trial = Planner { rules: self.rules, updating: false, outcome: Outcome::default() };
        trial.object(schema, config, Some(prior), at);
        !trial.outcome.changed
    }
}
