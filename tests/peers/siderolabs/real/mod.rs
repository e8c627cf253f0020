//! With the provider's own binary, of release 0.11. `SLIPWAY_SEED` varies the HCL.

mod patches;
mod rendering;
mod round_trip;
mod stack;

use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::upstream::seed_or;

/// `stream` keeps the tests apart.
fn seeded(stream: u64) -> StdRng {
    StdRng::seed_from_u64(seed_or(1) << 8 | stream)
}
