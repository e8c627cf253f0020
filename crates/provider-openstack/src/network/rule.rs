use serde_json::{Value as Json, json};
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::entries::without_empty;
use slipway_plugin::{Context, Diagnostic, Intent, Model, Partial, async_trait};

use crate::fields::{Mirror, Prefix, Wire, exclusive, mirror, text};
use crate::managed::{Managed, Placed, resource};
use crate::operation::Op;

const OF: Collection = Collection::RULES;
const DIRECTIONS: &[&str] = &["ingress", "egress"];
const ETHERTYPES: &[&str] = &["IPv4", "IPv6"];

resource! {
    /// Manages one rule of a security group. If the rule equals one of the two egress rules that
    /// Neutron adds to a new group, this resource takes that rule over. A destroy deletes the rule.
    pub(crate) struct GroupRule {
        /// The ID of the security group that the rule belongs to.
        #[tf(replace)]
        security_group_id: String,
        /// The direction of the traffic that the rule allows.
        #[tf(replace, one_of = DIRECTIONS)]
        direction: String,
        /// The IP version of the traffic that the rule allows.
        #[tf(replace, one_of = ETHERTYPES)]
        ethertype: String,
        /// The IP protocol, as a name such as `tcp` or as a number. Without it, the rule allows
        /// every protocol.
        #[tf(default = "", replace)]
        protocol: String,
        /// The first port of the allowed range, or the ICMP type. 0 allows any.
        #[tf(default = 0, replace, range = 0..=65535)]
        port_range_min: u32,
        /// The last port of the allowed range, or the ICMP code. 0 allows any.
        #[tf(default = 0, replace, range = 0..=65535)]
        port_range_max: u32,
        /// The remote addresses that the rule allows, in CIDR notation. Without it or another
        /// `remote_` argument, the rule allows every address.
        #[tf(optional, computed, replace, check = is_range)]
        remote_ip_prefix: Option<String>,
        /// The ID of a security group whose ports the rule allows as the remote end. None by
        /// default.
        #[tf(optional, computed, replace)]
        remote_group_id: Option<String>,
        /// The ID of an address group whose addresses the rule allows as the remote end. None by
        /// default.
        #[tf(optional, computed, replace)]
        remote_address_group_id: Option<String>,
        /// A free-text description. Empty by default.
        #[tf(default = "", replace)]
        description: String,
        /// The ID of the project that owns the rule. Only an administrator may choose another
        /// project. Defaults to the provider's project.
        #[tf(optional, computed, replace)]
        tenant_id: Option<String>,
    }
}

mirror! {
    GroupRule: security_group_id, direction, ethertype, protocol, port_range_min, port_range_max,
    remote_ip_prefix, remote_group_id, remote_address_group_id, description, tenant_id
}

/// The field is plain text, because Neutron keeps the host's bits of a range as they are sent.
fn is_range(_: Prefix) -> Result<(), String> {
    Ok(())
}

/// A rule that its group holds itself.
#[derive(Model, Clone, Default)]
pub(crate) struct InlineRule {
    /// The direction of the traffic that the rule allows.
    #[tf(default = "ingress", one_of = DIRECTIONS)]
    pub direction: String,
    /// The IP version of the traffic that the rule allows.
    #[tf(default = "IPv4", one_of = ETHERTYPES)]
    ethertype: String,
    /// The IP protocol, as a name such as `udp` or as a number such as `47`. Without it, the rule
    /// allows every protocol.
    #[tf(default = "")]
    protocol: String,
    /// The first port of the allowed range, or the ICMP type. 0 allows any.
    #[tf(default = 0, range = 0..=65535)]
    port_range_min: u32,
    /// The last port of the allowed range, or the ICMP code. 0 allows any.
    #[tf(default = 0, range = 0..=65535)]
    port_range_max: u32,
    /// The remote addresses that the rule allows, in CIDR notation. Without it or
    /// `remote_group_id`, the rule allows every address.
    #[tf(default = "")]
    remote_ip_prefix: Prefix,
    /// The ID of a security group whose ports the rule allows as the remote end, or `self` for this
    /// group. None by default.
    #[tf(default = "")]
    remote_group_id: String,
    /// A free-text description. Empty by default.
    #[tf(default = "")]
    description: String,
}

