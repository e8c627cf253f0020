//! Terraform's built-in `terraform_data`, with which tests make unknown values.

use slipway_plugin::{
    Context, Model, Plan, Provider, Registry, Resource, Result, Value, async_trait,
};

pub struct BuiltIn;

/// It has none.
#[derive(Model)]
pub struct BuiltInSettings {}

/// Holds a value.
#[derive(Model)]
struct Data {
    /// Random.
    #[tf(computed)]
    id: Option<String>,
    /// The value.
    input: Value,
    /// The value, once it is applied.
    #[tf(computed)]
    output: Option<Value>,
    /// Any value.
    #[tf(replace)]
    triggers_replace: Value,
}

#[async_trait]
impl Provider for BuiltIn {
    const NAME: &'static str = "terraform";
    type Config = BuiltInSettings;

    async fn configure(_: BuiltInSettings, _: &Context) -> Result<Self> {
        Ok(Self)
    }

    fn register(registry: &mut Registry<Self>) {
        registry.resource::<Data>("terraform_data");
    }
}

#[async_trait]
impl Resource for Data {
    type Provider = BuiltIn;

    async fn plan(plan: &mut Plan<Self>, _: Option<&BuiltIn>, _: &Context) -> Result<()> {
        if plan.may_change(Self::INPUT) {
            plan.set_unknown(Self::OUTPUT);
        }
        Ok(())
    }

    async fn create(self, _: &BuiltIn, _: &Context) -> Result<Self> {
        Ok(Self {
            id: Some(uuid::Uuid::new_v4().to_string()),
            output: Some(self.input.clone()),
            ..self
        })
    }

    async fn read(self, _: &BuiltIn, _: &Context) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn update(self, _: Self, _: &BuiltIn, _: &Context) -> Result<Self> {
        Ok(Self { output: Some(self.input.clone()), ..self })
    }

    async fn delete(self, _: &BuiltIn, _: &Context) -> Result<()> {
        Ok(())
    }
}
