//! The simulator as its clients meet it: over HTTPS.

mod access;
mod clones;
mod cluster;
mod config;
mod conformance;
mod faults;
mod files;
mod hosts;
mod hotplug;
mod lab;
mod power;
mod reassign;
mod snapshots;
mod ssh;
mod starts;
mod transport;
mod workers;
