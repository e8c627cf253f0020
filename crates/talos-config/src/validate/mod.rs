//! Checks of a whole config: the mistakes that a node commonly refuses, and those that it accepts
//! and then fails on. The node stays the final judge.

mod cluster;
mod conflicts;
mod machine;
mod network;
mod review;
mod trust;

use self::review::Review;
pub use self::review::{Finding, Severity};
use crate::{Contract, MachineConfig, MachineType, config::image_tag};

impl MachineConfig {
    /// Checks the config, with errors first. The release of Talos is taken from the install image's tag.
    pub fn validate(&self) -> Vec<Finding> {
        let release = self.install_image().and_then(image_tag).and_then(|tag| tag.parse().ok());
        let mut review = Review {
            config: self,
            // The schemas do not say what older releases lack.
            release: release.filter(|release| *release >= Contract::V1_6),
            is_control_plane: self.machine_type() == Some(MachineType::ControlPlane),
            findings: Vec::new(),
        };
        review.schema();
        if self.main().key("machine").is_null() {
            review.error("machine", "is missing");
        } else {
            for check in
                [machine::check, trust::check, cluster::check, network::check, conflicts::check]
            {
                check(&mut review);
            }
        }
        review.findings.sort_by_key(|finding| finding.severity);
        review.findings
    }
}
