//! The crate's tests. They live inside it because the patch generator and the schema check walk the
//! private schema.

mod arbitrary;
mod changes;
mod credentials;
mod differential;
mod findings;
mod generation;
mod limits;
mod patches;
mod schemas;
mod schematics;
mod support;
