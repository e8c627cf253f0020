//! The COSI resources that follow from a machine's own state.

mod control_plane;
mod item;
mod kinds;
mod machine;
mod status;
mod versions;

pub(crate) use item::{Item, item, to_struct};
pub(crate) use kinds::{KINDS, Kind, OnDemand, Source, definitions};
pub(crate) use status::machine_status_spec;
pub(crate) use versions::{record, record_versions};
