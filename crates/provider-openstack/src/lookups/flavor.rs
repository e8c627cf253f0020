use serde_json::json;
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::lookup::the_one;
use slipway_plugin::async_trait;

use super::{Lookup, described, has_values, lookup};
use crate::fields::{Map, Mirror, Wire, mirror, text};
use crate::operation::Op;

const OF: Collection = Collection::FLAVORS;

lookup! {
    /// Finds a flavor. Exactly one flavor must match all the arguments that are set, or the read
    /// fails. Arguments that describe the flavor and are not set are filled in from the result.
    pub(crate) struct Flavor {
        /// The flavor's ID. Without it, any ID matches.
        #[tf(optional, computed)]
        flavor_id: Option<String>,
        /// The flavor's name. Without it, any name matches.
        #[tf(optional, computed)]
        name: Option<String>,
        /// The flavor's description. Without it, any description matches.
        #[tf(optional, computed)]
        description: Option<String>,
        /// The exact number of virtual CPUs. Without it, any number matches.
        #[tf(optional, computed)]
        vcpus: Option<u32>,
        /// The exact amount of memory, in MiB. Without it, any amount matches.
        #[tf(optional, computed)]
        ram: Option<u32>,
        /// The minimum amount of memory, in MiB.
        min_ram: Option<u32>,
        /// The exact size of the root disk, in GiB. Without it, any size matches.
        #[tf(optional, computed)]
        disk: Option<u32>,
        /// The minimum size of the root disk, in GiB.
        min_disk: Option<u32>,
        /// The exact size of the swap disk, in MiB. Without it, any size matches.
        #[tf(optional, computed)]
        swap: Option<u32>,
        /// The flavor's RX/TX factor, which scales network bandwidth. Without it, any factor
        /// matches.
        #[tf(optional, computed)]
        rx_tx_factor: Option<f64>,
        /// Whether the flavor is available to all projects. Without it, both public and private
        /// flavors match.
        #[tf(optional, computed)]
        is_public: Option<bool>,
        /// The flavor's extra specs, as keys and values.
        #[tf(computed)]
        extra_specs: Option<Map>,
    }
}

mirror! {
    Flavor: flavor_id as "id", name, description, vcpus, ram, disk, rx_tx_factor as "rxtx_factor",
    is_public as "os-flavor-access:is_public"
}

impl Flavor {
    /// A list leaves out a flavor that is disabled.
    async fn candidates(&self, op: &Op<'_>) -> Result<Vec<Object>> {
        match text(&self.flavor_id) {
            "" => op.list(OF, OF.all().join("detail").filter("is_public", "none")).await,
            id => Ok(Vec::from_iter(op.find(OF, id).await?)),
        }
    }

    fn is_met_by(&self, flavor: &Object) -> bool {
        // No swap is "" in some versions, and 0 in others.
        has_values(flavor, &self.mirrored())
            && flavor.field::<u32>("ram") >= self.min_ram.unwrap_or(0)
            && flavor.field::<u32>("disk") >= self.min_disk.unwrap_or(0)
            && self.swap.is_none_or(|swap| swap == flavor.field::<u32>("swap"))
    }

    fn forget_zeros(&mut self) {
        for number in [&mut self.vcpus, &mut self.ram, &mut self.disk, &mut self.swap] {
            number.take_if(|it| *it == 0);
        }
        self.rx_tx_factor.take_if(|it| *it == 0.0);
    }
}

#[async_trait]
impl Lookup for Flavor {
    const KIND: &'static str = "flavor";

    async fn find(&mut self, op: &Op<'_>) -> Result<String> {
        let mut found = self.candidates(op).await?;
        // To the official provider, 0 means any.
        if !found.iter().any(|it| self.is_met_by(it)) {
            self.forget_zeros();
        }
        found.retain(|it| self.is_met_by(it));
        let mut wanted = self.mirrored();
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
