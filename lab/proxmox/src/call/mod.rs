//! One API call: who asks, with what, and of which node.

mod locks;
mod tasks;

use std::str::FromStr;
use std::sync::{Arc, MutexGuard, OnceLock};

use crate::Effect;
use crate::access::{Account, ROOT};
use crate::error::{ApiError, Result};
use crate::model::{Cluster, File, Vm};
use crate::schema::{Map, Schema};
use crate::server::Server;
use crate::tasks::Task;

#[derive(Clone)]
pub(crate) struct Call {
    pub server: Arc<Server>,
    pub user: Arc<Account>,
    pub params: Map,
    /// The node that carries the call out.
    pub node: String,
    /// 0 when the call names no VM.
    pub vmid: u32,
    pub upload: Option<File>,
    pub effects: Vec<Effect>,
    /// Set while the call runs as a task.
    pub task: Option<Arc<Task>>,
    /// The length of a list of which the reply is one page.
    pub total: Arc<OnceLock<usize>>,
}

impl Call {
    pub fn new(server: &Arc<Server>, user: Arc<Account>) -> Self {
        Self {
            server: server.clone(),
            user,
            params: Map::new(),
            node: server.own_node().into(),
            vmid: 0,
            upload: None,
            effects: Vec::new(),
            task: None,
            total: Arc::default(),
        }
    }

    pub fn as_root(server: &Arc<Server>) -> Self {
        let root = server.accounts.lock().unwrap().by_name[ROOT].clone();
        Self::new(server, root)
    }

    /// A further call by the same user, without this one's parameters and faults.
    pub fn about(&self, node: &str, vmid: u32) -> Self {
        Self { node: node.into(), vmid, ..Self::new(&self.server, self.user.clone()) }
    }

    pub fn schema(&self) -> &'static Schema {
        self.server.schema()
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.server.cluster()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }

    /// A parameter that the schema requires.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name) == Some("1")
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// The parameters that are keys of a VM's configuration.
    pub fn config_params(&self) -> Map {
        let mut config = self.params.clone();
        config.retain(|key, _| self.schema().is_config_key(key));
        config
    }

    /// A copy of the call's VM, which must live on the call's node.
    pub fn vm(&self) -> Result<Vm> {
        self.edit(|vm| vm.clone())
    }

    /// Changes the call's VM, as one write of its config file.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Vm) -> T) -> Result<T> {
        let Self { node, vmid, .. } = self;
        let mut cluster = self.cluster();
        let vm = cluster.vms.get_mut(vmid).filter(|vm| vm.node == *node).ok_or_else(|| {
            ApiError::failed(format_args!(
                "Configuration file 'nodes/{node}/qemu-server/{vmid}.conf' does not exist"
            ))
        })?;
        let result = change(vm);
        vm.tidy();
        Ok(result)
    }

    /// The call's VM, unless its config is locked and root did not ask to skip that.
    pub fn unlocked_vm(&self) -> Result<Vm> {
        let vm = self.vm()?;
        if !self.flag("skiplock") {
            vm.check_lock()?;
        }
        Ok(vm)
    }

    pub fn is_root(&self) -> bool {
        self.user.name == ROOT
    }

    pub fn only_root_may_use(&self, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| self.get(name).is_some_and(|value| value != "0")) {
            Some(name) if !self.is_root() => {
                Err(ApiError::parameter(name, "Only root may use this option."))
            }
            _ => Ok(()),
        }
    }

    /// Refuses parameters that the schema allows and the simulator would otherwise ignore.
    pub fn refuse_unsimulated(&self, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| self.get(name).is_some_and(|value| value != "0")) {
            Some(name) => Err(ApiError::not_simulated(format_args!("parameter '{name}'"))),
            None => Ok(()),
        }
    }

    /// Whether the caller has the privilege on the path, or on a pool that holds it.
    pub fn has(&self, path: &str, privilege: &str) -> bool {
        let through_pool = || {
            let cluster = self.cluster();
            let mut pools = cluster.pools.iter().filter(|(_, pool)| pool.holds(path));
            pools.any(|(id, _)| self.user.has(&format!("/pool/{id}"), privilege))
        };
        self.user.has(path, privilege) || through_pool()
    }

    /// Demands any one of the privileges.
    pub fn require(&self, path: &str, privileges: &[&str]) -> Result<()> {
        if privileges.iter().any(|privilege| self.has(path, privilege)) {
            return Ok(());
        }
        Err(ApiError::denied(format_args!("{path}, {}", privileges.join("|"))))
    }

    /// Demands any one of the privileges on the call's VM, or on the pool that it is about to join.
    pub fn require_on_vm(&self, privileges: &[&str]) -> Result<()> {
        match self.get("pool") {
            Some(pool) if self.require(&format!("/pool/{pool}"), privileges).is_ok() => Ok(()),
            _ => self.require(&format!("/vms/{}", self.vmid), privileges),
        }
    }

    pub fn require_space(&self, storage: &str) -> Result<()> {
        self.require(&format!("/storage/{storage}"), &["Datastore.AllocateSpace"])
    }
}
