//! The `talos` provider in the test's own process, on a paused clock. No etcd runs here: whatever
//! needs a cluster is tested in the checkout's `tests/talos`.

mod configuration;
mod drift;
mod factory;
mod images;
mod install;
mod messages;
mod releases;
mod siderolabs;
mod site;
mod talos_releases;
mod waits;
mod workers;
