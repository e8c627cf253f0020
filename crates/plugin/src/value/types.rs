use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

/// A Terraform type constraint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Type {
    Bool,
    Number,
    String,
    Dynamic,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Type>),
}

impl Type {
    pub fn to_json(&self) -> Json {
        match self {
            Self::Bool => json!("bool"),
            Self::Number => json!("number"),
            Self::String => json!("string"),
            Self::Dynamic => json!("dynamic"),
            Self::List(element) => json!(["list", element.to_json()]),
            Self::Set(element) => json!(["set", element.to_json()]),
            Self::Map(element) => json!(["map", element.to_json()]),
            Self::Tuple(elements) => {
                json!(["tuple", elements.iter().map(Self::to_json).collect::<Json>()])
            }
            Self::Object(attributes) => {
                let attributes = attributes.iter().map(|(name, ty)| (name.as_str(), ty.to_json()));
                json!(["object", attributes.collect::<Json>()])
            }
        }
    }

    pub(crate) fn to_wire(&self) -> Vec<u8> {
        self.to_json().to_string().into_bytes()
    }

    pub fn from_wire(bytes: &[u8]) -> Option<Self> {
        Self::from_json(&serde_json::from_slice(bytes).ok()?)
    }

    fn from_json(json: &Json) -> Option<Self> {
        let inner = &json[1];
        Some(match json.as_str().or(json[0].as_str())? {
            "bool" => Self::Bool,
            "number" => Self::Number,
            "string" => Self::String,
            "dynamic" => Self::Dynamic,
            "list" => Self::List(Box::new(Self::from_json(inner)?)),
            "set" => Self::Set(Box::new(Self::from_json(inner)?)),
            "map" => Self::Map(Box::new(Self::from_json(inner)?)),
            "tuple" => {
                Self::Tuple(inner.as_array()?.iter().map(Self::from_json).collect::<Option<_>>()?)
            }
            "object" => Self::Object(
                (inner.as_object()?.iter())
                    .map(|(name, ty)| Some((name.clone(), Self::from_json(ty)?)))
                    .collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }

    /// The type as the registry's documentation writes it.
    pub(crate) fn label(&self) -> String {
        match self {
            Self::Bool => "Boolean".into(),
            Self::Number => "Number".into(),
            Self::String => "String".into(),
            Self::Dynamic => "Dynamic".into(),
            Self::List(element) => format!("List of {}", element.label()),
            Self::Set(element) => format!("Set of {}", element.label()),
            Self::Map(element) => format!("Map of {}", element.label()),
            Self::Tuple(_) => "Tuple".into(),
            Self::Object(_) => "Object".into(),
        }
    }

    pub(crate) fn mismatch(&self) -> crate::Diagnostic {
        crate::Diagnostic::invalid(format!("Expected a value of type {}.", self.label()))
    }
}
