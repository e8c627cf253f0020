//! What an import learns of a running node.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use slipway_api::{Error, Result};
use slipway_talos_config::{ClientCredentials, MachineConfig};

use crate::upgrade::split;
use crate::{TalosAddress, TalosSession};

/// Its JSON is in users' state.
#[derive(Clone, Serialize, Deserialize)]
pub struct FoundTalosNode {
    /// The whole machine config.
    pub config: String,
    /// Such as `v1.12.6`.
    pub release: String,
    /// As the node names them, without a publisher.
    pub extensions: BTreeSet<String>,
    /// One that would not upgrade it, if its config gives one away.
    pub installer: Option<String>,
}

impl TalosSession {
    /// Also returns the name of its Node. It fails unless the machine has that SMBIOS UUID.
    pub async fn inspect(
        &self,
        credentials: &ClientCredentials,
        address: TalosAddress,
        uuid: &str,
    ) -> Result<(String, FoundTalosNode)> {
        let access = self.access_as(credentials, &credentials.ca_pem, address, None);
        let connection = access.map_err(|it| Error::invalid(it.detail))?.route.configured().await?;
        if let Err(error) = connection.check_uuid(&[uuid.into()]).await {
            let is_another = error.kind == slipway_api::Kind::Refused;
            return Err(if is_another {
                Error::refused("another machine answers at its address")
            } else {
                error
            });
        }
        let (config, running, extensions, name) = tokio::try_join!(
            connection.config_text(false),
            connection.running_image(),
            connection.extensions(),
            connection.node_name(),
        )?;
        let digest = MachineConfig::parse(&config).map_err(Error::invalid)?.digest();
        if connection.config(true).await?.digest() != digest {
            return Err(Error::refused(
                "the node has a staged config; reboot the node so that the config takes effect, \
                 then import again",
            ));
        }
        let name = name
            .ok_or_else(|| Error::refused("the node has no Kubernetes Node name yet"))?
            .nodename;
        // `talosctl upgrade` leaves the old release in the config.
        let retagged =
            running.recorded.as_deref().map(|it| format!("{}:{}", split(it).0, running.release));
        let installer =
            running.recorded.iter().chain(&retagged).find(|it| !running.needs_upgrade(it)).cloned();
        let extensions = extensions.names.into_iter().collect();
        Ok((name, FoundTalosNode { config, release: running.release, extensions, installer }))
    }
}
