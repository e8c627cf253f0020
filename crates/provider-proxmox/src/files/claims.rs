//! Refuses a plan in which one resource would overwrite or delete the file of another. They are
//! planned in any order, so whichever comes second reports it.

use std::sync::Mutex;

use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{Context, Diagnostic, Model, Plan, Result};
use slipway_proxmox::VolumeId;

use super::locks::is_shared;
use super::stamp::Stamp;
use crate::provider::Proxmox;

#[derive(Default)]
pub(crate) struct FileClaims(Mutex<Vec<Claim>>);

/// A file as one resource has it or wants it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Place {
    pub node: String,
    pub file: VolumeId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Keep,
    Store,
    Delete,
}

struct Claim {
    place: Place,
    is_shared: bool,
    action: Action,
    /// The URL, path or text, if it is known.
    source: Option<SecretString>,
    stamp: Option<Stamp>,
}

impl Place {
    pub fn new(node: &str, id: Option<&str>) -> Result<Self> {
        let file = id.unwrap_or_default().parse().map_err(Diagnostic::invalid)?;
        Ok(Self { node: node.to_owned(), file })
    }
}

/// Notes what a plan does with the file that the resource has, or with the one that it wants.
/// An update that wants its file stores it again.
pub(super) async fn claim<M: Model>(
    plan: &Plan<M>,
    [had, wanted]: [Option<Place>; 2],
    source: Option<SecretString>,
    proxmox: Option<&Proxmox>,
    cx: &Context,
) -> Result<()> {
    let Some(proxmox) = proxmox else { return Ok(()) };
    // The CLI plans the new half of a replacement by itself, with no prior state.
    let (place, action) = match (had, wanted) {
        (Some(had), None) if !plan.is_replacement() => (had, Action::Keep),
        (Some(had), Some(_)) if !plan.is_replacement() => (had, Action::Store),
        (Some(had), Some(wanted)) if had != wanted => (had, Action::Delete),
        (None, Some(wanted)) => (wanted, Action::Store),
        _ => return Ok(()),
    };
    let is_shared = is_shared(&place.file, proxmox).await;
    proxmox.file_claims.add(Claim { place, is_shared, action, source, stamp: Stamp::recall(cx) })
}

pub(super) fn claim_deletion(place: Place, proxmox: &Proxmox, cx: &Context) -> Result<()> {
    let (action, stamp) = (Action::Delete, Stamp::recall(cx));
    // Whoever keeps the file knows whether it is shared.
    proxmox.file_claims.add(Claim { place, is_shared: false, action, source: None, stamp })
}

impl FileClaims {
    fn add(&self, new: Claim) -> Result<()> {
        let mut claims = self.0.lock().expect("no holder panics");
        let harm = claims.iter().find_map(|old| new.harm_to(old).or_else(|| old.harm_to(&new)));
        let summary = format!("Two resources manage the file {}", new.place.file);
        claims.push(new);
        harm.map_or(Ok(()), |detail| Err(Diagnostic::error(summary, detail)))
    }
}

impl Claim {
    fn harm_to(&self, other: &Self) -> Option<&'static str> {
        let is_same_file = self.place.file == other.place.file
            && (self.place.node == other.place.node || self.is_shared || other.is_shared);
        let sources = self.source.as_ref().zip(other.source.as_ref());
        let has_other_source = sources.is_some_and(|(a, b)| a.expose_secret() != b.expose_secret());
        let stamps = self.stamp.zip(other.stamp);
        match (self.action, other.action) {
            _ if !is_same_file => None,
            // With `-replace`, one resource is planned first as kept and then as new.
            (Action::Store, Action::Keep) if stamps.is_some_and(|(a, b)| a == b) => None,
            (Action::Store, Action::Keep | Action::Store) if has_other_source => Some(
                "The resources have different sources, so one would overwrite the other's \
                 file. Give each resource its own `file_name`.",
            ),
            // A delete leaves a file that the other has written since.
            (Action::Delete, Action::Keep) if stamps.is_none_or(|(own, kept)| own >= kept) => Some(
                "This plan destroys one of the resources, which would delete the file of the \
                 one that stays. Instead of destroying it, remove it from the state with \
                 `state rm` or a `removed` block.",
            ),
            _ => None,
        }
    }
}
