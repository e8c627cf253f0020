//! The real planner, executor and membership engine, on a model of hosts, machines, etcd and
//! Kubernetes. The model guards nothing itself, and fails the test when a rule is broken.

mod cases;
mod generated;
mod infrastructure;
mod kubernetes;
mod nodes;
mod user;
mod world;
