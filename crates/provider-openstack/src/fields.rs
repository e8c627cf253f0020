//! Field types, and how fields travel to and from the services' JSON.
//!
//! The official provider's SDK cannot tell null from an empty value, and its state holds either.
//! So an argument's default here is its type's empty value.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value as Json, json};
use slipway_openstack_server::entries::{self, without_empty};
use slipway_plugin::{
    Context, Diagnostic, Field, Key, Model, Partial, Result, Set, Shape, Type, Value, describe,
};

pub(crate) type Map = BTreeMap<String, String>;

pub const NO_LIST: Value = Value::List(Vec::new());
pub const NO_SET: Value = Value::Set(Vec::new());
pub const NO_MAP: Value = Value::Map(BTreeMap::new());

/// The text of an optional field, which is empty if there is none.
pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

/// An argument whose empty default means that it is not set.
pub fn filled(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// A field with a counterpart in JSON. Whatever is absent there reads as empty.
pub(crate) trait Wire {
    fn to_json(&self) -> Json;
    fn from_json(json: &Json) -> Self;
}

macro_rules! through_serde {
    ($($ty:ty),*) => {$(
        impl Wire for $ty {
            fn to_json(&self) -> Json {
                json!(self)
            }

            fn from_json(json: &Json) -> Self {
                serde::Deserialize::deserialize(json).unwrap_or_default()
            }
        }
    )*};
}

through_serde!(String, bool, u32, u64, i64, f64);

impl Wire for Map {
    fn to_json(&self) -> Json {
        json!(self)
    }

    fn from_json(json: &Json) -> Self {
        entries::read(json)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn to_json(&self) -> Json {
        self.as_ref().map_or(Json::Null, T::to_json)
    }

    fn from_json(json: &Json) -> Self {
        Some(T::from_json(json))
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn to_json(&self) -> Json {
        self.iter().map(T::to_json).collect()
    }

    fn from_json(json: &Json) -> Self {
        json.as_array().into_iter().flatten().map(T::from_json).collect()
    }
}

impl<T: Wire> Wire for Set<T> {
    fn to_json(&self) -> Json {
        let mut items: Vec<_> = self.0.iter().map(T::to_json).collect();
        items.sort_by_cached_key(Json::to_string);
        items.into()
    }

    fn from_json(json: &Json) -> Self {
        Self(Wire::from_json(json))
    }
}

/// A model some of whose fields the service holds just as they are.
pub(crate) trait Mirror {
    fn mirrored(&self) -> Json;
    fn reflect(&mut self, json: &Json);
}

/// Lists those fields, each with its JSON key if that is not its name.
macro_rules! mirror {
    (@key $field:ident) => { stringify!($field) };
    (@key $field:ident $key:literal) => { $key };
    ($model:ty: $($field:ident $(as $key:literal)?),* $(,)?) => {
        const _: () = {
            use serde_json::Value as Json;
            use $crate::fields::{Mirror, Wire};

            impl Mirror for $model {
                fn mirrored(&self) -> Json {
                    Json::from_iter([$((mirror!(@key $field $($key)?), self.$field.to_json())),*])
                }

                fn reflect(&mut self, json: &Json) {
                    $(self.$field = Wire::from_json(&json[mirror!(@key $field $($key)?)]);)*
                }
            }
        };
    };
}
pub(super) use mirror;

/// A mirrored block.
impl<T: Mirror + Default> Wire for T {
    fn to_json(&self) -> Json {
        without_empty(self.mirrored())
    }

    fn from_json(json: &Json) -> Self {
        let mut block = T::default();
        block.reflect(json);
        block
    }
}

/// The fields that an update must send, if there are any. Null leaves a field alone.
pub fn changes(mut wanted: Json, prior: &Json) -> Option<Json> {
    let fields = wanted.as_object_mut()?;
    fields.retain(|name, value| !value.is_null() && *value != prior[name]);
    (!fields.is_empty()).then_some(wanted)
}

/// Declares a string that is compared in a normal form.
macro_rules! normalised {
    ($(#[$doc:meta])* $name:ident, $normalise:expr) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq)]
        pub(crate) struct $name(pub String);

        impl Field for $name {
            fn shape() -> Shape {
                Shape::Leaf(Type::String)
            }

            fn decode(value: &Value) -> Result<Self> {
                match String::decode(value)? {
                    text if text.is_empty() => Ok(Self(text)),
                    text => $normalise(&text).map(Self).map_err(|expected: &str| {
                        Diagnostic::invalid(format!("{text:?} is not {expected}."))
                    }),
                }
            }

            fn encode(&self) -> Value {
                self.0.encode()
            }
        }

        impl Wire for $name {
            fn to_json(&self) -> Json {
                self.0.to_json()
            }

            fn from_json(json: &Json) -> Self {
                let text = String::from_json(json);
                Self($normalise(&text).unwrap_or(text))
            }
        }
    };
}

normalised!(
    /// An IP address, with or without a prefix length.
    Address,
    |text: &str| {
        let address = text.parse::<IpAddr>().map(|it| it.to_string());
        address.or_else(|_| text.parse::<IpNet>().map(|it| it.to_string())).or(Err("an IP address"))
    }
);
normalised!(
    /// A range of addresses. A bare address is a range of one.
    Prefix,
    |text: &str| {
        let range = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(Into::into));
        range.map(|it| it.trunc().to_string()).or(Err("a range like 10.0.0.0/24"))
    }
);
normalised!(Mac, |text: &str| Ok::<_, &str>(text.to_lowercase().replace('-', ":")));
normalised!(JsonObject, |text: &str| {
    // The official provider stores a profile that it may not read as "null".
    let object = serde_json::from_str::<Option<BTreeMap<String, Json>>>(text);
    let mut object = json!(object.or(Err("a JSON object"))?.unwrap_or_default());
    object.sort_all_objects();
    Ok::<_, &str>(if entries::is_empty(&object) { String::new() } else { object.to_string() })
});
normalised!(
    /// A word that may be written in either case.
    Keyword,
    |text: &str| Ok::<_, &str>(text.to_lowercase())
);

impl Keyword {
    pub fn check(&self, choices: &[&str]) -> Result<(), String> {
        match choices.contains(&&*self.0) {
            true => Ok(()),
            false => Err(format!("{:?} is not one of {}.", self.0, describe(choices))),
        }
    }
}

/// Adds `value_specs` to a request's fields. They are all text, so `"true"` stands for true.
pub fn with_value_specs(mut fields: Json, specs: &Map) -> Json {
    for (name, text) in specs {
        fields[name] = text.parse::<bool>().map_or_else(|_| text.as_str().into(), Json::from);
    }
    fields
}

pub fn is_empty_value(value: &Value) -> bool {
    [Value::Null, "".into(), false.into(), 0.into(), NO_LIST, NO_SET, NO_MAP].contains(value)
}

/// Whether an argument is known to hold something other than its type's empty value.
pub fn is_filled<M: Model, T: Field>(config: &Partial<'_, M>, key: Key<M, T>) -> bool {
    config.get(key).is_some_and(|value| !is_empty_value(&value.encode()))
}

/// Warns of what the official provider takes too, though it does nothing.
pub fn report_pointless<M: Model, T: Field>(key: Key<M, T>, why: &str, cx: &Context) {
    cx.report(Diagnostic::warning(format!("`{}` has no effect", key.name()), why).at(key));
}

pub fn report_extra_hints<M: Model, T>(config: &Partial<'_, M>, key: Key<M, Set<T>>, cx: &Context)
where
    Set<T>: Field,
{
    if config.get(key).is_some_and(|hints| hints.0.len() > 1) {
        let detail = "Put all hints in one block.";
        cx.report(Diagnostic::warning("Only one `scheduler_hints` block is used", detail).at(key));
    }
}

/// Reports arguments that exclude each other.
macro_rules! exclusive {
    ($config:expr, $cx:expr, $($key:expr),+) => {{
        use $crate::fields::{is_filled, report_clash};
        report_clash(&[$(($key.name(), is_filled($config, $key))),+], $cx)
    }};
}
pub(super) use exclusive;

pub fn report_clash(arguments: &[(&str, bool)], cx: &Context) {
    let mut set = arguments.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name);
    if let (Some(first), Some(second)) = (set.next(), set.next()) {
        let detail = format!("`{first}` and `{second}` cannot both be set. Remove one of them.");
        cx.report(
            Diagnostic::invalid(detail).at(slipway_plugin::Path::default().attribute(second)),
        );
    }
}
