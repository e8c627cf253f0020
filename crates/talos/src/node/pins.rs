//! Images that a patch pins, and that a new version of Kubernetes therefore does not reach.

use slipway_talos_config::MachineConfig;
use slipway_version::Version;

use super::TalosNodeSpec;
use crate::{Harm, SpecField, TalosNotice};

impl TalosNodeSpec {
    /// Refuses a new tag on an old digest. Warns of what an upgrade to `version` leaves behind.
    pub(super) fn check_pins(
        &self,
        version: Option<Version>,
        [old, new]: [&MachineConfig; 2],
        notices: &mut Vec<TalosNotice>,
    ) -> Result<(), TalosNotice> {
        let (node, before) = (&self.label, old.images());
        for image in new.images() {
            let Some((_, digest)) = image.reference.split_once('@') else { continue };
            let mut same = before.iter().filter(|it| it.reference.ends_with(digest));
            let other =
                same.find(|it| it.version().zip(image.version()).is_some_and(|(a, b)| a != b));
            if let Some(other) = other {
                let detail = format!(
                    "{} has the digest of {}. The digest, not the tag, decides what node {node} \
                     runs. Update the digest along with the tag.",
                    image.reference, other.reference
                );
                return Err(TalosNotice::invalid(detail).at(SpecField::Patches));
            }
        }
        let Some(version) = version else { return Ok(()) };
        let images = new.images();
        let held = images.iter().filter(|it| it.is_kubernetes() && it.version() != Some(version));
        let held: Vec<_> = held.map(|it| it.reference).collect();
        if !held.is_empty() {
            let summary =
                format!("Some components of node {node} are not upgraded to Kubernetes {version}");
            let notice =
                TalosNotice::warning(summary, format!("A patch sets {}.", held.join(", ")))
                    .causing(Harm::PartialUpgrade);
            notices.push(notice.advise("Change the patch along with `kubernetes_version`."));
        }
        Ok(())
    }
}
