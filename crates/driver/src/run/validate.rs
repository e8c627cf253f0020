use slipway_plugin::{Value, protocol};
use tonic::Request;

use super::walk::{Invocation, Walk, encode};
use crate::hcl::Bindings;
use crate::report::{Failed, Result};
use crate::state::{Address, InstanceKey};

/// Checks each block once, with every reference unknown.
pub async fn validate(run: &Invocation) -> Result<()> {
    let walk = Walk::for_validation(run);
    for name in run.config.providers.keys() {
        let request = protocol::ValidateProviderRequest { config: encode(&walk.settings(name)?) };
        let reply = walk.unconfigured(name).validate_provider_config(Request::new(request)).await;
        run.report.take(name, reply.unwrap().into_inner().diagnostics)?;
    }
    let scope = Bindings::new(&walk).bind("count", Value::Unknown).bind("each", Value::Unknown);
    let mut outcome = Ok(());
    for declared in run.config.resources.values() {
        let address = Address { resource: declared.address.clone(), key: InstanceKey::None };
        if walk.configuration(declared, &address, &scope).await.is_err() {
            outcome = Err(Failed);
        }
    }
    outcome
}
