//! The `k3s` and `k8sbootstrap` providers, through the real CLIs, on the lab's hosts.
//!
//! Booting hosts and starting servers is most of the cost, so most tests are stories: named steps
//! on one cluster. What needs no host is tested in the providers' own crates.

#[path = "../talos/story.rs"]
mod story;
#[path = "../support/mod.rs"]
mod support;

mod addresses;
mod agents;
mod bootstrap;
mod by_hand;
mod call_faults;
mod cluster;
mod day_two;
mod examples;
mod faults;
mod health;
mod host_files;
mod imports;
mod interceptor;
mod k8sbootstrap;
mod kubeconfig;
mod lab;
mod last_copy;
mod logins;
mod node;
mod reboots;
mod releases;
mod restore;
mod runbooks;
mod shared_settings;
