//! Nova's types.

mod instance;
mod keypair;
mod server_group;
mod volume_attach;

pub use instance::Instance;
pub use keypair::Keypair;
pub use server_group::ServerGroup;
pub use volume_attach::VolumeAttach;
