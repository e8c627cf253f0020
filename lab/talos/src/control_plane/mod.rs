//! The real programs of a control plane, and what the lab runs beside them.

pub(crate) mod api_server;
pub(crate) mod components;
mod interceptor;
mod kube_proxy;
mod manifest_apply;
mod stand_ins;
