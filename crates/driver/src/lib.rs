//! Takes provider libraries through validate, plan, apply, refresh, import and destroy in the
//! test's own process, as Terraform would, and makes the checks that Terraform makes.
//!
//! ```text
//! let clock = Clock::paused();
//! let server = clock.wait(Simulator::start(options));
//! let mut project = Project::new(&clock).with::<Proxmox>();
//! project.set_env("PROXMOX_VE_ENDPOINT", server.endpoint());
//! project.write(r#"resource "proxmox_pool" "a" { pool_id = "a" }"#);
//! project.apply();
//! project.run(&["import", "proxmox_pool.b", "b"]).fails_with("does not exist");
//! ```
//!
//! It speaks the plugin protocol's messages, knows a provider only by the schemas that it sends,
//! and starts each provider anew for validate, plan and apply.
//!
//! | | The driver has |
//! |---|---|
//! | Blocks | `provider`, `resource`, `data`, `ephemeral`, `locals`, `variable`, `output`, `import`, `moved`, `dynamic`, and `terraform_data` |
//! | Meta-arguments | `count`, `for_each`, `depends_on` |
//! | Commands | `validate`, `plan`, `apply`, `destroy`, `import`, `state rm`, `taint`, `untaint` |
//!
//! Anything else panics, so it never passes for a provider's refusal. These are left to the tests
//! with real CLIs: modules, `lifecycle`, aliases, sensitive marks, the text of a plan's
//! differences, logs, killed processes, and deletes that run beside creates (here they go first).
//! A provider's working folder is the test's, so give it files as `"${path.module}/NAME"`.

mod clock;
mod folder;
mod hcl;
mod project;
mod ran;
mod report;
mod rules;
mod run;
mod schema;
mod state;
mod terraform_data;
mod values;

pub use clock::{Clock, until};
pub use folder::Folder;
pub use project::{Project, Running};
pub use ran::{Ran, ShownPlan};
