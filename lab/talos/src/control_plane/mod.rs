//! The real kube-apiserver, and what the lab runs beside it.

pub(crate) mod api_server;
mod controllers;
mod interceptor;
mod kube_proxy;
mod manifest_apply;
