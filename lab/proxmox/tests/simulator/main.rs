//! The simulator as its clients meet it: over HTTPS.

mod access;
mod clones;
mod cluster;
mod config;
mod conformance;
mod faults;
mod files;
mod lab;
mod power;
mod ssh;
mod transport;
