//! Runs a provider's typed code on the CLI's untyped values.

mod data_source;
mod function;
mod resource;

use std::marker::PhantomData;

pub use data_source::AnyDataSource;
pub use function::AnyFunction;
pub use resource::{AnyResource, Change};

use crate::schema::validate;
use crate::{Context, Model, Partial, Value};

/// Stands for the type `T` behind a trait object.
pub struct Typed<T>(pub PhantomData<T>);

/// Checks the declarations, and then, if they hold, the type's own rules.
pub fn check<M: Model>(config: &Value, cx: &Context, own_rules: fn(&Partial<'_, M>, &Context)) {
    validate::configuration(M::schema(), config).into_iter().for_each(|found| cx.report(found));
    if !cx.has_errors() {
        own_rules(&Partial::new(config), cx);
    }
}
