//! `k3s_server` and `k3s_agent`: two fronts on one [`Node`].

mod apply;
mod model;
mod plan;
mod refresh;

use slipway_k3s::{Role, Scope, Version};
use slipway_plugin::{
    Context, Diagnostic, Key, Model, Parsed, Partial, Plan, Resource, Result, Stored, async_trait,
};

use self::model::Node;
pub use self::model::{Agent, Server};
use super::handle::Handle;
use super::ssh::Ssh;
use super::{K3s, checks};

fn engine_role(role: Role) -> slipway_membership::NodeRole {
    match role {
        Role::Server => slipway_membership::NodeRole::ControlPlane,
        Role::Agent => slipway_membership::NodeRole::Worker,
    }
}

fn check_upgrade(from: Version, to: Version) -> Result<()> {
    from.check_upgrade_to(to).map_err(|why| Diagnostic::error("Unsupported upgrade", why))
}

/// A role's model, and the fields that a plan needs while they may be unknown.
trait Front: Model {
    const ROLE: Role;
    const CLUSTER: Key<Self, Handle>;
    const NAME: Key<Self, String>;
    const SSH: Key<Self, Ssh>;
    const MACHINE_ID: Key<Self, Option<String>>;
    const VERSION: Key<Self, Option<Parsed<Version>>>;
    const CHANNEL: Key<Self, Option<String>>;
    const HOST_KEY: Key<Self, Option<String>>;
    const BASTION_HOST_KEY: Key<Self, Option<String>>;
    const CERTIFICATES_EXPIRE_AT: Key<Self, Option<String>>;
    const DRIFT: Key<Self, Option<Vec<String>>>;

    /// Whether an argument that k3s reads only at its start may change.
    fn may_need_restart(plan: &Plan<Self>) -> bool;

    fn may_rebuild(planned: &Partial<'_, Self>) -> bool;

    fn node(&self) -> Node {
        let node = Node::from_object(&self.to_object()).expect("a node has every role's fields");
        Node { is_server: Self::ROLE == Role::Server, ..node }
    }

    fn of(node: &Node) -> Self {
        Self::from_object(&node.to_object()).expect("a node has every role's fields")
    }
}

macro_rules! front {
    ($model:ident, may_rebuild = $may_rebuild:expr) => {
        impl Front for $model {
            const ROLE: Role = Role::$model;
            const CLUSTER: Key<Self, Handle> = Self::CLUSTER;
            const NAME: Key<Self, String> = Self::NAME;
            const SSH: Key<Self, Ssh> = Self::SSH;
            const MACHINE_ID: Key<Self, Option<String>> = Self::MACHINE_ID;
            const VERSION: Key<Self, Option<Parsed<Version>>> = Self::VERSION;
            const CHANNEL: Key<Self, Option<String>> = Self::CHANNEL;
            const HOST_KEY: Key<Self, Option<String>> = Self::HOST_KEY;
            const BASTION_HOST_KEY: Key<Self, Option<String>> = Self::BASTION_HOST_KEY;
            const CERTIFICATES_EXPIRE_AT: Key<Self, Option<String>> = Self::CERTIFICATES_EXPIRE_AT;
            const DRIFT: Key<Self, Option<Vec<String>>> = Self::DRIFT;

            fn may_rebuild(planned: &Partial<'_, Self>) -> bool {
                $may_rebuild(planned)
            }

            fn may_need_restart(plan: &Plan<Self>) -> bool {
                plan.may_change(Self::CONFIG)
                    || plan.may_change(Self::REGISTRIES)
                    || plan.may_change(Self::ENVIRONMENT)
                    || plan.may_change(Self::PROXY)
            }
        }

        #[async_trait]
        impl Resource for $model {
            type Provider = K3s;

            fn validate(config: &Partial<'_, Self>, cx: &Context) {
                let extra_keys = config.get(Self::EXTRA_CONFIG_KEYS);
                checks::config(config.value(Self::CONFIG), extra_keys, Scope::$model, cx);
                if config.value(Self::VERSION).is_some() && config.value(Self::CHANNEL).is_some() {
                    let error = Diagnostic::invalid("Set either `version` or `channel`.");
                    cx.report(error.at(Self::CHANNEL));
                }
            }

            async fn plan(plan: &mut Plan<Self>, k3s: Option<&K3s>, cx: &Context) -> Result<()> {
                plan::refine(plan, k3s, cx).await
            }

            fn plan_destroy(&self, k3s: &K3s, cx: &Context) -> Result<()> {
                self.node().record_intent(slipway_membership::NodeIntent::Destroy, k3s, cx)
            }

            async fn create(self, k3s: &K3s, cx: &Context) -> Result<Self> {
                let keep = |node: &Node| cx.checkpoint(&Self::of(node));
                Ok(Self::of(&self.node().create(keep, k3s, cx).await?))
            }

            async fn read(self, k3s: &K3s, cx: &Context) -> Result<Option<Self>> {
                Ok(Some(Self::of(&self.node().refresh(k3s, cx).await?)))
            }

            async fn update(self, prior: Self, k3s: &K3s, cx: &Context) -> Result<Self> {
                Ok(Self::of(&self.node().update(&prior.node(), k3s, cx).await?))
            }

            async fn delete(self, k3s: &K3s, cx: &Context) -> Result<()> {
                self.node().delete(k3s, cx).await
            }

            async fn import(id: &str, k3s: &K3s, cx: &Context) -> Result<Self> {
                Ok(Self::of(&Node::import(id, Role::$model, k3s, cx).await?))
            }

            fn upgrade(stored: &Stored<'_>) -> Result<Self> {
                stored.decode().map_err(|error| {
                    error.advise(
                        "If another provider wrote it, take it out of the state and import the host.",
                    )
                })
            }
        }
    };
}

front!(
    Server,
    may_rebuild = |it: &Partial<'_, _>| it.get(Server::ALLOW_CLUSTER_REBUILD) == Some(true)
);
front!(Agent, may_rebuild = |_| false);
