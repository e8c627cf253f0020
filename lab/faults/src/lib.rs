//! A fault that a test injects into one call to a node.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use bytes::Bytes;

#[derive(Clone, Copy, Debug)]
pub enum CallFault {
    /// The call is not carried out, and fails as an internal error.
    Error,
    /// The call is carried out, and the connection closes without a reply.
    LostReply,
    /// The call is carried out, and the reply is held back for this long.
    SlowReply(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    Talos,
    Kubernetes,
    Etcd,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    pub api: Api,
    pub node: Ipv4Addr,
    pub path: String,
    pub requests: Vec<Bytes>,
    pub is_write: bool,
}

pub struct Countdown {
    apis: Vec<Api>,
    fault: CallFault,
    calls_left: usize,
    /// A client polls as often as timing has it, so a call counts only once between two writes.
    seen: HashSet<Call>,
}

impl Countdown {
    /// Waits for the `nth` call to any of `apis`.
    pub fn new(apis: &[Api], nth: usize, fault: CallFault) -> Self {
        Self { apis: apis.into(), fault, calls_left: nth, seen: HashSet::new() }
    }

    pub fn has_struck(&self) -> bool {
        self.calls_left == 0
    }

    /// The fault, if this is the call that it waits for.
    pub fn count(&mut self, call: Call) -> Option<CallFault> {
        if self.has_struck() || !self.seen.insert(call.clone()) {
            return None;
        }
        if call.is_write {
            self.seen.retain(|other| other.path == call.path);
        }
        self.calls_left -= usize::from(self.apis.contains(&call.api));
        self.has_struck().then_some(self.fault)
    }
}
