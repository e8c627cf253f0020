//! Brings a VM into being, blank or as a clone.

mod claim;
mod sequence;
mod source;
