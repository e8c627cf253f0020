//! What a provider implements.

use async_trait::async_trait;

use crate::{Context, Model, Registry, Result};

/// A configured provider: the clients and locks that its types share.
#[async_trait]
pub trait Provider: Sized + Send + Sync + 'static {
    const NAME: &'static str;
    /// HCL for the reference pages. Its blocks are apart by blank lines, and hold none.
    const EXAMPLES: &'static str = "";
    /// The `provider` block. Its doc comment introduces the provider.
    type Config: Model;

    /// Runs once for every plan and apply, unless a part of the configuration is unknown.
    async fn configure(config: Self::Config, cx: &Context) -> Result<Self>;

    fn register(registry: &mut Registry<Self>);
}

pub(crate) fn registry_of<P: Provider>() -> Registry<P> {
    let mut registry = Registry::empty();
    P::register(&mut registry);
    registry
}
