//! A provider library, in the place of a provider's process.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::FutureExt;
use slipway_input::Environment;
use slipway_plugin::protocol::{self, provider_server};
use slipway_plugin::{Provider, Service, Type};
use tonic::Request;

use crate::hcl::ResourceMode;
use crate::schema::Block;

pub type Plugin = Arc<dyn provider_server::Provider>;

pub struct TypeSchema {
    pub block: Block,
    pub ty: Type,
    pub version: i64,
}

pub struct Installed {
    pub start: fn(Environment) -> Plugin,
    pub settings: TypeSchema,
    pub functions: HashMap<String, protocol::Function>,
    types: [BTreeMap<String, TypeSchema>; 3],
}

impl Installed {
    pub fn of<P: Provider>() -> Self {
        let start: fn(_) -> Plugin = |environment| Arc::new(Service::<P>::new(environment));
        let plugin = start(Environment::default());
        let reply = plugin.get_provider_schema(Request::new(protocol::Nothing {})).now_or_never();
        let reply = reply.unwrap().unwrap().into_inner();
        assert_eq!(reply.diagnostics, []);
        let types = [reply.resources, reply.data_sources, reply.ephemeral_resources]
            .map(|all| all.iter().map(|(name, it)| (name.clone(), TypeSchema::of(it))).collect());
        Self {
            start,
            settings: TypeSchema::of(&reply.provider.unwrap()),
            functions: reply.functions,
            types,
        }
    }

    #[track_caller]
    pub fn schema(&self, mode: ResourceMode, type_name: &str) -> &TypeSchema {
        let found = self.types[mode as usize].get(type_name);
        found.unwrap_or_else(|| panic!("the provider has no `{type_name}` of that kind"))
    }
}

impl TypeSchema {
    fn of(wire: &protocol::Schema) -> Self {
        let block = Block::of(wire.block.as_ref().unwrap());
        Self { ty: block.ty(), block, version: wire.version }
    }
}
