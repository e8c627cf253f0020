//! Makes the plan tell the truth.

mod consequences;
mod interpret;
mod refine;
mod review;
mod unknowns;

pub(crate) use interpret::interpret;
pub(crate) use refine::refine;
pub(crate) use review::{
    Proposal, Removal, announce_repair, refuse_if_protected, review, review_replacement,
};
