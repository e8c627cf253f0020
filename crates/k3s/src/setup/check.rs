use std::net::IpAddr;

use slipway_api::{Error, Result};

use super::Setup;
use crate::{K3sRole, Networks};

impl Setup {
    /// Refuses what each argument allows by itself, but not beside the others.
    pub fn check(&self) -> Result<()> {
        let conflict = self.config.conflict_with(&self.cluster.config);
        if let Some(key) = conflict.filter(|_| self.role == K3sRole::Server) {
            return Err(Error::invalid(format!(
                "`{key}` has a different value in the `config` of k3s_cluster; set it in only \
                 one place"
            )));
        }
        let config = self.whole_config();
        self.name.iter().try_for_each(|name| config.check_node_name(name))?;
        let own =
            Vec::from_iter(config.items("node-ip").iter().flat_map(|it| it.parse::<IpAddr>()));
        let lacks_family = |is_ipv4| !own.iter().any(|ip| ip.is_ipv4() == is_ipv4);
        let mut pods = Networks::of(&self.cluster.config).pods.into_iter();
        // A VPN brings its own addresses, and the default range follows the first server's.
        let is_decided = !own.is_empty()
            && !["vpn-auth", "vpn-auth-file"].iter().any(|key| config.is_on(key))
            && !self.cluster.config.items("cluster-cidr").is_empty();
        match pods.find(|range| is_decided && lacks_family(range.addr().is_ipv4())) {
            Some(range) => Err(Error::invalid(format!(
                "`node-ip` needs an address in the IP family of {range}, which is in `cluster-cidr`"
            ))),
            None => Ok(()),
        }
    }
}
