//! Scenarios mostly wait, so a test runs many at once, however few threads the harness has.

use std::thread::Builder;

/// Runs the named functions side by side, and fails with the names of those that failed.
macro_rules! together {
    ($($scenario:path),* $(,)?) => {
        $crate::together::run(&[$((stringify!($scenario), $scenario)),*])
    };
}
pub(crate) use together;

pub fn run(scenarios: &[(&'static str, fn())]) {
    let mut threads = Vec::new();
    for &(name, scenario) in scenarios {
        threads.push((name, Builder::new().name(name.into()).spawn(scenario).unwrap()));
    }
    let failed: Vec<_> = threads
        .into_iter()
        .filter_map(|(name, thread)| thread.join().err().map(|_| name))
        .collect();
    assert!(failed.is_empty(), "these scenarios failed: {failed:#?}");
}
