//! Switching from the official OpenStack provider, and back.

mod conformance;
mod generator;
mod real;
