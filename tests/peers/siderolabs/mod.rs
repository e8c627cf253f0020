//! Switching from siderolabs' provider, and back.

mod conformance;
mod real;
