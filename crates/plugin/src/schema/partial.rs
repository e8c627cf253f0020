use std::marker::PhantomData;

use super::{Field, Key, Model, Shape};
use crate::{Path, Value};

/// A view of a model in which any part may still be unknown.
pub struct Partial<'a, M> {
    object: &'a Value,
    path: Path,
    model: PhantomData<M>,
}

/// A field that holds models.
pub trait Holds: Field {
    type Inner: Model;
}

impl<M: Model> Holds for M {
    type Inner = M;
}

impl<M: Model> Holds for Option<M> {
    type Inner = M;
}

impl<M: Model> Holds for Vec<M> {
    type Inner = M;
}

impl<'a, M: Model> Partial<'a, M> {
    pub(crate) fn new(object: &'a Value) -> Self {
        Self { object, path: Path::default(), model: PhantomData }
    }

    /// The whole model, if nothing in it is unknown.
    pub fn known(&self) -> Option<M> {
        self.object.is_wholly_known().then(|| M::from_object(self.object).ok()).flatten()
    }

    /// Whether every field but this one is wholly known.
    pub fn is_known_but<T: Field>(&self, key: Key<M, T>) -> bool {
        let mut others = M::schema().attributes.iter().filter(|it| it.name != key.name());
        others.all(|it| self.object.get(it.name).is_wholly_known())
    }

    /// One field, if it is wholly known and valid.
    pub fn get<T: Field>(&self, key: Key<M, T>) -> Option<T> {
        let known = self.object.get(key.name()).is_wholly_known();
        known.then(|| key.decode(self.object).ok()).flatten()
    }

    /// One optional field, if it is set, wholly known and valid.
    pub fn value<T: Field>(&self, key: Key<M, Option<T>>) -> Option<T> {
        self.get(key).flatten()
    }

    /// The items of a list that are known and valid, each in its place.
    pub fn items<T: Field>(&self, key: Key<M, Option<Vec<T>>>) -> Vec<Option<T>> {
        let Value::List(items) = self.object.get(key.name()) else { return Vec::new() };
        items.iter().map(|it| it.is_wholly_known().then(|| T::decode(it).ok())?).collect()
    }

    /// Whether the field has a value, or may get one.
    pub fn is_set<T: Field>(&self, key: Key<M, T>) -> bool {
        let value = self.object.get(key.name());
        !value.is_null() && *value != key.attribute().absent()
    }

    pub fn path<T: Field>(&self, key: Key<M, T>) -> Path {
        self.path.attribute(key.name())
    }

    /// The nested objects in a field. There are none while their number is unknown.
    pub fn nested<T: Holds>(&self, key: Key<M, T>) -> Vec<Partial<'a, T::Inner>> {
        let Shape::Nested(nesting, _) = key.attribute().shape else { return Vec::new() };
        let path = self.path(key);
        (nesting.elements(self.object.get(key.name())).into_iter())
            .map(|(step, object)| Partial {
                object,
                path: step.map_or_else(|| path.clone(), |step| path.then(step)),
                model: PhantomData,
            })
            .collect()
    }
}
