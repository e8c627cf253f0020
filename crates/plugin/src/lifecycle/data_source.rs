use async_trait::async_trait;

use super::Typed;
use crate::plan::reconcile;
use crate::schema::mocked;
use crate::{Context, DataSource, Result, Schema, Value};

#[async_trait]
pub trait AnyDataSource<P>: Send + Sync {
    fn schema(&self) -> &'static Schema;
    fn validate(&self, config: &Value, cx: &Context);
    async fn read(&self, config: &Value, provider: &P, cx: &Context) -> Result<Value>;
}

#[async_trait]
impl<D: DataSource> AnyDataSource<D::Provider> for Typed<D> {
    fn schema(&self) -> &'static Schema {
        D::schema()
    }

    fn validate(&self, config: &Value, cx: &Context) {
        // With an unknown argument the read is left to the apply, which is too late to refuse.
        let lenient = config.is_wholly_known().then(|| mocked::hide(D::schema(), config));
        super::check(lenient.as_ref().unwrap_or(config), cx, D::validate);
    }

    async fn read(&self, config: &Value, provider: &D::Provider, cx: &Context) -> Result<Value> {
        mocked::refuse(D::schema(), config)?;
        let wanted = D::schema().with_defaults(config, |_| true);
        let result = cx.abandonable(D::from_object(&wanted)?.read(provider, cx)).await?;
        Ok(reconcile::respell(D::schema(), &result.to_object(), &wanted))
    }
}
