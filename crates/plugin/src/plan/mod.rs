//! Planning, in one fixed order: the declarations first, then the resource's own hook.

pub(crate) mod engine;
mod habits;
mod intent;
pub(crate) mod reconcile;
#[cfg(test)]
mod tests;
pub(crate) mod undecided;

pub use habits::{Sdk, Unset};
pub use intent::Intent;

use crate::{Field, Key, Model, Partial, Path, Value};

/// The change that the declarations call for. A resource's hook may refine it.
pub struct Plan<M> {
    pub(crate) config: Value,
    pub(crate) prior: Option<M>,
    pub(crate) outcome: engine::Outcome,
    pub(crate) prior_object: Value,
    pub(crate) configured: engine::Configured,
}

impl<M: Model> Plan<M> {
    /// The refreshed state. There is none when the object is to be created.
    pub fn prior(&self) -> Option<&M> {
        self.prior.as_ref()
    }

    pub fn config(&self) -> Partial<'_, M> {
        Partial::new(&self.config)
    }

    pub fn planned(&self) -> Partial<'_, M> {
        Partial::new(&self.outcome.planned)
    }

    /// The planned model with `None` for each unknown, unless a required value is unknown.
    pub fn planned_so_far(&self) -> Option<M> {
        M::from_object(&self.outcome.planned.unknowns_as_null()).ok()
    }

    /// Whether an existing object is to be changed in place.
    pub fn is_update(&self) -> bool {
        self.prior.is_some() && self.outcome.changed && self.outcome.replace.is_empty()
    }

    pub fn is_replacement(&self) -> bool {
        !self.outcome.replace.is_empty()
    }

    /// Whether a field differs from its prior value, or may turn out to.
    pub fn may_change<T: Field>(&self, key: Key<M, T>) -> bool {
        self.outcome.planned.get(key.name()) != self.prior_object.get(key.name())
    }

    /// With [`Unset::LeaveAlone`]: whether the user set a field at the last apply, and no longer does.
    pub fn is_removed<T: Field>(&self, key: Key<M, T>) -> bool {
        self.configured.contains(key.name()) && !self.config().is_set(key)
    }

    /// Chooses the value of a computed field.
    pub fn set<T: Field>(&mut self, key: Key<M, T>, value: &T) {
        self.put(&key.into(), key.encode(value).1);
    }

    /// Chooses the value of a computed field inside a block.
    pub fn set_nested(&mut self, path: &Path, value: &impl Field) {
        self.put(path, value.encode());
    }

    /// Leaves a computed field, at any depth, to the apply.
    pub fn set_unknown(&mut self, path: impl Into<Path>) {
        let path = path.into();
        // By the strict rules, a plan has just the blocks that are written.
        let mut blocks = M::schema().attributes.iter().filter(|it| it.is_block());
        self.outcome.relaxed |= blocks.any(|it| path == Path::default().attribute(it.name));
        self.put(&path, Value::Unknown);
    }

    /// Replaces the object because of the change at `path`.
    pub fn replace(&mut self, path: impl Into<Path>) {
        self.outcome.replace.push(path.into());
    }

    /// Takes back the replacement that the declarations ask for because of this field.
    pub fn change_in_place<T: Field>(&mut self, key: Key<M, T>) {
        let field = Path::from(key);
        self.outcome.replace.retain(|path| !path.0.starts_with(&field.0));
    }

    fn put(&mut self, path: &Path, value: Value) {
        let slot = self.outcome.planned.at_mut(path).expect("the path lies in the planned object");
        self.outcome.changed |= *slot != value;
        *slot = value;
    }
}
