use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// What a service returned. Clouds differ in their extensions, so any field may be absent.
/// It can hold secrets, so there is no `Debug`.
#[derive(Clone, Default)]
pub struct Object(pub Value);

impl Object {
    /// A field, or its type's zero value if it is absent or null.
    pub fn field<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        T::deserialize(&self.0[name]).unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap_or_default()
    }

    pub fn id(&self) -> &str {
        self.text("id")
    }

    pub fn child(&self, name: &str) -> Self {
        Self(self.0[name].clone())
    }

    pub fn children(&self, name: &str) -> Vec<Self> {
        self.0[name].as_array().into_iter().flatten().cloned().map(Self).collect()
    }

    /// One field of each object in a list.
    pub fn each(&self, list: &str, name: &str) -> Vec<String> {
        self.children(list).iter().map(|child| child.field(name)).collect()
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}
