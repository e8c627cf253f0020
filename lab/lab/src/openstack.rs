//! `--openstack`: a real control plane, with a project and a network for the command.

use std::env;
use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use slipway_lab_openstack::{Cloud, Front, FrontOptions, ServerList, Tenant};
use tokio::task::JoinSet;

use crate::Options;
use crate::cloud_guests::CloudGuests;
use crate::hosts::HostFleet;
use crate::options::CLOUD_VARIABLE;

const NETWORK: &str = "10.77.0.0/24";

pub struct OpenStack {
    pub cloud: Cloud,
    pub front: Front,
    pub tenant: Tenant,
    pub(crate) env: Vec<(String, OsString)>,
    guests: JoinSet<()>,
}

impl OpenStack {
    pub(crate) async fn start(
        options: &Options,
        address: Ipv4Addr,
        request_log: PathBuf,
    ) -> Result<Self> {
        let cloud = match &options.running_cloud {
            Some(dir) => Cloud::attach(dir).await?,
            None => Cloud::start(&options.tools).await?,
        };
        let front = FrontOptions { address, latency: options.latency, request_log, tls: None };
        let front = Front::start(&cloud, front).await?;
        let tenant = cloud.add_tenant().await?;
        let network = tenant.add_network(NETWORK).await?;

        let mut ours = tenant.env(&front);
        ours.extend([
            ("LAB_NETWORK_ID", network.id),
            ("LAB_SUBNET_ID", network.subnet_id),
            (CLOUD_VARIABLE, cloud.dir().display().to_string()),
        ]);
        // The user's own settings, such as OS_CLOUD, would lead the command to a real cloud.
        let inherited = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let blanked =
            inherited.filter(|name| name.starts_with("OS_")).map(|name| (name, "".into()));
        let env = blanked.chain(ours.into_iter().map(|(name, value)| (name.into(), value.into())));
        Ok(Self { env: env.collect(), cloud, front, tenant, guests: JoinSet::new() })
    }

    /// From now on, the project's Debian servers get hosts.
    pub(crate) fn boot_guests(&mut self, fleet: Arc<HostFleet>) {
        let servers = ServerList::new(&self.cloud, &self.tenant);
        self.guests.spawn(CloudGuests::new(servers, fleet).run());
    }

    pub(crate) async fn stop(mut self) {
        self.guests.shutdown().await;
        self.cloud.stop().await;
    }
}
