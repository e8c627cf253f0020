use std::collections::BTreeMap;
use std::marker::PhantomData;

use crate::lifecycle::{AnyDataSource, AnyFunction, AnyResource, Typed};
use crate::{Context, DataSource, Diagnostic, Function, Resource, Result};

pub(crate) type Named<T> = BTreeMap<&'static str, Box<T>>;

/// The types of one provider. A type may be added under several names.
pub struct Registry<P> {
    pub(crate) resources: Named<dyn AnyResource<P>>,
    pub(crate) data_sources: Named<dyn AnyDataSource<P>>,
    pub(crate) ephemeral_resources: Named<dyn AnyDataSource<P>>,
    pub(crate) functions: BTreeMap<&'static str, AnyFunction>,
}

impl<P> Registry<P> {
    pub(crate) fn empty() -> Self {
        Self {
            resources: Named::new(),
            data_sources: Named::new(),
            ephemeral_resources: Named::new(),
            functions: BTreeMap::new(),
        }
    }

    pub fn resource<R: Resource<Provider = P>>(&mut self, name: &'static str) {
        self.resources.insert(name, Box::new(Typed::<R>(PhantomData)));
    }

    /// The resource that a call is about.
    pub(crate) fn called(&self, name: &str, cx: &Context) -> Result<&dyn AnyResource<P>> {
        cx.gathered().type_name = name.to_owned();
        find(&self.resources, name).map(Box::as_ref)
    }

    pub fn data_source<D: DataSource<Provider = P>>(&mut self, name: &'static str) {
        self.data_sources.insert(name, Box::new(Typed::<D>(PhantomData)));
    }

    /// Like a data source, but the CLI keeps its result out of plan and state.
    pub fn ephemeral_resource<D: DataSource<Provider = P>>(&mut self, name: &'static str) {
        self.ephemeral_resources.insert(name, Box::new(Typed::<D>(PhantomData)));
    }

    pub fn function<F: Function>(&mut self, name: &'static str) {
        self.functions.insert(name, AnyFunction::of::<F>());
    }
}

pub(crate) fn find<'a, T>(types: &'a BTreeMap<&'static str, T>, name: &str) -> Result<&'a T> {
    types.get(name).ok_or_else(|| not_implemented(name))
}

/// Both CLIs check a type against the schema first, so users see this only for a `moved` block.
pub(crate) fn not_implemented(name: &str) -> Diagnostic {
    Diagnostic::error("Unsupported type", format!("Slipway does not implement `{name}`.")).advise(
        "Keep managing it with the provider that has it. See docs/switching.md in Slipway's \
         manual.",
    )
}
