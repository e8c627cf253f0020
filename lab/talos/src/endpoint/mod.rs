//! The addresses that stand for a whole cluster: a VIP, kube-vip's, and a load balancer's.

mod balancer;
mod election;
mod kube_vip;
mod ports;

pub(crate) use balancer::balance;
pub(crate) use election::hold_elections;
pub(crate) use kube_vip::watch_daemon_sets;
pub(crate) use slipway_lab_balancer::forward;

const TALOS_PORT: u16 = 50000;
