//! A port, with its groups, address pairs and DHCP options.

mod addresses;
mod binding;

use serde_json::Value as Json;
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_plugin::{Context, Intent, Model, Partial, Plan, Set, async_trait};

use self::addresses::FixedIp;
use self::binding::Binding;
use super::object::{self, Neutron, neutron_resource};
use super::wanted::Wanted;
use crate::fields::{Address, Mac, Map, Mirror, NO_SET, Wire, exclusive, is_filled, mirror};
use crate::history::{records_as_written, was_imported};
use crate::managed::{Managed, reopen};
use crate::operation::Op;

neutron_resource! {
    /// Manages a Neutron port. A port that is its own resource keeps its addresses when its server
    /// is replaced. A destroy deletes the port and frees its addresses.
    pub(crate) struct Port {
        /// The ID of the port's network.
        #[tf(replace)]
        network_id: String,
        /// The port's name. Empty by default.
        #[tf(default = "")]
        name: String,
        /// Whether the port is administratively up, and so carries traffic. Without it, a new port
        /// is up.
        #[tf(optional, computed)]
        admin_state_up: Option<bool>,
        /// The port's MAC address. Without it, Neutron generates one.
        #[tf(optional, computed, replace)]
        mac_address: Option<Mac>,
        /// The kind of device that uses the port, such as `compute:nova`. Without it, the service
        /// that attaches the port sets it.
        #[tf(optional, computed, replace)]
        device_owner: Option<String>,
        /// The ID of the device that uses the port. Without it, the service that attaches the port
        /// sets it.
        #[tf(optional, computed, replace)]
        device_id: Option<String>,
        /// Whether the port has port security (security groups and anti-spoofing). Defaults to the
        /// network's setting.
        #[tf(optional, computed)]
        port_security_enabled: Option<bool>,
        /// The IDs of the port's security groups. If any are set, an apply reverts groups that were
        /// added or removed outside Terraform. Without it, a new port gets the project's default
        /// group. Changing the set is applied in place, and removing all of the IDs leaves the port
        /// with no group.
        #[tf(default = NO_SET)]
        security_group_ids: Set<String>,
        /// Security groups that other tools, such as a cloud controller, may add to the port
        /// without an apply removing them. Each entry is an ID, a name, or a name prefix followed
        /// by `*`. None by default.
        #[tf(default = NO_SET)]
        tolerated_security_groups: Set<String>,
        /// Whether the port has no security group at all, instead of the project's default group.
        #[tf(default = false)]
        no_security_groups: bool,
        /// Whether the port has no IP address.
        #[tf(default = false)]
        no_fixed_ip: bool,
        /// The port's DNS name. Without it, the cloud may set one.
        #[tf(optional, computed)]
        dns_name: Option<String>,
        /// The ID of the port's QoS policy. None by default.
        #[tf(optional, computed)]
        qos_policy_id: Option<String>,
        /// The port's IP addresses, one for each block. Without it, Neutron chooses the addresses.
        /// A change keeps the port, but releases each address that no block describes any more,
        /// even if a running guest still uses it.
        #[tf(block)]
        fixed_ip: Vec<FixedIp>,
        /// Additional source addresses that may send traffic through the port, such as a virtual
        /// IP. Without it, pairs that other tools add are left alone.
        #[tf(block)]
        allowed_address_pairs: Set<AddressPair>,
        /// Additional options that DHCP offers on the port.
        #[tf(block)]
        extra_dhcp_option: Set<DhcpOption>,
        /// How the port is bound to its host. Without it, the cloud chooses.
        #[tf(block)]
        binding: Option<Binding>,
        /// All IP addresses of the port. They are in Neutron's order, which may differ from the
        /// order of the `fixed_ip` blocks.
        #[tf(computed)]
        all_fixed_ips: Option<Vec<String>>,
        /// The IDs of all security groups on the port, including those that other tools added.
        #[tf(computed, volatile)]
        all_security_group_ids: Option<Set<String>>,
        /// The DNS records that Neutron assigned to the port.
        #[tf(computed, volatile)]
        dns_assignment: Option<Vec<Map>>,
    }
}

mirror! {
    Port: network_id, name, admin_state_up, mac_address, device_owner, device_id, port_security_enabled,
    dns_name, qos_policy_id, allowed_address_pairs, extra_dhcp_option as "extra_dhcp_opts"
}

#[derive(Model, Clone, Default)]
pub(crate) struct AddressPair {
    /// The allowed IP address, or a range in CIDR notation.
    ip_address: Address,
    /// The allowed MAC address. Defaults to the port's own MAC address.
    #[tf(default = "")]
    mac_address: Mac,
}

mirror!(AddressPair: ip_address, mac_address);

#[derive(Model, Clone, Default)]
pub(crate) struct DhcpOption {
    /// The name of the DHCP option, such as `mtu`.
    name: String,
    /// The value of the DHCP option.
    value: String,
    /// The IP version that the option is for, 4 or 6.
    #[tf(default = 4)]
    ip_version: u32,
}

mirror!(DhcpOption: name as "opt_name", value as "opt_value", ip_version);

impl Port {
    /// The groups on the port that others have added, and may.
    async fn tolerated(&self, groups: &[String], op: &Op<'_>) -> Result<Vec<String>> {
        let (patterns, mut tolerated) = (&self.tolerated_security_groups.0, Vec::new());
        let is_foreign =
            |id: &&String| !patterns.is_empty() && !self.security_group_ids.0.contains(id);
        for id in groups.iter().filter(is_foreign) {
            let group = op.find(Collection::GROUPS, id).await?.unwrap_or_default();
            let name = group.text("name");
            let matches = |it: &String| {
                it == id
                    || it == name
                    || it.strip_suffix('*').is_some_and(|it| name.starts_with(it))
            };
            tolerated.extend(patterns.iter().any(matches).then(|| id.clone()));
        }
        Ok(tolerated)
    }

