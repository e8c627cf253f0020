//! What a provider implements.

use async_trait::async_trait;

use crate::{
    Context, Diagnostic, Field, Intent, Model, Partial, Plan, Registry, Result, Unset, Value,
};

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

/// Something with a life of its own. Only `validate` and `plan` meet unknown values; elsewhere a
/// computed field that is not known yet is `None`.
///
/// Ctrl-C never drops `create`, `update` or `delete` half-way. It ends their waits, through
/// [`Context::deadline`], and the last [`Context::checkpoint`] is saved.
#[async_trait]
pub trait Resource: Model {
    type Provider: Provider;
    const SCHEMA_VERSION: i64 = 0;
    const UNSET: Unset = Unset::Default;

    /// Checks what concerns several fields at once. It runs only if each is valid by itself.
    fn validate(_config: &Partial<'_, Self>, _cx: &Context) {}

    /// With [`Unset::LeaveAlone`]: whether the object starts as a copy of another.
    fn inherits(_config: &Partial<'_, Self>) -> bool {
        false
    }

    /// Changes what the configuration is taken to mean, before anything is planned from it.
    async fn interpret(
        _intent: &mut Intent<Self>,
        _provider: Option<&Self::Provider>,
        _cx: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Refines a plan other than a destroy. There is no provider while its settings are unknown.
    /// If only this hook finds a change, it runs a second time, on the plan of an update.
    async fn plan(
        _plan: &mut Plan<Self>,
        _provider: Option<&Self::Provider>,
        _cx: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Sees that the object is to be destroyed. What it remembers in `cx` reaches `delete`. A
    /// replacement goes through `plan` instead, and older CLIs never call this.
    fn plan_destroy(&self, _provider: &Self::Provider, _cx: &Context) -> Result<()> {
        Ok(())
    }

    async fn create(self, provider: &Self::Provider, cx: &Context) -> Result<Self>;

    /// Returns `None` only if the object is certainly gone.
    async fn read(self, provider: &Self::Provider, cx: &Context) -> Result<Option<Self>>;

    async fn update(self, prior: Self, provider: &Self::Provider, cx: &Context) -> Result<Self>;

    async fn delete(self, provider: &Self::Provider, cx: &Context) -> Result<()>;

    /// Returns the whole state of an existing object.
    async fn import(_id: &str, _provider: &Self::Provider, _cx: &Context) -> Result<Self> {
        Err(Diagnostic::error("Import is not supported", "This resource type cannot be imported."))
    }

    /// Opens state of this type's name, which may be of an earlier version, or a peer's.
    fn upgrade(stored: &Stored<'_>) -> Result<Self> {
        if stored.version == Self::SCHEMA_VERSION {
            return stored.decode();
        }
        let detail = format!("Nothing migrates state from schema version {}.", stored.version);
        Err(Diagnostic::error("Unsupported state version", detail))
    }

    /// Opens the state of another type for a `moved` block, or returns `None` if it cannot.
    fn move_from(_stored: &Stored<'_>) -> Option<Result<Self>> {
        None
    }
}

/// A data source or an ephemeral resource; [`Registry`] decides which.
#[async_trait]
pub trait DataSource: Model {
    type Provider: Provider;

    /// Checks what concerns several fields at once. It runs only if each is valid by itself.
    fn validate(_config: &Partial<'_, Self>, _cx: &Context) {}

    async fn read(self, provider: &Self::Provider, cx: &Context) -> Result<Self>;
}

/// A pure function. The model's fields are its parameters, in order.
pub trait Function: Model {
    type Output: Field;

    fn call(self) -> Result<Self::Output>;
}

/// A resource's state as it was saved.
pub struct Stored<'a> {
    pub type_name: &'a str,
    pub version: i64,
    pub(crate) json: &'a [u8],
}

impl Stored<'_> {
    /// Reads the state as a model, which for an old version is a frozen copy of its declaration.
    /// Attributes that the model lacks are dropped.
    pub fn decode<M: Model>(&self) -> Result<M> {
        self.value(M::schema()).and_then(|state| M::from_object(&state)).map_err(|error| {
            // With its path, the CLI would blame a line of the configuration.
            let place = match error.path.to_string().as_str() {
                "" => String::new(),
                path => format!(" at `{path}`"),
            };
            let (name, cause) = (self.type_name, error.detail);
            let detail = format!("The saved state of this `{name}` cannot be read{place}: {cause}");
            Diagnostic::error("Unreadable state", detail)
        })
    }

    pub(crate) fn value(&self, schema: &crate::Schema) -> Result<Value> {
        let state = crate::value::json::decode(self.json, &schema.ty())?;
        // HashiCorp's older SDK stores "" for an unset string, whatever that string is to hold.
        Ok(schema.transform(&state, &|attribute, value| {
            let is_unset = value == Value::from("") && (attribute.check_type)(&value).is_err();
            if is_unset { Value::Null } else { value }
        }))
    }
}
