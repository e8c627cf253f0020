//! Resource pools.

mod rename;
mod resource;

pub(crate) use resource::Pool;