    fn owns_groups(&self) -> bool {
        self.no_security_groups || !self.security_group_ids.0.is_empty()
    }
}

impl Neutron for Port {
    const OF: Collection = Collection::PORTS;

    fn fields(&self) -> Wanted {
        let mut fields = Wanted::from(self.mirrored());
        if self.owns_groups() {
            fields.force("security_groups", self.security_group_ids.to_json());
        }
        if self.no_fixed_ip || !self.fixed_ip.is_empty() {
            fields.force("fixed_ips", FixedIp::filled(&self.fixed_ip).to_json());
        }
        if let Some(binding) = &self.binding {
            binding.send(&mut fields);
        }
        fields
    }

    fn amend(&self, changes: &mut Json, actual: &Object) {
        // An option stays until it is sent without a value.
        if let Some(options) = changes.get_mut("extra_dhcp_opts").and_then(Json::as_array_mut) {
            for Object(mut old) in actual.children("extra_dhcp_opts") {
                let is_same =
                    |new: &Json| ["opt_name", "ip_version"].iter().all(|it| new[it] == old[it]);
                if !options.iter().any(is_same) {
                    old["opt_value"] = Json::Null;
                    options.push(old);
                }
            }
        }
        if changes["fixed_ips"].is_array() {
            changes["fixed_ips"] = self.wanted_addresses(actual).to_json();
        }
    }

    fn absorb(&mut self, actual: &Object) {
        self.absorb_addresses(actual);
        for pair in &mut self.allowed_address_pairs.0 {
            if Some(&pair.mac_address) == self.mac_address.as_ref() {
                pair.mac_address = Mac::default();
            }
        }
        self.all_security_group_ids = Wire::from_json(&actual["security_groups"]);
        self.dns_assignment = Wire::from_json(&actual["dns_assignment"]);
        self.binding = Some(Binding::read(actual));
    }
}

#[async_trait]
impl Managed for Port {
    const KIND: &'static str = "port";
    const CHOSEN: &'static [&'static str] = &["binding"];

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(config, cx, Self::FIXED_IP, Self::NO_FIXED_IP);
        exclusive!(config, cx, Self::SECURITY_GROUP_IDS, Self::NO_SECURITY_GROUPS);
        addresses::check(config, cx);
    }

    async fn reinterpret(
        intent: &mut Intent<Self>,
        op: Option<&Op<'_>>,
        cx: &Context,
    ) -> Result<()> {
        binding::reinterpret(intent, cx);
        let Some(prior) = intent.prior().cloned() else { return Ok(()) };
        addresses::reinterpret(intent, &prior, op, cx).await?;
        let config = intent.config();
        let names_groups =
            config.is_set(Self::SECURITY_GROUP_IDS) || is_filled(&config, Self::NO_SECURITY_GROUPS);
        // Such an import holds the groups that it found, which were never written.
        if !names_groups && was_imported(cx) && !records_as_written(cx) {
            intent.keep(Self::SECURITY_GROUP_IDS);
            intent.keep(Self::NO_SECURITY_GROUPS);
        }
        if let Some(mut pairs) = intent.config().get(Self::ALLOWED_ADDRESS_PAIRS) {
            let own =
                pairs.0.iter_mut().filter(|it| Some(&it.mac_address) == prior.mac_address.as_ref());
            own.for_each(|pair| pair.mac_address = Mac::default());
            if pairs.to_json() == prior.allowed_address_pairs.to_json() {
                intent.keep(Self::ALLOWED_ADDRESS_PAIRS);
            }
        }
        Ok(())
    }

    fn refine(plan: &mut Plan<Self>, _: &Self, _: &Context) {
        // Only then: user data often holds the address, and would replace its server.
        if plan.may_change(Self::FIXED_IP) || plan.may_change(Self::NO_FIXED_IP) {
            reopen(plan, Self::ALL_FIXED_IPS);
        }
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        binding::note_profile(op.cx);
        object::create(self, self.fields(), op).await.map(drop)
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        // Pairs that a cloud controller adds, where we have none, are its own.
        let had_pairs = !self.allowed_address_pairs.0.is_empty();
        let Some(actual) = object::read(self, op).await? else { return Ok(false) };
        if !had_pairs {
            self.allowed_address_pairs.0.clear();
        }
        if self.owns_groups() {
            let mut groups: Vec<String> = actual.field("security_groups");
            let tolerated = self.tolerated(&groups, op).await?;
            groups.retain(|group| !tolerated.contains(group));
            self.no_security_groups &= groups.is_empty();
            self.security_group_ids = Set(groups);
        }
        Ok(true)
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        // Removing the last group from the configuration removes it from the port.
        self.no_security_groups |= prior.owns_groups();
        if self.owns_groups() && !self.tolerated_security_groups.0.is_empty() {
            let actual = op.get(Self::OF, prior.id.as_deref().unwrap_or_default()).await?;
            let tolerated = self.tolerated(&actual.field::<Vec<_>>("security_groups"), op).await?;
            self.security_group_ids.0.extend(tolerated);
        }
        let gets_addresses = self.all_fixed_ips.is_none();
        object::update(self, prior, op).await?;
        binding::note_profile(op.cx);
        // The reply to an update need not list them in Neutron's usual order.
        if gets_addresses {
            self.all_fixed_ips = None;
            object::read(self, op).await?;
        }
        Ok(())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        object::delete(self, op).await
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(object::adopt(self, op).await?.is_some())
    }
}
