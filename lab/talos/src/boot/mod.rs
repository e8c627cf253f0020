//! A machine's life from power on to power off, which runs its services and its API.

mod apid;
mod install;
mod power;
mod sequence;
mod startup;
mod volumes;
