//! The plugin layer and the `slipway` command, through the real CLIs. No lab is needed: the
//! provider is the one in `notes/`.

#[path = "../support/mod.rs"]
mod support;

mod command;
mod failures;
mod fixture;
mod lifecycle;
mod lookups;
mod process;
mod secrets;
mod state;
mod tls;
mod validation;
