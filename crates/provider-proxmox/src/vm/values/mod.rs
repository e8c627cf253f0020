//! The kinds of value in a VM's settings: how each is checked, compared and spelled for Proxmox.

mod hardware;
mod labels;
mod setting;
mod ssh_keys;

pub(crate) use hardware::{Mac, distinct_features, known_features, slot_on};
pub(crate) use labels::{Note, Tags, dns_name, node_name, valid_tags};
pub(crate) use setting::{
    EMPTY, Setting, Word, given, no_blank_items, owned, percent_decode, percent_encode,
};
pub(crate) use ssh_keys::{KeyLines, SshKeys, public_keys};
