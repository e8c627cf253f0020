use crate::{Attribute, Diagnostic, Model, Result, Sdk, Shape, Value};

/// A resource's state as it was saved.
pub struct Stored<'a> {
    pub type_name: &'a str,
    pub version: i64,
    pub(crate) json: &'a [u8],
    /// Of the type that opens it.
    pub(crate) sdk: Sdk,
}

impl Stored<'_> {
    /// Reads the state as a model, which for an old version is a frozen copy of its declaration.
    /// Attributes that the model lacks are dropped.
    pub fn decode<M: Model>(&self) -> Result<M> {
        self.value(M::schema()).and_then(|state| M::from_object(&state)).map_err(|error| {
            // With its path, the CLI would blame a line of the configuration.
            let place = match error.path.to_string().as_str() {
                "" => String::new(),
                path => format!(" at `{path}`"),
            };
            let (name, cause) = (self.type_name, error.detail);
            let detail = format!("The saved state of this `{name}` cannot be read{place}: {cause}");
            Diagnostic::error("Unreadable state", detail)
        })
    }

    pub(crate) fn value(&self, schema: &crate::Schema) -> Result<Value> {
        let state = crate::value::json::decode(self.json, &schema.ty())?;
        if self.sdk == Sdk::Framework {
            return Ok(state);
        }
        Ok(schema.transform(&state, &without_leavings))
    }
}

/// The legacy SDK stores `""` or 0 for what is unset, whatever it is to hold, and null for a block
/// that is empty or that its provider could not read. The refresh reads what the object really has.
fn without_leavings(attribute: &Attribute, value: Value) -> Value {
    match (&attribute.shape, value) {
        (Shape::Nested(_, inner), Value::List(blocks)) => {
            let is_whole = |block: &Value| {
                let mut required = inner.attributes.iter().filter(|it| it.is_required());
                required.all(|it| !block.get(it.name).is_null())
            };
            let or_empty = |block: Value| match block {
                Value::Null => inner.object(Attribute::absent),
                block => block,
            };
            Value::List(blocks.into_iter().filter(is_whole).map(or_empty).collect())
        }
        (Shape::Leaf(_), value) if (attribute.check_type)(&value).is_err() => Value::Null,
        (_, value) => value,
    }
}
