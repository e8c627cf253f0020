//! Whether a server finds its cluster again in an external datastore. In an empty one, k3s starts
//! a new cluster with the same keys, and every check of its health passes.

use futures_util::future::join_all;
use slipway_api::{Error, Result};

use super::Driver;
use crate::{K3sDatastore, K3sRole};

impl Driver {
    /// Before a restart. If no server answers, as after the loss of a database, nothing is compared.
    pub(super) async fn note_cluster(&self) {
        let setup = &self.task.setup;
        if setup.role == K3sRole::Server
            && matches!(setup.cluster.datastore, K3sDatastore::External(_))
        {
            let asked = join_all(self.api.servers.iter().map(|it| it.api.cluster_uid())).await;
            self.memory().cluster_uids = asked.into_iter().flatten().flatten().collect();
        }
    }

    /// Says what is still to be seen, and fails if the server now serves another cluster.
    pub(super) async fn await_same_cluster(&self) -> Result<Option<String>> {
        let known = self.memory().cluster_uids.clone();
        let own = self.api.servers.iter().find(|server| server.address == self.task.address);
        let Some(own) = own.filter(|_| !known.is_empty()) else { return Ok(None) };
        match own.api.cluster_uid().await {
            Ok(Some(uid)) if known.contains(&uid) => Ok(None),
            Ok(Some(_)) => Err(Error::refused(
                "The database at `datastore_endpoint` does not hold this cluster: the \
                 kube-system namespace has a different UID there. Revert the change, or replace \
                 that database with a copy of the old one. To abandon all of the cluster's \
                 objects and start empty instead, stop k3s on every server and apply again.",
            )),
            _ => Ok(Some("its API server has not returned the kube-system namespace yet".into())),
        }
    }
}
