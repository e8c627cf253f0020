//! The messages and the service of plugin protocol 6.

tonic::include_proto!("tfplugin6");
