//! The `k3s` and `k8sbootstrap` providers, through the real CLIs, on the lab's hosts. "Report N" is
//! a row of `reports/k3s.md` in the conformance folder.

#[path = "../support/mod.rs"]
mod support;

mod bootstrap;
mod call_faults;
mod cluster;
mod day_two;
mod examples;
mod faults;
mod health;
mod impostors;
mod interceptor;
mod lab;
mod logins;
mod node;
mod offline;
mod rollouts;
