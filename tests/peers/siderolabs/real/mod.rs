//! With the provider's own binary, of release 0.11. `SLIPWAY_SEED` varies the HCL.

mod patches;
mod rendering;
mod round_trip;
mod stack;

use rand::SeedableRng;
use rand::rngs::StdRng;

/// `stream` keeps the tests apart.
fn seeded(stream: u64) -> StdRng {
    let seed = std::env::var("SLIPWAY_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("SLIPWAY_SEED={seed}");
    StdRng::seed_from_u64(seed << 8 | stream)
}
