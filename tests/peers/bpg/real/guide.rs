//! `docs/guides/switching.md`, with bpg's own provider.

use crate::support::World;
use crate::support::upstream::{BPG, follow_the_guide};

#[test]
#[ignore = "needs PEER_BPG"]
fn the_guide_switches_and_goes_back() {
    BPG.required_binaries().iter().for_each(|binary| follow_the_guide(&World::start(), binary));
}
