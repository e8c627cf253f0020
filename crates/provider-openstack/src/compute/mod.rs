//! Nova's types.

mod instance;
mod keypair;
mod server_group;
mod volume_attach;

pub(crate) use instance::Instance;
pub(crate) use keypair::Keypair;
pub(crate) use server_group::ServerGroup;
pub(crate) use volume_attach::VolumeAttach;
