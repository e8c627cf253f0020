//! What machined has been told to do with etcd, and how far it has got.

/// What the service does when it has no data. With data, it is a member already.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Plan {
    #[default]
    Join,
    Bootstrap,
    Recover {
        skip_hash_check: bool,
    },
    Stop,
}

#[derive(Default)]
pub(crate) struct EtcdStatus {
    pub wanted: Plan,
    /// Counts the orders. One that repeats the last is carried out all the same.
    pub ordered: u32,
    pub followed: u32,
    /// The last order found data, and so left the service stopped.
    pub was_refused: bool,
    /// machined has the snapshot mapped into its memory, and cannot be interrupted.
    pub is_restoring: bool,
    pub member_id: Option<u64>,
}