mirror! {
    InlineRule: direction, ethertype, protocol, port_range_min, port_range_max, remote_ip_prefix,
    remote_group_id, description
}

/// A rule in the one spelling that all its equivalents share.
pub fn normal(rule: &Json, group: &str) -> Json {
    let rule = Object(rule.clone());
    let protocol = rule.text("protocol").to_lowercase();
    let protocol = match &*protocol {
        "0" | "any" => "",
        "6" => "tcp",
        "17" => "udp",
        "58" | "icmpv6" => "ipv6-icmp",
        "1" | "icmp" if rule["ethertype"] == "IPv6" => "ipv6-icmp",
        "1" => "icmp",
        other => other,
    };
    let port = |name| Some(rule.field::<u32>(name)).filter(|port| *port > 0);
    let ports = Some((port("port_range_min"), port("port_range_max")));
    let (first, last) = ports.filter(|it| *it != (Some(1), Some(65535))).unwrap_or_default();
    let prefix = Some(Prefix::from_json(&rule["remote_ip_prefix"]).0);
    let remote = rule.text("remote_group_id");
    without_empty(json!({
        "security_group_id": group,
        "direction": rule["direction"],
        "ethertype": rule["ethertype"],
        "protocol": protocol,
        "port_range_min": first,
        "port_range_max": last,
        "remote_ip_prefix": prefix.filter(|it| !it.ends_with("/0")),
        "remote_group_id": if remote == "self" { group } else { remote },
        "remote_address_group_id": rule["remote_address_group_id"],
        "description": rule["description"],
    }))
}

/// Neutron takes two rules for duplicates whatever their descriptions.
fn traffic(rule: &Json, group: &str) -> Json {
    let mut rule = normal(rule, group);
    rule["description"] = Json::Null;
    rule
}

/// What Neutron would refuse.
pub fn flaw(rule: &Json) -> Option<&'static str> {
    let rule = Object(normal(rule, "self"));
    let (first, last) = (rule.field::<u32>("port_range_min"), rule.field::<u32>("port_range_max"));
    let (protocol, prefix) = (rule.text("protocol"), rule.text("remote_ip_prefix"));
    if first + last > 0 && protocol.is_empty() {
        Some("A range of ports needs a `protocol`.")
    } else if !protocol.contains("icmp") && (first > last || first == 0 && last > 0) {
        Some("`port_range_min` must be at least 1, and not greater than `port_range_max`.")
    } else if !prefix.is_empty() && prefix.contains(':') != (rule["ethertype"] == "IPv6") {
        Some("`remote_ip_prefix` and `ethertype` must have the same IP version.")
    } else if !prefix.is_empty() && !rule["remote_group_id"].is_null() {
        Some("`remote_ip_prefix` and `remote_group_id` cannot both be set. Remove one of them.")
    } else {
        None
    }
}

impl GroupRule {
    /// The rule that caused a conflict, if it is a default one that we may take over.
    async fn take_over(&self, conflict: Error, op: &Op<'_>) -> Result<Object> {
        let group = &self.security_group_id;
        let rules = op.list(OF, OF.all().filter("security_group_id", group)).await?;
        let own = traffic(&self.mirrored(), group);
        let Some(twin) = rules.into_iter().find(|rule| traffic(rule, group) == own) else {
            return Err(conflict);
        };
        let default = json!({"direction": "egress", "ethertype": self.ethertype});
        if own != traffic(&default, group) {
            let id = twin.id();
            return Err(Error::refused(format!(
                "the security group already has this rule, with the ID {id}. Import the rule by \
                 that ID, or remove the duplicate from the configuration"
            )));
        }
        Ok(twin)
    }

