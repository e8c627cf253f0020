//! The config that Talos generates for each contract.
//!
//! The output for a contract is frozen: nodes run it, and a change would reach them unasked.

mod classic;
mod recipe;
mod split;

pub use self::recipe::Input;
use self::recipe::Recipe;
use crate::{
    ConfigError, Contract, MachineConfig, Result,
    document::{Document, Id},
    network::check_endpoint,
    schema::Decoder,
    value::Value,
    yaml::Node,
};

pub fn generate(input: &Input<'_>) -> Result<MachineConfig> {
    if input.cluster_name.is_empty() {
        return Err(ConfigError::new("the cluster name is empty"));
    }
    check_endpoint(input.cluster_endpoint).map_err(|error| error.at("cluster endpoint"))?;
    let recipe = Recipe { input };
    let bodies = if input.contract >= Contract::V1_14 {
        split::documents(&recipe)?
    } else {
        classic::documents(&recipe)
    };

    let mut decoder = Decoder::default();
    let mut documents = Vec::new();
    for body in &bodies {
        let node = Node::from(&Value::from(body));
        documents.push(Document::decode(Id::of(&node)?, &node, &mut decoder).settled());
    }
    decoder.finish()?;
    Ok(MachineConfig {
        documents,
        contract: Some(input.contract),
        unsettled_main: None,
        source: None,
    })
}
