use serde_json::{Value as Json, json};
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::Operation;
use slipway_plugin::{Context, Diagnostic, Intent, Partial, Set, async_trait};

use super::object::{self, Neutron, neutron_resource};
use super::rule::{InlineRule, flaw, normal};
use crate::fields::{Mirror, Wire, mirror, text};
use crate::managed::{Managed, Placed};
use crate::operation::Op;

const RULES: &str = "security_group_rules";

neutron_resource! {
    /// Manages a security group. A destroy deletes the group and its rules, and waits up to the
    /// delete timeout while ports still use the group.
    pub(crate) struct Group {
        /// The group's name.
        name: String,
        /// Whether the group is stateful, so that replies to allowed traffic are allowed
        /// automatically. Without it, Neutron creates a stateful group. A change is planned in
        /// place, but Neutron may refuse it while ports use the group.
        #[tf(optional, computed)]
        stateful: Option<bool>,
        /// Whether to delete the rules that Neutron adds to a new group, which allow all egress
        /// traffic.
        #[tf(default = false, replace, unrecorded)]
        delete_default_rules: bool,
        /// The group's rules, which Slipway creates in one API call. If any block has a direction,
        /// the blocks are the complete list of rules for that direction, and an apply deletes all
        /// others. Do not combine the blocks with `openstack_networking_secgroup_rule_v2` resources
        /// of the same direction. Without it, this resource leaves the group's rules alone. A
        /// change keeps the group, creates the new rule and deletes the old one.
        #[tf(block)]
        rule: Set<InlineRule>,
    }
}

mirror!(Group: name, stateful);

impl Neutron for Group {
    const OF: Collection = Collection::GROUPS;

    fn absorb(&mut self, actual: &Object) {
        let known = std::mem::take(&mut self.rule.0);
        for rule in actual.children(RULES).iter().filter(|rule| is_covered(rule, &known)) {
            let is_same =
                |it: &&InlineRule| normal(&it.mirrored(), actual.id()) == normal(rule, actual.id());
            let spelled = known.iter().find(is_same).cloned();
            self.rule.0.push(spelled.unwrap_or_else(|| Wire::from_json(rule)));
        }
    }
}

fn is_covered(rule: &Object, blocks: &[InlineRule]) -> bool {
    blocks.iter().any(|block| block.direction == rule.text("direction"))
}

impl Group {
    /// Makes the group hold `wanted`, and no other rule that `is_ours`.
    async fn set_rules(
        group: &Object,
        wanted: &[InlineRule],
        is_ours: impl Fn(&Object) -> bool,
        op: &Op<'_>,
    ) -> Result<()> {
        let (id, rules) = (group.id(), Collection::RULES);
        let mut missing: Vec<Json> = wanted.iter().map(|it| normal(&it.mirrored(), id)).collect();
        missing.sort_by_cached_key(Json::to_string);
        missing.dedup();
        let mut stale = group.children(RULES);
        stale.retain(|rule| {
            let kept = missing.iter().position(|it| *it == normal(rule, id));
            kept.map(|at| missing.remove(at)).is_none() && is_ours(rule)
        });
        // New rules come first, so that no traffic is cut off, unless an old one is in their way.
        let is_in_the_way = |rule: &Object| {
            let described = |it: &Json| {
                let mut rule = rule.0.clone();
                rule["description"] = it["description"].clone();
                normal(&rule, id) == *it
            };
            missing.iter().any(described)
        };
        let (first, last): (Vec<_>, Vec<_>) = stale.into_iter().partition(is_in_the_way);
        for rule in first {
            op.try_call(rules.one(rule.id()).delete()).await?;
        }
        if let Some(sample) = missing.first() {
            // Neutron makes all of them or none.
            let has_effect = || async {
                let group = op.get(Self::OF, id).await?;
                Ok(group.children(RULES).iter().any(|rule| normal(rule, id) == *sample))
            };
            op.act(rules.all().post(json!({RULES: missing})), has_effect).await?;
        }
        for rule in last {
            op.try_call(rules.one(rule.id()).delete()).await?;
        }
        Ok(())
    }

    async fn users(&self, op: &Operation<'_>) -> Result<String> {
        let listing = Collection::PORTS.all().filter("security_groups", self.id());
        let describe = |port: &Object| match (port.text("name"), port.text("device_id")) {
            ("", "") => port.id().to_owned(),
            (name, "") => format!("{} ({name})", port.id()),
            (_, device) => format!("{} (of {} {device})", port.id(), port.text("device_owner")),
        };
        let ports = op.list(Collection::PORTS, listing).await?;
        Ok(ports.iter().take(20).map(describe).collect::<Vec<_>>().join(", "))
    }
}

#[async_trait]
impl Managed for Group {
    const KIND: &'static str = "security group";

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        let rules = config.get(Self::RULE).unwrap_or_default().0;
        for flaw in rules.iter().filter_map(|rule| flaw(&rule.mirrored())) {
            cx.report(Diagnostic::invalid(flaw).at(Self::RULE));
        }
    }

    async fn reinterpret(intent: &mut Intent<Self>, _: Option<&Op<'_>>, _: &Context) -> Result<()> {
        // Unlike other types' descriptions, the official provider leaves an empty one alone.
        if intent.config().get(Self::DESCRIPTION).is_some_and(|it| text(&it).is_empty()) {
            intent.keep(Self::DESCRIPTION);
        }
        Ok(())
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let wanted = self.rule.0.clone();
        let group = object::create(self, self.fields(), op).await?;
        let is_ours = |rule: &Object| self.delete_default_rules || is_covered(rule, &wanted);
        Self::set_rules(&group, &wanted, is_ours, op).await
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(object::read(self, op).await?.is_some())
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(object::adopt(self, op).await?.is_some())
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        let wanted = self.rule.0.clone();
        let group = object::update(self, prior, op).await?;
        let is_ours = |rule: &Object| is_covered(rule, &wanted) || is_covered(rule, &prior.rule.0);
        Self::set_rules(&group, &wanted, is_ours, op).await
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        match op.release_by_deadline(Self::OF.one(self.id()).delete()).await {
            Err(error) if error.kind == Kind::TimedOut => Err(
                match self.users(&op.despite_interruption()).await.unwrap_or_default().as_str() {
                    "" => error,
                    ports => Error::refused(format!(
                        "these ports still use the security group: {ports}. Remove the group from \
                         those ports first"
                    )),
                },
            ),
            outcome => outcome,
        }
    }
}
