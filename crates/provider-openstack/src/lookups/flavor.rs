use serde_json::json;
use slipway_api::Result;
use slipway_openstack::Collection;
use slipway_openstack_server::lookup::the_one;
use slipway_plugin::async_trait;

use super::{Lookup, described, lookup, matching};
use crate::fields::{Map, Mirror, Wire, mirror};
use crate::operation::Op;

const OF: Collection = Collection::FLAVORS;

lookup! {
    /// The one flavor that has all that is set.
    pub(crate) struct Flavor {
        /// Its ID.
        #[tf(optional, computed)]
        flavor_id: Option<String>,
        /// Its name.
        #[tf(optional, computed)]
        name: Option<String>,
        /// Its description.
        #[tf(optional, computed)]
        description: Option<String>,
        /// Its CPUs.
        #[tf(optional, computed)]
        vcpus: Option<u32>,
        /// Its memory in MiB.
        #[tf(optional, computed)]
        ram: Option<u32>,
        /// The least memory that will do.
        min_ram: Option<u32>,
        /// Its root disk in GiB.
        #[tf(optional, computed)]
        disk: Option<u32>,
        /// The smallest root disk that will do.
        min_disk: Option<u32>,
        /// Its swap in MiB.
        #[tf(optional, computed)]
        swap: Option<u32>,
        /// Its network factor.
        #[tf(optional, computed)]
        rx_tx_factor: Option<f64>,
        /// Whether every project has it.
        #[tf(optional, computed)]
        is_public: Option<bool>,
        /// Its extra specs.
        #[tf(computed)]
        extra_specs: Option<Map>,
    }
}

mirror! {
    Flavor: flavor_id as "id", name, description, vcpus, ram, disk, rx_tx_factor as "rxtx_factor",
    is_public as "os-flavor-access:is_public"
}

#[async_trait]
impl Lookup for Flavor {
    const KIND: &'static str = "flavor";

    async fn find(&mut self, op: &Op<'_>) -> Result<String> {
        let mut wanted = self.mirrored();
        let mut found =
            matching(OF, OF.all().join("detail").filter("is_public", "none"), &wanted, &[], op)
                .await?;
        // No swap is "" in some versions, and 0 in others.
        found.retain(|it| {
            it.field::<u32>("ram") >= self.min_ram.unwrap_or(0)
                && it.field::<u32>("disk") >= self.min_disk.unwrap_or(0)
                && self.swap.is_none_or(|swap| swap == it.field::<u32>("swap"))
        });
        (wanted["min_ram"], wanted["min_disk"], wanted["swap"]) =
            (json!(self.min_ram), json!(self.min_disk), json!(self.swap));
        let flavor = the_one(found, &described(Self::KIND, &wanted))?;
        self.reflect(&flavor);
        self.swap = Some(flavor.field("swap"));
        let specs = match flavor.get("extra_specs") {
            Some(_) => flavor.clone(),
            None => op.call(OF.one(flavor.id()).join("os-extra_specs")).await?,
        };
        self.extra_specs = Wire::from_json(&specs["extra_specs"]);
        Ok(flavor.field("id"))
    }
}
