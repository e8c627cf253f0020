//! `k3s_server` and `k3s_agent`: two fronts on the engine's `K3sNodeSpec`.

mod diagnostics;
mod model;
mod plan;
mod resource;

pub use self::diagnostics::with_sudo_advice;
pub use self::model::{Agent, Server};
