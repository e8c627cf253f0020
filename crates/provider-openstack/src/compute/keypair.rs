use serde_json::json;
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object, Request};
use slipway_openstack_server::entries::without_empty;
use slipway_plugin::{Context, Intent, async_trait};

use crate::fields::{Map, NO_MAP, text, with_value_specs};
use crate::managed::{Managed, Placed, edited, resource};
use crate::operation::Op;

const OF: Collection = Collection::KEYPAIRS;

resource! {
    /// Manages an SSH key pair that Nova installs in new servers. Its ID is its name. A destroy
    /// deletes the key pair from Nova, and does not remove the key from existing servers.
    pub(crate) struct Keypair {
        /// The key pair's name, which must be unique among the user's key pairs.
        #[tf(replace)]
        name: String,
        /// The public key, in OpenSSH format. Without it, Nova generates a key pair.
        #[tf(optional, computed, replace)]
        public_key: Option<String>,
        /// The ID of the user who owns the key pair. Only an administrator may choose another user.
        /// Defaults to the provider's user.
        #[tf(optional, computed, replace)]
        user_id: Option<String>,
        /// Extra fields to send in the create request, none by default.
        #[tf(default = NO_MAP, replace, unrecorded)]
        value_specs: Map,
        /// The private key, if Nova generated the key pair. It is stored in the state.
        #[tf(computed, sensitive)]
        private_key: Option<String>,
        /// The fingerprint of the public key.
        #[tf(computed)]
        fingerprint: Option<String>,
    }
}

/// A key as an editor may have saved it, without what that added.
fn bare(key: &str) -> &str {
    slipway_input::text(key).trim()
}

impl Keypair {
    fn locate(&self, name: &str) -> Request {
        OF.one(name).filter("user_id", text(&self.user_id))
    }

    async fn look_up(&self, name: &str, op: &Op<'_>) -> Result<Option<Object>> {
        Ok(op.try_call(self.locate(name)).await?.map(|reply| OF.open(reply)))
    }

    fn absorb(&mut self, actual: &Object) {
        self.name = actual.field("name");
        self.fingerprint = Some(actual.field("fingerprint"));
        if bare(text(&self.public_key)) != bare(actual.text("public_key")) {
            self.public_key = Some(actual.field("public_key"));
        }
        self.user_id.get_or_insert_default();
        self.private_key.get_or_insert_with(|| actual.field("private_key"));
    }
}

#[async_trait]
impl Managed for Keypair {
    const KIND: &'static str = "key pair";

    async fn reinterpret(intent: &mut Intent<Self>, _: Option<&Op<'_>>, _: &Context) -> Result<()> {
        let Some(prior) = intent.prior().map(|it| it.public_key.clone()) else { return Ok(()) };
        if edited(intent, Self::PUBLIC_KEY, &prior)
            .is_some_and(|key| bare(&key) == bare(text(&prior)))
        {
            intent.keep(Self::PUBLIC_KEY);
        }
        Ok(())
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        if self.look_up(&self.name, op).await?.is_some() {
            return Err(Error::refused(
                "the user already has a key pair with this name. Import the key pair by its name, \
                 or choose another name",
            ));
        }
        // The official provider compares Nova's copy with what is written, to the last newline.
        let key = slipway_input::text(text(&self.public_key)).trim_start();
        let fields = json!({"name": self.name, "public_key": key, "user_id": self.user_id});
        let request = OF.create(without_empty(with_value_specs(fields, &self.value_specs)));
        let exists = || async { Ok(self.look_up(&self.name, op).await?.is_some()) };
        let made = match op.act(request.clone(), exists).await? {
            Some(reply) => OF.open(reply),
            // The private key was in the lost reply, and nowhere else.
            None if key.is_empty() => {
                op.try_call(self.locate(&self.name).delete()).await?;
                OF.open(op.call_once(&request).await?)
            }
            None => self.look_up(&self.name, op).await?.ok_or(Error::new(
                Kind::Missing,
                "the key pair was deleted right after it was created. Apply again",
            ))?,
        };
        self.absorb(&made);
        self.set_id(made.text("name"));
        Ok(())
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(self.look_up(self.id(), op).await?.inspect(|actual| self.absorb(actual)).is_some())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        op.try_call(self.locate(self.id()).delete()).await.map(drop)
    }
}
