//! What a declaration turns into: attributes, typed fields, and checks of a configuration.

mod declare;
mod field;
pub(crate) mod mocked;
mod model;
mod partial;
mod shape;
pub(crate) mod validate;
pub(crate) mod wire;

pub use declare::{check_as, describe};
pub use field::{Field, Parsed, Set};
pub use model::{Key, Model};
pub use partial::Partial;
pub use shape::{Attribute, Nesting, Schema, Shape};
pub(crate) use shape::{Placement, Rule};
