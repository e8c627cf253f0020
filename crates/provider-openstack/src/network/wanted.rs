//! What Neutron should hold, and the part of it that a request sends.

use std::ops::{Deref, DerefMut};

use serde_json::Value as Json;
use slipway_openstack_server::entries::is_empty;

use crate::fields::{Map, with_value_specs};

/// An object's fields. Unless it is forced, a null leaves a field alone, and an empty value is
/// left out of a create.
pub(crate) struct Wanted {
    fields: Json,
    forced: Vec<&'static str>,
}

impl From<Json> for Wanted {
    fn from(fields: Json) -> Self {
        Self { fields, forced: Vec::new() }
    }
}

impl Deref for Wanted {
    type Target = Json;

    fn deref(&self) -> &Json {
        &self.fields
    }
}

impl DerefMut for Wanted {
    fn deref_mut(&mut self) -> &mut Json {
        &mut self.fields
    }
}

impl Wanted {
    /// Sets a field that is sent even if it is null or empty.
    pub fn force(&mut self, name: &'static str, value: Json) {
        self.fields[name] = value;
        self.forced.push(name);
    }

    fn is_forced(&self, name: &str) -> bool {
        self.forced.contains(&name)
    }

    /// Lets `value_specs` overrule what is there.
    pub fn extend(&mut self, extra: &Map) {
        self.fields = with_value_specs(self.fields.take(), extra);
        self.forced.retain(|name| !extra.contains_key(*name));
    }

    fn only(&self, is_sent: impl Fn(&str, &Json) -> bool) -> serde_json::Map<String, Json> {
        let mut fields = self.fields.as_object().cloned().unwrap_or_default();
        fields.retain(|name, value| is_sent(name, value));
        fields
    }

    pub fn for_create(&self) -> Json {
        self.only(|name, value| self.is_forced(name) || !is_empty(value)).into()
    }

    /// None if nothing differs.
    pub fn for_update(&self, prior: &Self) -> Option<Json> {
        let changes = self.only(|name, value| match value {
            Json::Null => self.is_forced(name) && !prior.is_forced(name),
            value => *value != prior[name],
        });
        (!changes.is_empty()).then(|| changes.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_forced_null_or_empty_list_is_sent() {
        let plain = || Wanted::from(json!({"name": "a", "gateway_ip": null, "tags": []}));
        let mut forced = plain();
        forced.force("gateway_ip", Json::Null);
        forced.force("fixed_ips", json!([]));
        assert_eq!(plain().for_create(), json!({"name": "a"}));
        assert_eq!(forced.for_create(), json!({"name": "a", "gateway_ip": null, "fixed_ips": []}));
        assert_eq!(forced.for_update(&plain()), Some(json!({"gateway_ip": null, "fixed_ips": []})));
        assert_eq!(forced.for_update(&forced), None);
        assert_eq!(plain().for_update(&forced), None);
    }

    #[test]
    fn value_specs_overrule_and_can_be_booleans() {
        let mut fields = Wanted::from(json!({"name": "a"}));
        fields.extend(&[("name", "b"), ("ha", "true")].map(|(k, v)| (k.into(), v.into())).into());
        assert_eq!(fields.for_create(), json!({"name": "b", "ha": true}));
    }
}
