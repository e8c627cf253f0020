//! What a provider's types implement.

use async_trait::async_trait;

use crate::{Context, Diagnostic, Field, Intent, Model, Partial, Plan, Result, Sdk, Stored, Unset};

/// Something with a life of its own. Only `validate` and `plan` meet unknown values; elsewhere a
/// computed field that is not known yet is `None`.
///
/// Ctrl-C never drops `create`, `update` or `delete` half-way. It ends their waits, through
/// [`Context::deadline`], and the last [`Context::checkpoint`] is saved.
#[async_trait]
pub trait Resource: Model {
    type Provider: Send + Sync;
    const SCHEMA_VERSION: i64 = 0;
    const UNSET: Unset = Unset::Default;
    const SDK: Sdk = Sdk::Framework;

    /// Checks what concerns several fields at once. It runs only if each is valid by itself.
    fn validate(_config: &Partial<'_, Self>, _cx: &Context) {}

    /// With [`Unset::LeaveAlone`]: whether the object starts as a copy of another.
    fn inherits(_config: &Partial<'_, Self>) -> bool {
        false
    }

    /// Changes what the configuration is taken to mean, before anything is planned from it.
    /// Only a type of [`Sdk::Legacy`] may.
    async fn interpret(
        _intent: &mut Intent<Self>,
        _provider: Option<&Self::Provider>,
        _cx: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Sees the stored object as the CLI opens it: in every plan, also of a tainted object or one
    /// without a refresh, and in an apply before it is changed. It has no private state yet.
    fn opened(&self, _provider: &Self::Provider) {}

    /// If the provider that this type stands in for wrote this state: the part that it managed.
    /// Taking any of that out of the configuration is then a change, and so is setting an
    /// `unrecorded` field. Tell by an output that it lacks, and that an import or a refresh fills.
    fn managed_upstream(&self, _cx: &Context) -> Option<Self> {
        None
    }

    /// With [`Unset::LeaveAlone`](crate::Unset::LeaveAlone): the part of this state whose defaults
    /// are put back after a change by hand. That holds for an argument from the moment that it is
    /// seen with its default, unless the default is empty or a change would replace the object.
    fn held_to_defaults(&self, _cx: &Context) -> Option<Self> {
        None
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
    async fn plan_destroy(&self, _provider: &Self::Provider, _cx: &Context) -> Result<()> {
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

    /// Opens state of this type's name, which may be of an earlier version, or an upstream provider's.
    fn upgrade(stored: &Stored<'_>) -> Result<Self> {
        if stored.version == Self::SCHEMA_VERSION {
            return stored.decode();
        }
        let detail = format!(
            "The state holds this resource in schema version {}, which Slipway cannot upgrade. If \
             another provider wrote the state, see docs/switching.md in Slipway's manual.",
            stored.version
        );
        Err(Diagnostic::error("Unsupported state version", detail))
    }

    /// Opens the state of another type for a `moved` block, or returns `None` if it cannot.
    fn move_from(_stored: &Stored<'_>) -> Option<Result<Self>> {
        None
    }
}

/// A data source or an ephemeral resource; [`Registry`](crate::Registry) decides which.
#[async_trait]
pub trait DataSource: Model {
    type Provider: Send + Sync;

    /// Checks what concerns several fields at once. It runs only if each is valid by itself.
    fn validate(_config: &Partial<'_, Self>, _cx: &Context) {}

    async fn read(self, provider: &Self::Provider, cx: &Context) -> Result<Self>;
}

/// A pure function. The model's fields are its parameters, in order.
pub trait Function: Model {
    type Output: Field;

    fn call(self) -> Result<Self::Output>;
}
