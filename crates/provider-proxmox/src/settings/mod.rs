//! The `provider` block, in bpg's words and in Telmate's.

mod block;
mod ssh;

pub use block::ProxmoxBlock;
