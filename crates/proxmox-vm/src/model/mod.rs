//! What callers hand to the engine, and what they get back.

mod deletion;
mod observed;
mod record;
mod spec;
mod wanted_config;

pub use deletion::VmDeletion;
pub use observed::ObservedVm;
pub use record::{VmIdentity, VmRecord, vm_label};
pub use spec::{AddressWait, CloneSpec, Naming, PowerState, RestartPolicy, VmSpec, VmTimeouts};
pub use wanted_config::{VmConfig, WantedConfig};