    async fn post(&self, op: &Op<'_>) -> Result<Object> {
        let group = &self.security_group_id;
        let mut fields = normal(&self.mirrored(), group);
        // The official provider replaces a rule that Neutron does not hold as it is written.
        if !self.protocol.eq_ignore_ascii_case("any") {
            fields["protocol"] = self.protocol.to_json();
        }
        if !normal(&fields, group)["protocol"].is_null() {
            fields["port_range_min"] = Some(self.port_range_min).filter(|it| *it > 0).into();
            fields["port_range_max"] = Some(self.port_range_max).filter(|it| *it > 0).into();
        }
        fields["remote_ip_prefix"] = self.remote_ip_prefix.to_json();
        fields["tenant_id"] = self.tenant_id.to_json();
        let (listing, own) = (OF.all().filter("security_group_id", group), normal(&fields, group));
        let request = OF.create(without_empty(fields));
        op.create_marked(OF, request, listing, |rule| normal(rule, group) == own).await
    }
}

#[async_trait]
impl Managed for GroupRule {
    const KIND: &'static str = "security group rule";

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(
            config,
            cx,
            Self::REMOTE_IP_PREFIX,
            Self::REMOTE_GROUP_ID,
            Self::REMOTE_ADDRESS_GROUP_ID
        );
        let known = || {
            Some(json!({
                "ethertype": config.get(Self::ETHERTYPE)?,
                "protocol": config.get(Self::PROTOCOL)?,
                "port_range_min": config.get(Self::PORT_RANGE_MIN)?,
                "port_range_max": config.get(Self::PORT_RANGE_MAX)?,
                "remote_ip_prefix": config.value(Self::REMOTE_IP_PREFIX).to_json(),
            }))
        };
        known()
            .as_ref()
            .and_then(flaw)
            .into_iter()
            .for_each(|it| cx.report(Diagnostic::invalid(it)));
    }

    async fn reinterpret(intent: &mut Intent<Self>, _: Option<&Op<'_>>, _: &Context) -> Result<()> {
        // The state holds a range in small letters, as Neutron shows it.
        if let Some(range) = intent.config().value(Self::REMOTE_IP_PREFIX) {
            intent.put(Self::REMOTE_IP_PREFIX, &Some(range.to_lowercase()));
        }
        let Some(prior) = intent.prior().cloned() else { return Ok(()) };
        let (held, written) =
            (&prior.remote_ip_prefix, intent.config().value(Self::REMOTE_IP_PREFIX));
        if Prefix::from_json(&written.to_json()) == Prefix::from_json(&held.to_json())
            && written.is_some()
        {
            intent.keep(Self::REMOTE_IP_PREFIX);
        }
        let Some(written) = intent.config().known() else { return Ok(()) };
        if traffic(&written.mirrored(), "") == traffic(&prior.mirrored(), "") {
            intent.keep(Self::PROTOCOL);
            intent.keep(Self::PORT_RANGE_MIN);
            intent.keep(Self::PORT_RANGE_MAX);
            intent.keep(Self::REMOTE_IP_PREFIX);
        }
        Ok(())
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let (mut rule, is_taken_over) = match self.post(op).await {
            Err(error) if error.kind == Kind::Conflict => (self.take_over(error, op).await?, true),
            made => (made?, false),
        };
        // A rule cannot be changed, not even its description or its spelling.
        let lacks_range = rule["remote_ip_prefix"].is_null() && self.remote_ip_prefix.is_some();
        if rule.text("description") != self.description || is_taken_over && lacks_range {
            op.try_call(OF.one(rule.id()).delete()).await?;
            rule = self.post(op).await?;
        }
        self.set_id(rule.id());
        self.reflect(&rule);
        Ok(())
    }

    /// A rule never changes, so it keeps the spelling that it has.
    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(op.find(OF, text(&self.id)).await?.is_some())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        op.try_call(OF.one(self.id()).delete()).await.map(drop)
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(op.find(OF, self.id()).await?.inspect(|rule| self.reflect(rule)).is_some())
    }
}
