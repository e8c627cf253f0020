use crate::path::Step;
use crate::schema::validate;
use crate::value::msgpack;
use crate::{Diagnostic, Field, Function, Result, Schema, Type, Value, protocol as pb, secrets};

pub struct AnyFunction {
    pub parameters: &'static Schema,
    pub returns: Type,
    run: fn(&Value) -> Result<Value>,
}

impl AnyFunction {
    pub fn of<F: Function>() -> Self {
        Self {
            parameters: F::schema(),
            returns: F::Output::shape().ty(),
            run: |arguments| Ok(F::from_object(arguments)?.call()?.encode()),
        }
    }

    pub fn call(&self, arguments: &[pb::Encoded]) -> Result<Value> {
        let decoded = self.parameters.attributes.iter().zip(arguments).map(|(parameter, given)| {
            let value = match given.msgpack.as_slice() {
                // How OpenTofu sends null.
                [] => Value::Null,
                bytes => msgpack::decode(bytes, &parameter.shape.ty())?,
            };
            Ok((parameter.name.to_owned(), value))
        });
        let arguments = Value::Map(decoded.collect::<Result<_>>()?);
        secrets::seen().learn(self.parameters, &arguments);
        let found = validate::configuration(self.parameters, &arguments);
        match found.into_iter().find(|diagnostic| diagnostic.is_error) {
            Some(error) => Err(error),
            None => (self.run)(&arguments),
        }
    }

    /// The position of the argument that an error points at.
    pub fn blamed_argument(&self, error: &Diagnostic) -> Option<usize> {
        let Some(Step::Attribute(name)) = error.path.0.first() else { return None };
        self.parameters.attributes.iter().position(|parameter| parameter.name == name)
    }
}
