//! The variables of a node's service, and of its downloads.

use std::collections::BTreeMap;

use slipway_ssh::quote;

use super::Setup;
use crate::proxy::{self, NO_PROXY};
use crate::script::Script;
use crate::{K3sAddress, K3sProxy};

impl Setup {
    /// A script whose downloads go through the proxy.
    pub(crate) fn download_script(&self) -> Script {
        let is_proxy = |(name, _): &(String, String)| name.to_lowercase().ends_with("_proxy");
        self.variables().into_iter().filter(is_proxy).fold(
            self.script(),
            |script, (name, value)| {
                // curl takes http_proxy only in small letters.
                script.line(&format!("export {}={}", name.to_lowercase(), quote(&value)))
            },
        )
    }

    pub(super) fn nodes(&self) -> Vec<&K3sAddress> {
        let cluster = &self.cluster;
        cluster.servers.iter().chain([&cluster.endpoint.host]).chain(&self.address).collect()
    }

    pub(super) fn variables(&self) -> BTreeMap<String, String> {
        let of_proxy = self.proxy.iter().flat_map(|proxy| proxy.variables(&self.nodes()));
        of_proxy.chain(self.environment.clone()).collect()
    }

    pub(super) fn service_variables(&self) -> BTreeMap<String, String> {
        let mut variables = self.variables();
        if let Some(list) = variables.get_mut(NO_PROXY).filter(|_| self.lists_nodes().is_some()) {
            list.extend(
                proxy::neighbourhoods(&self.cluster.servers).iter().map(|it| format!(",{it}")),
            );
        }
        variables
    }

    /// The proxy, unless `environment` has a `NO_PROXY` in place of the one that lists the nodes.
    pub(super) fn lists_nodes(&self) -> Option<&K3sProxy> {
        self.proxy.as_ref().filter(|_| !self.environment.contains_key(NO_PROXY))
    }
}
