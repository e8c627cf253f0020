//! How a machine's SSH host key gets into its mark, with no moment of trust on first use.
//!
//! A mark has no key at first, and the machine must show the one-time key of its user data. Then the
//! mark lists that and a key which the host has made, so that a kill at any moment leaves a key
//! that works. In the end it has only the host's own.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_cluster::PoolNode;
use slipway_k3s::{OwnedHost, SshCredentials, SshSpec, is_unexpected_host_key};
use slipway_wait::Deadline;

use crate::{K3sPool, LOGIN_USER};

/// sshd takes a moment to load its new key.
const RELOAD_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn is_final(key: Option<&str>) -> bool {
    key.is_some_and(|it| it.lines().count() == 1)
}

pub(crate) fn explain(error: Error, node: PoolNode<'_>) -> Error {
    if !is_unexpected_host_key(&error) {
        return error;
    }
    let PoolNode { name, address, .. } = node;
    let message = format!(
        "{error}.\n\nAnother machine may have the address {address}, so check that first. If the \
         host key of {name} itself has changed, add that node to `replace`. If {name} is a new \
         VM, check that its template runs cloud-init."
    );
    error.with_message(message)
}

impl K3sPool {
    fn host(&self, node: PoolNode<'_>, key: Option<&str>) -> Result<OwnedHost> {
        self.engine.owned_host(&self.settings.seed.login(node.address, node.uuid, key)?)
    }

    pub(crate) async fn replace_one_time_key(
        &self,
        node: PoolNode<'_>,
        deadline: &Deadline,
    ) -> Result<Option<String>> {
        let host = self.host(node, node.host_key)?;
        let Some(listed) = node.host_key else {
            let own = host.stage_host_key(deadline).await.map_err(|it| explain(it, node))?;
            let own = own.parse::<slipway_ssh::Pin>()?;
            return Ok(Some(format!(
                "{}\n{own}",
                self.settings.seed.one_time_key(node.uuid)?.public
            )));
        };
        let Some((_, own)) = listed.split_once('\n') else { return Ok(None) };
        host.use_staged_host_key(deadline).await.map_err(|it| explain(it, node))?;
        let mut wait = deadline.within(RELOAD_PATIENCE).waiting_for("sshd to use its new host key");
        while let Err(error) = self.host(node, Some(own))?.check_login(deadline).await {
            wait.pause(error).await?;
        }
        Ok(Some(own.into()))
    }

    /// The user's own login is needed once, and not at all for a node that was a pool's before.
    pub(crate) async fn add_own_login(
        &self,
        node: PoolNode<'_>,
        deadline: &Deadline,
    ) -> Result<()> {
        match self.host(node, node.host_key)?.check_login(deadline).await {
            Err(error) if matches!(error.kind, Kind::Unauthenticated | Kind::Denied) => {}
            checked => return checked.map_err(|it| explain(it, node)),
        }
        let seed = &self.settings.seed;
        let mut users: SshSpec = seed.login(node.address, node.uuid, node.host_key)?;
        users.host.credentials = SshCredentials::default();
        let key = seed.login_key()?.public;
        let added = self.engine.owned_host(&users)?.add_login(LOGIN_USER, &key, deadline).await;
        added.map_err(|it| {
            it.context(
                "cannot create Slipway's user on the node with the provider's `ssh` credentials",
            )
        })?;
        let checked = self.host(node, node.host_key)?.check_login(deadline).await;
        checked.map_err(|it| {
            it.context(format!("the node's sshd must let the user {LOGIN_USER} log in"))
        })
    }
}
