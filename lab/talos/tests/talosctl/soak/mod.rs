//! The simulator's long paths, most of which start an API server several times.

mod api_server;
mod cluster;
mod etcd;
mod network;
mod recovery;
mod static_pods;
