//! What a release is, and what every later one must still do.

#[path = "../support/mod.rs"]
mod support;

mod compatibility;
mod installing;
mod manual;
mod mocks;
mod reference;
mod unit_tests;

/// A block for each provider.
fn every_provider() -> String {
    support::provider_names().iter().map(|name| format!("provider \"{name}\" {{}}\n")).collect()
}
