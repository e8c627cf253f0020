//! The Rust types that a field may have.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::{Nesting, Shape};
use crate::path::Step;
use crate::{Diagnostic, Number, Result, Type, Value};

/// A type that converts to and from a known [`Value`].
///
/// Decoding is the validation. Two values mean the same when they encode alike after decoding,
/// and the engine then keeps the user's spelling.
pub trait Field: Sized {
    const NULLABLE: bool = false;
    const SENSITIVE: bool = false;

    fn shape() -> Shape;
    fn decode(value: &Value) -> Result<Self>;
    fn encode(&self) -> Value;

    /// Checks as much of a value as is known.
    fn check(value: &Value) -> Result<()> {
        if value.is_wholly_known() { Self::decode(value).map(drop) } else { Ok(()) }
    }
}

pub(super) fn unexpected<T: Field>(value: &Value) -> Diagnostic {
    match value {
        Value::Null => Diagnostic::invalid("A value is required here, and null is not one."),
        _ => T::shape().ty().mismatch(),
    }
}

/// Implements `Field` for a type held in one variant of `Value`.
macro_rules! primitive {
    ($rust:ty, $variant:ident, $decode:expr, $encode:expr $(, $sensitive:literal)?) => {
        impl Field for $rust {
            $(const SENSITIVE: bool = $sensitive;)?

            fn shape() -> Shape {
                Shape::Leaf(Type::$variant)
            }

            fn decode(value: &Value) -> Result<Self> {
                match value {
                    Value::$variant(inner) => $decode(inner),
                    other => Err(unexpected::<Self>(other)),
                }
            }

            fn encode(&self) -> Value {
                $encode(self)
            }
        }
    };
}

primitive!(bool, Bool, |flag: &bool| Ok(*flag), |flag: &bool| Value::Bool(*flag));
primitive!(String, String, |text: &String| Ok(text.clone()), |text: &str| Value::from(text));
primitive!(Number, Number, |n: &Number| Ok(n.clone()), |n: &Number| Value::Number(n.clone()));
primitive!(i64, Number, |n| whole(n, i64::MIN, i64::MAX), |n: &i64| Value::from(*n));
primitive!(u32, Number, |n| whole(n, 0, u32::MAX), |n: &u32| Value::from(i64::from(*n)));
primitive!(u64, Number, |n| whole(n, 0, u64::MAX), |n: &u64| Value::Number((*n).into()));
primitive!(f64, Number, |n: &Number| Ok(n.nearest_float()), |n: &f64| {
    Number::from_typed_float(*n).map_or(Value::Null, Value::Number)
});
primitive!(
    SecretString,
    String,
    |text: &String| Ok(text.clone().into()),
    |secret: &SecretString| Value::from(secret.expose_secret()),
    true
);
primitive!(Duration, String, duration, |duration: &Duration| {
    Value::String(format!("{}s", duration.as_secs_f64()))
});

fn whole<T: TryFrom<i128> + Display>(number: &Number, least: T, most: T) -> Result<T> {
    number.as_integer().and_then(|integer| T::try_from(integer).ok()).ok_or_else(|| {
        Diagnostic::invalid(format!("{number} is not a whole number from {least} to {most}."))
    })
}

fn duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).map_err(|_| {
        Diagnostic::invalid(format!(
            "{text:?} is not a duration. Write a number with a unit, such as \"90s\" or \"1h30m\"."
        ))
    })
}

/// A string that must parse as `T`. The parser's error is shown to the user as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parsed<T>(pub T);

impl<T: FromStr<Err: Display> + Display> Field for Parsed<T> {
    fn shape() -> Shape {
        Shape::Leaf(Type::String)
    }

    fn decode(value: &Value) -> Result<Self> {
        String::decode(value)?.parse().map(Self).map_err(Diagnostic::invalid)
    }

    fn encode(&self) -> Value {
        Value::String(self.to_string())
    }
}

impl<T> Deref for Parsed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Display> Display for Parsed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A field of any type.
impl Field for Value {
    const NULLABLE: bool = true;

    fn shape() -> Shape {
        Shape::Leaf(Type::Dynamic)
    }

    fn decode(value: &Value) -> Result<Self> {
        Ok(value.clone())
    }

    fn encode(&self) -> Value {
        self.clone()
    }
}

impl<T: Field> Field for Option<T> {
    const NULLABLE: bool = true;
    const SENSITIVE: bool = T::SENSITIVE;

    fn shape() -> Shape {
        T::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        (!value.is_null()).then(|| T::decode(value)).transpose()
    }

    fn encode(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::encode)
    }

    fn check(value: &Value) -> Result<()> {
        if value.is_null() { Ok(()) } else { T::check(value) }
    }
}

fn collection<T: Field>(nesting: Nesting, of: fn(Box<Type>) -> Type) -> Shape {
    match T::shape() {
        Shape::Nested(Nesting::Single, schema) => Shape::Nested(nesting, schema),
        element => Shape::Leaf(of(Box::new(element.ty()))),
    }
}

fn each_item<T>(items: &[Value], convert: fn(&Value) -> Result<T>) -> Result<Vec<T>> {
    let convert = |(index, item)| convert(item).map_err(|error| error.under(Step::Index(index)));
    items.iter().enumerate().map(convert).collect()
}

impl<T: Field> Field for Vec<T> {
    const SENSITIVE: bool = T::SENSITIVE;

    fn shape() -> Shape {
        collection::<T>(Nesting::List, Type::List)
    }

    fn decode(value: &Value) -> Result<Self> {
        match value {
            Value::List(items) => each_item(items, T::decode),
            other => Err(unexpected::<Self>(other)),
        }
    }

    fn encode(&self) -> Value {
        Value::List(self.iter().map(T::encode).collect())
    }

    fn check(value: &Value) -> Result<()> {
        each_item(value.items(), T::check).map(drop)
    }
}

/// A collection without order or repeats.
#[derive(Debug, Clone, Default)]
pub struct Set<T>(pub Vec<T>);

impl<T: Field> Field for Set<T> {
    const SENSITIVE: bool = T::SENSITIVE;

    fn shape() -> Shape {
        collection::<T>(Nesting::Set, Type::Set)
    }

    fn decode(value: &Value) -> Result<Self> {
        match value {
            Value::Set(items) => items.iter().map(T::decode).collect::<Result<_>>().map(Self),
            other => Err(unexpected::<Self>(other)),
        }
    }

    fn encode(&self) -> Value {
        Value::set(self.0.iter().map(T::encode))
    }

    fn check(value: &Value) -> Result<()> {
        value.items().iter().try_for_each(T::check)
    }
}

impl<T: Field> Field for BTreeMap<String, T> {
    const SENSITIVE: bool = T::SENSITIVE;

    fn shape() -> Shape {
        collection::<T>(Nesting::Map, Type::Map)
    }

    fn decode(value: &Value) -> Result<Self> {
        let Value::Map(entries) = value else { return Err(unexpected::<Self>(value)) };
        let entry = |(key, item): (&String, _)| match T::decode(item) {
            Ok(item) => Ok((key.clone(), item)),
            Err(error) => Err(error.under(Step::Key(key.clone()))),
        };
        entries.iter().map(entry).collect()
    }

    fn encode(&self) -> Value {
        Value::Map(self.iter().map(|(key, item)| (key.clone(), item.encode())).collect())
    }
}
