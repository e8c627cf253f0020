//! Faults that tests inject into chosen requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::schema::API_ROOT;

/// What goes wrong.
#[derive(Clone, Debug)]
pub enum Effect {
    /// The request is not carried out. The reply has this status and reason phrase, and a body as the server gives it:
    /// JSON for a handler's error, and none for the forwarding failures 595 to 599.
    Status(u16, String),
    /// The request is not carried out. The reply is a reverse proxy's HTML page.
    Html(u16),
    /// The request is carried out, and the connection closes without a reply.
    LostReply,
    /// The request is carried out, but the reply is this error, as with 596 and 597.
    StatusAfter(u16, String),
    /// The request is carried out, and the connection closes in the middle of the reply's body.
    CutOff,
    /// The request is carried out, and the reply's body never ends: this many spaces a millisecond.
    Endless(usize),
    /// The request is not carried out. The reply is a 307 to this URL.
    Redirect(String),
    /// The request is carried out, and its reply waits until the gate opens.
    HoldReply(Gate),
    /// The request waits this long before it is carried out.
    Latency(Duration),
    /// The request's task takes this much longer, with its locks held.
    SlowTask(Duration),
    /// The request's task stops in the middle of its work, with its locks held, until the gate opens.
    HoldTask(Gate),
    /// The request's task does nothing at all until the gate opens.
    QueueTask(Gate),
    /// The request's task fails in the middle of its work with this text, and cleans up as the real one does.
    FailTask(String),
    /// The request's task ends, but nobody reaps its process, so its status stays `running`.
    UnreapedTask,
    /// The handler does all that comes before the task of a VM, and then fails to start it.
    NoWorker,
}

/// Holds tasks until a test lets them go.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    reached: CancellationToken,
    open: CancellationToken,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns once a task has arrived.
    pub async fn reached(&self) {
        self.reached.cancelled().await;
    }

    pub fn is_reached(&self) -> bool {
        self.reached.is_cancelled()
    }

    /// Lets this and every later task through.
    pub fn release(&self) {
        self.open.cancel();
    }

    pub(crate) async fn pass(&self) {
        self.reached.cancel();
        self.open.cancelled().await;
    }
}

/// An effect and the requests that get it: by default, the next match alone.
#[derive(Clone, Debug)]
pub struct Fault {
    method: String,
    pattern: String,
    effect: Effect,
    first: usize,
    step: usize,
    times: usize,
}

impl Fault {
    /// `method` may be `*`. `pattern` is a path below `/api2/json`, where `*` is one segment and a final `**` is the rest.
    pub fn on(method: &str, pattern: &str, effect: Effect) -> Self {
        let pattern = pattern.trim_start_matches(API_ROOT).into();
        Self { method: method.into(), pattern, effect, first: 1, step: 1, times: 1 }
    }

    /// Hits this many times.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Hits until it is removed.
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    /// Hits first at the `first`th match from now, counted from 1.
    pub fn nth(self, first: usize) -> Self {
        Self { first, ..self }
    }

    /// Hits every `step`th match until it is removed.
    pub fn every(self, step: usize) -> Self {
        Self { step, ..self.nth(step).always() }
    }

    fn matches(&self, method: &str, path: &str) -> bool {
        if self.method != "*" && self.method != method {
            return false;
        }
        let mut segments = path.split('/');
        for wanted in self.pattern.split('/') {
            if wanted == "**" {
                return true;
            }
            if !segments.next().is_some_and(|segment| wanted == "*" || wanted == segment) {
                return false;
            }
        }
        segments.next().is_none()
    }
}

/// A fault in force. Dropping this does not remove it.
#[derive(Clone, Debug)]
pub struct Injected(Arc<Counters>);

#[derive(Debug)]
struct Counters {
    fault: Fault,
    seen: AtomicUsize,
    hits: AtomicUsize,
    removed: AtomicBool,
}

impl Injected {
    pub(crate) fn new(fault: Fault) -> Self {
        Self(Arc::new(Counters { fault, seen: 0.into(), hits: 0.into(), removed: false.into() }))
    }

    /// How many requests it has hit.
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    pub fn remove(&self) {
        self.0.removed.store(true, SeqCst);
    }

    pub(crate) fn hit(&self, method: &str, path: &str) -> Option<Effect> {
        let Counters { fault, seen, hits, removed } = &*self.0;
        if removed.load(SeqCst) || !fault.matches(method, path) {
            return None;
        }
        let past_first = (seen.fetch_add(1, SeqCst) + 1).checked_sub(fault.first)?;
        let due = past_first.is_multiple_of(fault.step) && self.hits() < fault.times;
        due.then(|| {
            hits.fetch_add(1, SeqCst);
            fault.effect.clone()
        })
    }
}
