//! Tests that take one cluster through several steps. The k3s suite uses this file too.

use std::time::Instant;

use crate::support::Ran;

/// Prints the function's name first, so that the output of a failed test ends with it.
pub fn step<T, F: FnOnce(T)>(subject: T, function: F) {
    println!("step {}", std::any::type_name::<F>());
    let started = Instant::now();
    function(subject);
    println!("  passed in {} s", started.elapsed().as_secs());
}

pub trait Refusal {
    /// As `fails_with`, where several nodes may each report an error.
    fn fails_saying(self, phrase: &str) -> Self;
}

impl Refusal for Ran {
    #[track_caller]
    fn fails_saying(self, phrase: &str) -> Self {
        assert_eq!(self.code, Some(1), "it did not fail:\n{}{}", self.stdout, self.stderr);
        self.says(phrase)
    }
}
