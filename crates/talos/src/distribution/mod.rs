//! One Talos node, as the membership engine sees and drives it.

mod discovery;
mod images;
mod manifests;
mod marks;
mod next;
mod restore;
mod steps;
mod survey;
mod target;

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::Kubernetes;
use tokio::time::Instant;

use self::discovery::Found;
pub(crate) use self::manifests::{FIELD_MANAGER, SYNC_MARK, marked_nodes};
use self::marks::MarkWatch;
use self::next::Next;
pub(crate) use self::target::{FormerMember, ManifestSync, Scope, Target};
use crate::TalosRoute;
use crate::diagnosis::Diagnosis;
use crate::probe::LogVerdict;
use crate::serving::Serving;

pub(crate) struct TalosDistribution {
    target: Target,
    found: Found,
    /// With credentials from a control plane, for a target that has none.
    issued: OnceLock<Kubernetes>,
    /// Where its config has moved a node that is not managed whole.
    moved: OnceLock<TalosRoute>,
    /// At the first look at such a node.
    was_healthy: OnceLock<bool>,
    /// It has been installed or upgraded with the wanted image, whatever its config says yet.
    has_image: AtomicBool,
    /// The images of its change are on it.
    has_pulled: AtomicBool,
    was_changed: AtomicBool,
    /// This job has installed or rebooted it, so another boot would cure nothing.
    has_booted: AtomicBool,
    serving: Serving,
    diagnosis: Diagnosis,
    moved_since: Mutex<Option<Instant>>,
    marks: MarkWatch,
    /// That of the last survey's target, for the diagnosis that follows it.
    log_verdict: Mutex<LogVerdict>,
}

impl TalosDistribution {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            found: Found::default(),
            issued: OnceLock::new(),
            moved: OnceLock::new(),
            was_healthy: OnceLock::new(),
            has_image: false.into(),
            has_pulled: false.into(),
            was_changed: false.into(),
            has_booted: false.into(),
            serving: Serving::default(),
            diagnosis: Diagnosis::default(),
            moved_since: Mutex::default(),
            marks: MarkWatch::default(),
            log_verdict: Mutex::default(),
        }
    }

    fn route(&self) -> &TalosRoute {
        self.moved.get().unwrap_or(&self.target.route)
    }

    fn client(&self) -> Result<&Kubernetes> {
        let client = self.target.kubernetes.as_ref().or(self.issued.get());
        client.ok_or_else(|| {
            Error::new(Kind::Unavailable, "no control plane has provided a kubeconfig yet")
        })
    }

    fn log_verdict(&self) -> MutexGuard<'_, LogVerdict> {
        self.log_verdict.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
