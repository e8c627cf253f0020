use serde_json::json;
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_plugin::{Context, Diagnostic, Model, Partial, async_trait};

use crate::fields::{Map, NO_LIST, NO_MAP, with_value_specs};
use crate::managed::{Managed, Placed, resource};
use crate::operation::Op;

const OF: Collection = Collection::SERVER_GROUPS;
const POLICIES: &[&str] = &["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"];
/// The microversion that brought rules, and one `policy` in place of a list.
const WITH_RULES: u32 = 64;

resource! {
    /// Manages a server group, which keeps its servers on the same host or on different hosts. A
    /// destroy deletes the group and leaves its servers running.
    pub(crate) struct ServerGroup {
        /// The group's name.
        #[tf(replace)]
        name: String,
        /// The group's placement policy, as a list with one element. It is empty by default, but
        /// validation fails unless it is set.
        #[tf(default = NO_LIST, replace, one_of = POLICIES, max_items = 1)]
        policies: Vec<String>,
        /// Limits for the `anti-affinity` policy. Without it, each host runs at most one of the
        /// group's servers.
        #[tf(block, replace)]
        rules: Option<Rules>,
        /// Extra fields to send in the create request, none by default.
        #[tf(default = NO_MAP, replace, unrecorded)]
        value_specs: Map,
        /// The IDs of the servers in the group.
        #[tf(computed)]
        members: Option<Vec<String>>,
    }
}

#[derive(Model, Clone)]
pub(crate) struct Rules {
    /// How many of the group's servers may run on one host. 0 stands for Nova's default, which is
    /// one.
    #[tf(default = 0)]
    max_server_per_host: u32,
}

impl ServerGroup {
    fn absorb(&mut self, actual: &Object) {
        self.name = actual.field("name");
        self.members = Some(actual.field("members"));
        self.policies = match actual.text("policy") {
            "" => actual.field("policies"),
            policy => vec![policy.to_owned()],
        };
        self.rules =
            Some(Rules { max_server_per_host: actual.child("rules").field("max_server_per_host") });
    }
}

#[async_trait]
impl Managed for ServerGroup {
    const KIND: &'static str = "server group";
    const CHOSEN: &'static [&'static str] = &["rules"];

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        let Some(policies) = config.get(Self::POLICIES) else { return };
        let has_limit = config.value(Self::RULES).is_some_and(|it| it.max_server_per_host > 0);
        if policies.is_empty() {
            cx.report(Diagnostic::invalid("Set `policies`, such as `[\"anti-affinity\"]`."));
        } else if has_limit && policies != ["anti-affinity"] {
            cx.report(
                Diagnostic::invalid("`rules` can be used only with the `anti-affinity` policy.")
                    .at(Self::RULES),
            );
        }
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let create = |fields| OF.create(with_value_specs(fields, &self.value_specs));
        let request = match self.rules.as_ref().map_or(0, |it| it.max_server_per_host) {
            0 => create(json!({"name": self.name, "policies": self.policies})),
            most => create(json!({"name": self.name, "policy": self.policies.first(), "rules": {"max_server_per_host": most}}))
                .needs(WITH_RULES, "`rules`"),
        };
        // A group has no field for a mark, so ours is the one of its name that was not there before.
        let lock = op.cloud.new_server_group.lock();
        let _lock =
            op.deadline.race("other server groups of this apply to be created", lock).await?;
        let before = op.list(OF, OF.all()).await?;
        let is_ours =
            |it: &Object| it["name"] == self.name && before.iter().all(|old| old.id() != it.id());
        let made = op.create_marked(OF, request, OF.all().prefers(WITH_RULES), is_ours).await?;
        self.set_id(made.id());
        self.absorb(&made);
        Ok(())
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        let reply = op.try_call(OF.one(self.id()).prefers(WITH_RULES)).await?;
        Ok(reply.map(|reply| self.absorb(&OF.open(reply))).is_some())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        op.try_call(OF.one(self.id()).delete()).await.map(drop)
    }
}
