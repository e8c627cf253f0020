use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use slipway_input::Environment;
use slipway_wait::{CancellationToken, Deadline};

use crate::private::Private;
use crate::{Diagnostic, Field, Key, Model, Partial, Schema, Value};

/// The private entry that holds what the configuration set at our last apply.
pub(crate) const CONFIGURED: &str = "configured";
/// The private entry that holds the unset arguments whose defaults we keep up.
pub(crate) const HELD: &str = "held_defaults";
/// The private entry that says that the last apply was another provider's.
pub(crate) const UPSTREAM: &str = "upstream";
/// The private entry that takes a relaxed plan's unknown paths to its apply, and no further.
pub(crate) const UNDECIDED: &str = "undecided";

/// What one call from the CLI gathers beside its result. It outlives the handler, so an error or
/// a panic loses none of it.
#[derive(Default)]
pub struct Context {
    cancel: CancellationToken,
    environment: Environment,
    gathered: Mutex<Gathered>,
}

#[derive(Clone, Default)]
pub(crate) struct Gathered {
    pub diagnostics: Vec<Diagnostic>,
    pub private: Private,
    pub checkpoint: Option<Value>,
    /// The configuration of a create or an update.
    pub config: Value,
    /// Whether the CLI has filled in a part of the plan that the apply may not keep to.
    pub was_overruled: bool,
    /// What the diagnostics' paths lead into.
    pub schema: Option<&'static Schema>,
    pub type_name: String,
}

impl Context {
    pub(crate) fn new(cancel: CancellationToken, environment: Environment, private: &[u8]) -> Self {
        let gathered = Gathered { private: Private::decode(private), ..Gathered::default() };
        Self { cancel, environment, gathered: Mutex::new(gathered) }
    }

    /// The variables that the provider was started with. Validation sees none.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Whether the configuration calls the type by this one of its names.
    pub fn is_type(&self, name: &str) -> bool {
        self.gathered().type_name == name
    }

    /// Whether the last apply was that of the provider which the type stands in for. See
    /// [`Resource::managed_upstream`](crate::Resource::managed_upstream).
    pub fn is_upstream_state(&self) -> bool {
        self.recall(UPSTREAM) == Some(true)
    }

    pub(crate) fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.gathered().diagnostics.iter().any(|diagnostic| diagnostic.is_error)
    }

    /// Runs work that changes nothing, and drops it at Ctrl-C.
    pub(crate) async fn abandonable<T>(
        &self,
        work: impl Future<Output = crate::Result<T>>,
    ) -> crate::Result<T> {
        let interrupted = || {
            Diagnostic::error(
                "Interrupted",
                "The interrupted step was only reading, so it changed nothing.",
            )
        };
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(interrupted()))
    }

    /// A deadline that also ends at Ctrl-C.
    pub fn deadline(&self, limit: Duration) -> Deadline {
        Deadline::new(limit, self.cancel.clone())
    }

    /// Adds a warning, or an error that does not stop the handler.
    pub fn report(&self, diagnostic: Diagnostic) {
        self.gathered().diagnostics.push(diagnostic);
    }

    /// Warns that a refresh got no answer from `server`, and so keeps the state of `object`.
    pub fn keep_state(&self, server: impl Display, object: impl Display, cause: impl Display) {
        let cause = cause.to_string();
        let cause = cause.trim_end_matches('.');
        let detail = format!("{cause}.\n\nThe plan uses the last known state of {object}.");
        self.report(Diagnostic::warning(format!("{server} did not answer a refresh"), detail));
    }

    /// Sets the state to save if a later step of this create or update fails.
    pub fn checkpoint(&self, state: &impl Model) {
        self.gathered().checkpoint = Some(state.to_object());
    }

    /// Takes back a checkpoint, once it is certain that the object does not exist.
    pub fn discard_checkpoint(&self) {
        self.gathered().checkpoint = None;
    }

    /// In `create` and `update`: a field as the user wrote it, before `interpret` and the plan.
    pub fn written<M: Model, T: Field>(&self, key: Key<M, T>) -> Option<T> {
        Partial::new(&self.gathered().config).get(key)
    }

    /// Whether an apply of ours has written this state, unlike an import or another provider.
    pub fn is_recorded(&self) -> bool {
        self.recall::<Vec<String>>(CONFIGURED).is_some()
    }

    /// Reads a value of the resource's private state. The CLIs withhold that from the `delete`
    /// of a tainted object that is being replaced.
    pub fn recall<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.gathered().private.get(name)
    }

    /// Writes a value of the resource's private state.
    pub fn remember(&self, name: &str, value: &impl Serialize) {
        self.gathered().private.set(name, value);
    }
}
