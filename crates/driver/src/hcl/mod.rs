//! From a folder's `.tf` files to the values that a provider is sent.

mod config;
mod decode;
mod eval;
mod functions;

pub use config::{Declared, Module, ResourceMode};
pub use decode::decode;
pub use eval::{Bindings, Globals};
