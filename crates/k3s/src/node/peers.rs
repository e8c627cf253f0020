//! Asks a server whose API is silent whether it holds data. Only its host can tell.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use slipway_membership::Presence;
use slipway_ssh::{Target, Trust};
use slipway_wait::Deadline;

use super::Task;
use crate::script::Script;
use crate::{Address, Error, Host, Login, Role};

/// Servers ban a client that fails often.
const PAUSE_AFTER_DENIAL: Duration = Duration::from_secs(10);

/// The servers of one cluster that this process is working on.
#[derive(Default)]
pub struct Neighbours {
    hosts: Mutex<BTreeMap<Address, (Weak<Host>, Login)>>,
    failed: Mutex<Option<Address>>,
}

impl Neighbours {
    pub(super) fn introduce(&self, address: &Address, host: &Arc<Host>) {
        let mut hosts = self.hosts.lock().unwrap_or_else(PoisonError::into_inner);
        hosts.insert(address.clone(), (Arc::downgrade(host), host.login()));
    }

    /// A server's own connection, or the means to make one.
    fn find(&self, address: &Address) -> Option<(Weak<Host>, Login)> {
        self.hosts.lock().unwrap_or_else(PoisonError::into_inner).get(address).cloned()
    }

    pub(super) fn report_failure(&self, address: &Address) {
        let mut failed = self.failed.lock().unwrap_or_else(PoisonError::into_inner);
        failed.get_or_insert_with(|| address.clone());
    }

    pub(super) fn failure(&self) -> Option<Address> {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

pub(super) struct Peers {
    /// Whether this node itself trusts a host on first use.
    trusts_strangers: bool,
    borrowed: Mutex<BTreeMap<Address, Arc<Host>>>,
    denials: Mutex<BTreeMap<Address, (Instant, String)>>,
}

impl Peers {
    pub fn new(task: &Task) -> Self {
        let trusts_strangers = matches!(task.host.login().target.trust, Trust::FirstUse);
        Self { trusts_strangers, borrowed: Mutex::default(), denials: Mutex::default() }
    }

    /// `is_new_cluster` if no server answers for the cluster.
    pub async fn presence(
        &self,
        task: &Task,
        address: &Address,
        silence: &str,
        is_new_cluster: bool,
        deadline: &Deadline,
    ) -> Presence {
        let own_connection = task.neighbours.find(address).and_then(|(host, _)| host.upgrade());
        let denials = || self.denials.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((when, why)) = denials().get(address).filter(|_| own_connection.is_none())
            && when.elapsed() < PAUSE_AFTER_DENIAL
        {
            return Presence::Silent(why.clone());
        }
        let host = own_connection.unwrap_or_else(|| self.borrow(task, address, is_new_cluster));
        let (cluster, script) =
            (&task.setup.cluster, Script::new(Role::Server, &task.setup.data_dir()));
        let probe = match host.ask(script.call("probe", &[]), deadline).await {
            Ok(probe) => probe,
            Err(error) => {
                // It may be rebuilt, and have another key, by the next look.
                self.borrowed.lock().unwrap_or_else(PoisonError::into_inner).remove(address);
                if matches!(error, Error::Ssh(_)) && !error.is_outage() {
                    denials().insert(address.clone(), (Instant::now(), error.to_string()));
                }
                return Presence::Silent(error.to_string());
            }
        };
        match (probe.stranger(Role::Server, cluster), probe.text("state")) {
            (Some(why), _) => Presence::Foreign(why),
            _ if probe.holds_data(&cluster.datastore) => {
                Presence::Installed { problem: Some(format!("it holds data, but {silence}")) }
            }
            (_, "active" | "activating") => Presence::Starting("k3s has no data yet".into()),
            _ if probe.has("booting") => Presence::Starting("cloud-init is still running".into()),
            _ => Presence::Blank,
        }
    }

    /// A server whose own resource is not at work is tried with this node's login.
    fn borrow(&self, task: &Task, address: &Address, is_new_cluster: bool) -> Arc<Host> {
        let Login { target, .. } = task.host.login();
        let guess = || {
            // Its key may be on record in its own resource. A signature tells an impostor
            // nothing, but a password would.
            let may_send_passwords = self.trusts_strangers && is_new_cluster;
            let is_behind_node = target.host.parse().ok().as_ref() != Some(&task.address);
            let via = if is_behind_node { task.host.open_session() } else { None };
            let target = Target {
                host: address.to_string(),
                trust: Trust::FirstUse,
                bastion: via.or_else(|| task.host.open_bastion()),
                password: target.password.clone().filter(|_| may_send_passwords),
                sudo_password: target.sudo_password.clone().filter(|_| may_send_passwords),
                ..target.clone()
            };
            Login { target, bastion: None }
        };
        let new =
            || Host::new(task.neighbours.find(address).map_or_else(guess, |(_, login)| login));
        let mut borrowed = self.borrowed.lock().unwrap_or_else(PoisonError::into_inner);
        borrowed.entry(address.clone()).or_insert_with(new).clone()
    }
}
