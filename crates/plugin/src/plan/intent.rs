//! What a configuration asks for, where that is not what it says.

use super::engine::{Configured, stated};
use crate::schema::Nesting;
use crate::{Field, Key, Model, Partial, Path, Schema, Shape, Value};

/// The configuration that the plan will follow. Changing it makes the CLI relax its checks, as it
/// does for providers on HashiCorp's legacy SDK, whose habits this lets a resource keep.
pub struct Intent<M> {
    pub(crate) config: Value,
    pub(crate) prior: Option<M>,
    pub(crate) prior_object: Value,
    pub(crate) configured: Option<Configured>,
    pub(crate) inherits: bool,
}

impl<M: Model> Intent<M> {
    /// The refreshed state. There is none when the object is to be created.
    pub fn prior(&self) -> Option<&M> {
        self.prior.as_ref()
    }

    pub fn config(&self) -> Partial<'_, M> {
        Partial::new(&self.config)
    }

    /// Plans as if the user had written `value`.
    pub fn put<T: Field>(&mut self, key: Key<M, T>, value: &T) {
        self.insert(key.name(), key.encode(value).1);
    }

    /// The same, for a field inside a block that the user wrote.
    pub fn put_nested(&mut self, path: &Path, value: &impl Field) {
        *self.config.at_mut(path).expect("the path lies in the configuration") = value.encode();
    }

    /// Plans as if the user had written something that is not known yet.
    pub fn put_unknown<T: Field>(&mut self, key: Key<M, T>) {
        self.insert(key.name(), Value::Unknown);
    }

    /// Plans as if the user had also written the block that the state has at `position`.
    pub fn keep_block<T: Field>(&mut self, key: Key<M, T>, position: usize) {
        let stored = self.prior_object.get(key.name()).items().get(position).cloned();
        if let Some(Value::List(blocks)) = self.config.at_mut(&key.into()) {
            blocks.extend(stored);
        }
    }

    /// Gives what is unset its default, even in an object that starts as a copy.
    pub fn take_defaults(&mut self) {
        self.inherits = false;
    }

    /// All that the state has of these blocks counts as configured, and so goes if it is not
    /// written. An import is left alone until its first update.
    pub fn manage<T: Field>(&mut self, blocks: Key<M, T>) {
        let is_block = |entry: &String| lies_in(entry, blocks.name());
        if let Some(configured) = &mut self.configured
            && !configured.iter().any(is_block)
        {
            configured.extend(stated(M::schema(), &self.prior_object).into_iter().filter(is_block));
        }
    }

    /// The same, once the user writes any of these blocks.
    pub fn manage_once_written<T: Field>(&mut self, blocks: Key<M, T>) {
        if self.config().is_set(blocks) {
            self.manage(blocks);
        }
    }

    /// While the user writes none of these blocks, none counts as removed.
    pub fn leave_alone_unless_written<T: Field>(&mut self, blocks: Key<M, T>) {
        let is_written = self.config().is_set(blocks);
        if let Some(configured) = self.configured.as_mut().filter(|_| !is_written) {
            configured.retain(|entry| !lies_in(entry, blocks.name()));
        }
    }

    /// Plans no change to a field of an object that exists.
    pub fn keep<T: Field>(&mut self, key: Key<M, T>) {
        if self.prior.is_some() {
            self.insert(key.name(), self.prior_object.get(key.name()).clone());
        }
    }

    /// Makes blocks `optional, computed`: if none is written, the provider chooses them.
    pub fn leave_to_provider(&mut self, blocks: &str) {
        if matches!(self.config.get(blocks), Value::List(it) | Value::Set(it) if it.is_empty()) {
            self.insert(
                blocks,
                self.prior
                    .as_ref()
                    .map_or(Value::Unknown, |_| self.prior_object.get(blocks).clone()),
            );
        }
    }

    /// Takes `""` and `[]` in an `optional, computed` field as if nothing were written.
    pub fn take_blank_as_unset(&mut self) {
        self.config = without_blanks(M::schema(), &self.config);
    }

    fn insert(&mut self, name: &str, value: Value) {
        if let Value::Map(fields) = &mut self.config {
            fields.insert(name.to_owned(), value);
        }
    }
}

fn without_blanks(schema: &Schema, config: &Value) -> Value {
    schema.object(|attribute| match (config.get(attribute.name), &attribute.shape) {
        // Elements of a set could become equal, and merge.
        (value, &Shape::Nested(nesting, inner)) if nesting != Nesting::Set => {
            nesting.map(value, |_, element| without_blanks(inner, element))
        }
        (Value::String(text), _) if attribute.computed && text.is_empty() => Value::Null,
        (Value::List(it) | Value::Set(it), _) if attribute.computed && it.is_empty() => Value::Null,
        (value, _) => value.clone(),
    })
}

fn lies_in(entry: &str, blocks: &str) -> bool {
    entry.split_once('[').is_some_and(|(name, _)| name == blocks)
}
