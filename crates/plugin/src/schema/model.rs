use std::marker::PhantomData;

use super::{Attribute, Field, Nesting, Placement, Schema, Shape};
use crate::path::{Path, Step};
use crate::{Result, Value};

/// An object whose fields are declared once, by `#[derive(Model)]`.
///
/// A field's doc comment is its documentation, and its type is its validation. It is required
/// unless it is an `Option` or has a default. `#[tf(...)]` adds:
///
/// | Option | Meaning |
/// |---|---|
/// | `default = 1` | Planned when the user sets nothing. |
/// | `computed` | An output. An update keeps its value. |
/// | `optional, computed` | The user may set it; otherwise the provider chooses. |
/// | `volatile` | With `computed`: any update may change it. |
/// | `replace` | A change replaces the resource. |
/// | `sensitive` | Hidden in plans. A `SecretString` always is. |
/// | `write_only` | Reaches create and update, but neither plan nor state. |
/// | `one_of = &["a", "b"]`, `range = 1..=9`, `check = function` | Limits on what the user may set. |
/// | `block` | Written as blocks and stored as a list. An `Option` allows one. |
/// | `single_block` | Written as one block and stored as an object. |
/// | `block_or_list` | Written as blocks, or as a list of whole objects. `[]` keeps none. |
/// | `key = "name"` | Elements are matched by that attribute, not by position. |
/// | `max_items = 4` | The most blocks or elements allowed. |
/// | `deprecated = "advice"` | Setting it warns. |
/// | `local` | A setting of the provider's own, which [`Unset::LeaveAlone`](crate::Unset) skips. |
/// | `unrecorded` | `local`, and import cannot learn it: setting it afterwards is no change. |
/// | `masked = "***"` | What import reads instead of the value: setting it afterwards is no change. |
///
/// The derive also makes a [`Key`] constant for each field, named in upper case.
pub trait Model: Sized + Send + Sync + 'static {
    fn schema() -> &'static Schema;
    fn from_object(object: &Value) -> Result<Self>;
    fn to_object(&self) -> Value;

    /// Builds a model from some of its fields, each from [`Key::encode`]. The others are unset.
    fn from_fields<const N: usize>(fields: [(String, Value); N]) -> Result<Self> {
        Self::from_object(&Value::Map(fields.into()))
    }

    /// A copy in which each field that is `None` has its declared default.
    fn or_defaults(&self) -> Self {
        let object = Self::schema().with_defaults(&self.to_object(), |_| true);
        Self::from_object(&object).expect("the defaults suit their fields")
    }
}

impl<M: Model> Field for M {
    fn shape() -> Shape {
        Shape::Nested(Nesting::Single, M::schema())
    }

    fn decode(value: &Value) -> Result<Self> {
        match value {
            Value::Map(_) => M::from_object(value),
            other => Err(super::field::unexpected::<Self>(other)),
        }
    }

    fn encode(&self) -> Value {
        self.to_object()
    }
}

/// Names the field of type `T` in model `M`.
pub struct Key<M, T> {
    position: usize,
    types: PhantomData<fn(M) -> T>,
}

impl<M, T> Clone for Key<M, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M, T> Copy for Key<M, T> {}

impl<M: Model, T: Field> Key<M, T> {
    #[doc(hidden)]
    pub const fn at(position: usize) -> Self {
        Self { position, types: PhantomData }
    }

    pub(crate) fn attribute(self) -> &'static Attribute {
        &M::schema().attributes[self.position]
    }

    pub fn name(self) -> &'static str {
        self.attribute().name
    }

    /// The declared default.
    ///
    /// # Panics
    /// If the field is required.
    pub fn default(self) -> T {
        let default = self.attribute().default.as_ref().unwrap_or(&Value::Null);
        T::decode(default).expect("the default suits the field's type")
    }

    #[doc(hidden)]
    pub fn decode(self, object: &Value) -> Result<T> {
        let attribute = self.attribute();
        let decoded = match (object.get(attribute.name), attribute.placement) {
            (list, Placement::BlockInList) => {
                T::decode(list.items().first().unwrap_or(&Value::Null))
                    .map_err(|error| error.under(Step::Index(0)))
            }
            (Value::Null, _) if T::NULLABLE => T::decode(&Value::Null),
            (Value::Null, Placement::Block) => T::decode(&attribute.absent()),
            (Value::Null, Placement::BlockOrList) => T::decode(&Value::List(Vec::new())),
            (Value::Null, _) => T::decode(attribute.default.as_ref().unwrap_or(&Value::Null)),
            (value, _) => T::decode(value),
        };
        decoded.map_err(|error| error.at(self))
    }

    /// The field as an entry of its object.
    pub fn encode(self, field: &T) -> (String, Value) {
        let value = match (field.encode(), self.attribute().placement) {
            (Value::Null, Placement::BlockInList) => Value::List(Vec::new()),
            (object, Placement::BlockInList) => Value::List(vec![object]),
            (value, _) => value,
        };
        (self.name().to_owned(), value)
    }
}

impl<M: Model, T: Field> From<Key<M, T>> for Path {
    fn from(key: Key<M, T>) -> Self {
        Self::default().attribute(key.name())
    }
}
