//! The COSI resources that follow from a machine's own state.

mod control_plane;
mod item;
mod kinds;
mod machine;
mod os_image;
mod status;
mod versions;
mod volumes;

pub(crate) use item::{Item, item, to_struct};
pub(crate) use kinds::{KINDS, Kind, OnDemand, Source, definitions, kinds_of};
pub(crate) use status::machine_status_spec;
pub(crate) use versions::{record, record_versions};
