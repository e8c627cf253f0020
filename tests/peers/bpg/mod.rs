//! Switching from this provider, and back.
