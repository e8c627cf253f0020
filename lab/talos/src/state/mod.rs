//! All that is known about a machine, as plain data. The layers above drive it.

mod boot;
mod disk;
mod etcd;
mod kubelet;
mod machine;
mod pod;
mod rendered;
mod sequence;
mod service;
mod shared_addresses;
mod versions;

pub(crate) use boot::Boot;
pub use boot::Mode;
pub(crate) use disk::{Installation, PROMOTABLE, Store, SystemDisk};
pub(crate) use etcd::{EtcdStatus, Plan};
pub(crate) use kubelet::{KUBELET, KubeletStatus, Live};
pub(crate) use machine::{Counts, State};
pub(crate) use pod::{Container, Pod, Sandbox};
pub(crate) use rendered::{Rendered, Versioned};
pub(crate) use sequence::{Sequence, Wipe};
pub(crate) use service::{NEVER, Phase, Service};
pub(crate) use versions::{Version, Versions};
