use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::{Host, K3sAddress, Login};

/// The servers of one cluster that this process is working on, and the first that failed.
#[derive(Default)]
pub(crate) struct ServerConnections {
    hosts: Mutex<BTreeMap<K3sAddress, (Weak<Host>, Login)>>,
    /// Its name and its address.
    failed: Mutex<Option<(String, K3sAddress)>>,
}

impl ServerConnections {
    pub(super) fn register(&self, address: &K3sAddress, host: &Arc<Host>) {
        let mut hosts = self.hosts.lock().unwrap_or_else(PoisonError::into_inner);
        hosts.insert(address.clone(), (Arc::downgrade(host), host.login()));
    }

    /// A login that is not `is_final` gives way to any that is known.
    pub(crate) fn offer(&self, address: &K3sAddress, login: Login, is_final: bool) {
        let mut hosts = self.hosts.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, known) = hosts.entry(address.clone()).or_insert((Weak::new(), login.clone()));
        if is_final {
            *known = login;
        }
    }

    /// A server's own connection, or the means to make one.
    pub(super) fn find(&self, address: &K3sAddress) -> Option<(Weak<Host>, Login)> {
        self.hosts.lock().unwrap_or_else(PoisonError::into_inner).get(address).cloned()
    }

    pub(crate) fn report_failure(&self, name: &str, address: &K3sAddress) {
        let mut failed = self.failed.lock().unwrap_or_else(PoisonError::into_inner);
        failed.get_or_insert_with(|| (name.to_owned(), address.clone()));
    }

    pub(super) fn failure(&self) -> Option<(String, K3sAddress)> {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
