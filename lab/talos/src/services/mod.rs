//! Talos's services and controllers, each of which drives a part of a machine's state.

pub(crate) mod config_files;
pub(crate) mod etcd;
pub(crate) mod extra_args;
pub(crate) mod render;
pub(crate) mod service;
