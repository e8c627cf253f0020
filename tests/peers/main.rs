//! Switching, as the other providers judge it. A module `real` runs a provider's own binary, which
//! `make peers` is given. A module `conformance` uses the schema and the states that it wrote.

#[path = "../support/mod.rs"]
mod support;

mod recorded_vms;
mod schemas;

mod bpg;

mod openstack;

mod siderolabs;

mod telmate;
