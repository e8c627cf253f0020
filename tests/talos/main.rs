//! The `talos` provider, through the real CLIs, against the lab.
//!
//! Starting a cluster is most of the cost, so most tests are stories: named steps on one cluster.
//! What needs no etcd is tested in `crates/provider-talos/tests`.

#[path = "../support/mod.rs"]
mod support;

mod acceptance;
mod addresses;
mod admission;
mod bootstrap;
mod cluster;
mod day_two;
mod examples;
mod factory;
mod faults;
mod health;
mod import;
mod kubernetes_faults;
mod last_copy;
mod machines;
mod node;
mod repair;
mod restore;
mod runbooks;
mod schematics;
mod secrets;
mod siderolabs;
mod story;
mod talos_1_14;
mod upgrades;
mod vip;
mod workers;
mod workloads;
