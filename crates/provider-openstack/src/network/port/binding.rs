//! The `binding` block.

use serde_json::{Value as Json, json};
use slipway_openstack::Object;
use slipway_plugin::{Context, Intent, Model};

use super::Port;
use crate::fields::{JsonObject, Map, Wire, mirror};

/// Whether the last apply wrote a profile. Nova writes one too, for some kinds of port.
const OWNS_PROFILE: &str = "owns_profile";

#[derive(Model, Clone, Default)]
pub(crate) struct Binding {
    /// The host to bind the port to. Only an administrator may set it. Without it, the port is
    /// bound to its server's host.
    #[tf(optional, computed)]
    host_id: Option<String>,
    /// Settings for the network driver, as a JSON object. Without it, a profile that Nova set is
    /// left alone, and one that this resource set is cleared.
    #[tf(optional, computed)]
    profile: Option<JsonObject>,
    /// The type of virtual NIC, such as `direct` for SR-IOV.
    #[tf(default = "normal")]
    vnic_type: String,
    /// The type of virtual interface (VIF) that Neutron chose for the port.
    #[tf(computed)]
    vif_type: Option<String>,
    /// Details of the virtual interface, as the network driver reports them.
    #[tf(computed)]
    vif_details: Option<Map>,
}

mirror! {
    Binding: host_id as "binding:host_id", vnic_type as "binding:vnic_type", vif_type as "binding:vif_type",
    vif_details as "binding:vif_details"
}

impl Binding {
    /// Only an administrator is shown a profile.
    pub fn read(port: &Object) -> Self {
        let mut profile = port["binding:profile"].clone();
        profile.sort_all_objects();
        let profile = if profile.is_null() { String::new() } else { profile.to_string() };
        Self { profile: Some(JsonObject(profile)), ..Wire::from_json(port) }
    }

    pub fn send(&self, fields: &mut Json) {
        let profile = self.profile.as_ref().map(|it| serde_json::from_str(&it.0));
        fields["binding:profile"] = profile.map(|it| it.unwrap_or(json!({}))).into();
        fields["binding:host_id"] = self.host_id.to_json();
        fields["binding:vnic_type"] = self.vnic_type.to_json();
    }

    fn has_profile(&self) -> bool {
        self.profile.as_ref().is_some_and(|it| !it.0.is_empty())
    }
}

/// A profile is stored in its normal form, and one that is taken out of the block is cleared.
pub fn reinterpret(intent: &mut Intent<Port>, cx: &Context) {
    let Some(mut written) = intent.config().value(Port::BINDING) else { return };
    let held = intent.prior().and_then(|it| it.binding.as_ref());
    let owns_profile = cx.is_upstream_state() || cx.recall(OWNS_PROFILE) == Some(true);
    if written.profile.is_none() && owns_profile && held.is_some_and(Binding::has_profile) {
        written.profile = Some(JsonObject("{}".into()));
    }
    if written.has_profile() {
        intent.put(Port::BINDING, &Some(written));
    }
}

pub fn note_profile(cx: &Context) {
    cx.remember(
        OWNS_PROFILE,
        &cx.written(Port::BINDING).flatten().is_some_and(|it| it.has_profile()),
    );
}
