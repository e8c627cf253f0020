//! What Terraform demands of a provider's answers. Each check names the first place that breaks it.

mod outcome;
mod plan;
#[cfg(test)]
mod tests;

pub use outcome::keeps_promise;
pub use plan::{follows_configuration, hides_write_only, really_changes};
