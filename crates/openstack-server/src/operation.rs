//! The calls of one create, refresh, update or delete.

use std::ops::Deref;
use std::time::Duration;

use slipway_api::{Kind, Result};
use slipway_openstack::{Collection, Object, Request, Scope};
use slipway_wait::Deadline;
use uuid::Uuid;

use crate::connection::Connection;

/// How long something that is in use may take to come free. It is rarely worth a whole timeout.
pub(crate) const RELEASE_LIMIT: Duration = Duration::from_secs(20);
/// How long a call in doubt gets to show its effect, before it is sent again.
const EFFECT_LIMIT: Duration = Duration::from_secs(4);
const MOST_TRIES: u32 = 4;

pub struct Operation<'a> {
    scope: Scope<'a>,
    pub(crate) run: Uuid,
}

impl<'a> Deref for Operation<'a> {
    type Target = Scope<'a>;

    fn deref(&self) -> &Scope<'a> {
        &self.scope
    }
}

impl<'a> Operation<'a> {
    /// Without a `region`, it is that of the settings.
    pub fn new(connection: &'a Connection, region: Option<&str>, deadline: Deadline) -> Self {
        let scope = Scope::new(&connection.client, region.unwrap_or_default(), deadline);
        Self { scope, run: connection.run }
    }

    /// For one step that must leave time for the next.
    pub fn within(&self, limit: Duration) -> Self {
        self.under(self.deadline.within(limit))
    }

    /// For a last short call, which is worth making after Ctrl-C or a timeout.
    pub fn despite_interruption(&self) -> Self {
        self.under(Deadline::new(RELEASE_LIMIT, Default::default()))
    }

    fn under(&self, deadline: Deadline) -> Self {
        let mut scope = self.scope.clone();
        scope.deadline = deadline;
        Self { scope, run: self.run }
    }

    /// Creates the one object that `listing` then shows and `is_ours` accepts.
    pub async fn create_marked(
        &self,
        of: Collection,
        request: Request,
        listing: Request,
        is_ours: impl Fn(&Object) -> bool + Sync,
    ) -> Result<Object> {
        let (listing, is_ours) = (&listing, &is_ours);
        let ours = |scope: Scope<'a>| async move {
            Ok(scope.list(of, listing.clone()).await?.into_iter().filter(is_ours).collect())
        };
        self.create(of, request, ours).await
    }

    /// Makes a call that is not safe to repeat. When its outcome is in doubt, `has_effect` says
    /// whether it was carried out, and then there is no reply.
    pub async fn act<F: Future<Output = Result<bool>>>(
        &self,
        request: Request,
        has_effect: impl Fn() -> F,
    ) -> Result<Option<Object>> {
        let mut tries = 0;
        loop {
            let error = match self.call_once(&request).await {
                Err(error) if matches!(error.kind, Kind::Uncertain | Kind::Conflict) => error,
                outcome => return outcome.map(Some),
            };
            let mut poll = self.poll("OpenStack to show whether it carried out a request");
            while poll.elapsed() < EFFECT_LIMIT {
                if has_effect().await? {
                    return Ok(None);
                }
                poll.pause(&error).await?;
            }
            tries += 1;
            if tries == MOST_TRIES {
                return Err(error);
            }
        }
    }

    /// Removes something that may still be in use by what is being removed beside it.
    pub async fn release(&self, request: Request) -> Result<()> {
        self.release_within(RELEASE_LIMIT, request).await
    }

    /// The same, for what a server may use without naming it. A server can take minutes to go.
    pub async fn release_by_deadline(&self, request: Request) -> Result<()> {
        self.release_within(Duration::MAX, request).await
    }

    async fn release_within(&self, limit: Duration, request: Request) -> Result<()> {
        let mut poll = self.poll("the object to be no longer in use");
        loop {
            match self.try_call(request.clone()).await {
                Err(error) if error.kind == Kind::Conflict && poll.elapsed() < limit => {
                    poll.pause(error).await?;
                }
                outcome => return outcome.map(drop),
            }
        }
    }
}
