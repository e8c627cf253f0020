//! Asks a server whose API is silent whether it holds data. Only its host can tell.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use slipway_api::Kind;
use slipway_membership::Presence;
use slipway_ssh::{Target, Trust};
use slipway_wait::Deadline;
use tokio::time::Instant;

use super::Task;
use crate::script::Script;
use crate::{Host, K3sAddress, K3sRole, Login};

/// Servers ban a client that fails often.
const PAUSE_AFTER_DENIAL: Duration = Duration::from_secs(10);

pub(super) struct SilentServers {
    /// Whether this node itself trusts a host on first use.
    trusts_on_first_use: bool,
    borrowed: Mutex<BTreeMap<K3sAddress, Arc<Host>>>,
    denials: Mutex<BTreeMap<K3sAddress, (Instant, String)>>,
}

impl SilentServers {
    pub fn new(task: &Task) -> Self {
        let trusts_on_first_use = matches!(task.host.login().target.trust, Trust::FirstUse);
        Self { trusts_on_first_use, borrowed: Mutex::default(), denials: Mutex::default() }
    }

    /// `is_new_cluster` if no server answers for the cluster.
    pub async fn presence(
        &self,
        task: &Task,
        address: &K3sAddress,
        silence: &str,
        is_new_cluster: bool,
        deadline: &Deadline,
    ) -> Presence {
        let own_connection = task.connections.find(address).and_then(|(host, _)| host.upgrade());
        let denials = || self.denials.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((when, why)) = denials().get(address).filter(|_| own_connection.is_none())
            && when.elapsed() < PAUSE_AFTER_DENIAL
        {
            return Presence::Silent(why.clone());
        }
        let host = own_connection.unwrap_or_else(|| self.borrow(task, address, is_new_cluster));
        let (cluster, script) =
            (&task.setup.cluster, Script::new(K3sRole::Server, &task.setup.data_dir()));
        let probe = match host.ask(script.call("probe", &[]), deadline).await {
            Ok(probe) => probe,
            Err(error) => {
                // It may be rebuilt, and have another key, by the next look.
                self.borrowed.lock().unwrap_or_else(PoisonError::into_inner).remove(address);
                if !error.is_transient() && error.kind != Kind::Failed {
                    denials().insert(address.clone(), (Instant::now(), error.to_string()));
                }
                return Presence::Silent(error.to_string());
            }
        };
        match (probe.why_foreign(K3sRole::Server, cluster), probe.text("state")) {
            (Some(why), _) => Presence::Foreign(why),
            _ if probe.holds_data(&cluster.datastore) => Presence::Installed {
                problem: Some(format!(
                    "it holds cluster data, but its API server is not responding: {silence}"
                )),
            },
            (_, "active" | "activating") => Presence::Starting("k3s has no data yet".into()),
            _ if probe.has("booting") => Presence::Starting("cloud-init is still running".into()),
            _ => Presence::Blank,
        }
    }

    /// A server whose own resource is not at work is tried with this node's login.
    fn borrow(&self, task: &Task, address: &K3sAddress, is_new_cluster: bool) -> Arc<Host> {
        let Login { target, .. } = task.host.login();
        let guess = || {
            // Its key may be on record in its own resource. A signature tells an impostor
            // nothing, but a password would.
            let may_send_passwords = self.trusts_on_first_use && is_new_cluster;
            let is_behind_node = target.host.parse().ok().as_ref() != Some(&task.address);
            let via = if is_behind_node { task.host.open_session() } else { None };
            let target = Target {
                host: address.to_string(),
                trust: Trust::FirstUse,
                bastion: via.or_else(|| task.host.open_bastion()).map(|session| session as _),
                password: target.password.clone().filter(|_| may_send_passwords),
                sudo_password: target.sudo_password.clone().filter(|_| may_send_passwords),
                ..target.clone()
            };
            Login { target, bastion: None }
        };
        let new =
            || Host::new(task.connections.find(address).map_or_else(guess, |(_, login)| login));
        let mut borrowed = self.borrowed.lock().unwrap_or_else(PoisonError::into_inner);
        borrowed.entry(address.clone()).or_insert_with(new).clone()
    }
}
