//! The `talos` provider, through the real CLIs, against the lab. "Report N" is a row of
//! `reports/talos.md` in the conformance folder.

#[path = "../support/mod.rs"]
mod support;

mod acceptance;
mod addresses;
mod bootstrap;
mod cluster;
mod credentials;
mod day_two;
mod example;
mod factory;
mod faults;
mod health;
mod kubernetes_faults;
mod node;
mod peer;
mod switching;
mod upgrades;
