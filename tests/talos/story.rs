//! Tests that take one cluster through several steps. The k3s suite uses this file too.

use std::time::Instant;

/// Prints the function's name first, so that the output of a failed test ends with it.
pub fn step<T, F: FnOnce(T)>(subject: T, function: F) {
    println!("step {}", std::any::type_name::<F>());
    let started = Instant::now();
    function(subject);
    println!("  passed in {} s", started.elapsed().as_secs());
}
