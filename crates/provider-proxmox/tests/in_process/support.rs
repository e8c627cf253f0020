//! What a [`Site`](crate::site::Site) runs in.

use std::ops::Deref;

use slipway_driver::Clock;
pub use slipway_driver::Project;

pub struct World(Clock);

impl World {
    pub fn start() -> Self {
        Self(Clock::paused())
    }
}

impl Deref for World {
    type Target = Clock;

    fn deref(&self) -> &Clock {
        &self.0
    }
}
