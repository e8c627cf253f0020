//! Which links a machine has: its cards, and those that its config builds on them.

use serde_json::Value;
use wildmatch::WildMatch;

use super::list;
use crate::Hardware;
use crate::config::Config;

/// Deeper than a VLAN on a bridge on a bond of aliases, and an end to a loop of them.
const MAX_DEPTH: usize = 6;

pub(crate) struct Links<'a> {
    pub hardware: &'a Hardware,
    pub config: &'a Config,
}

impl Links<'_> {
    /// Whether there is a link of this name that leads to a card.
    pub fn exists(&self, name: &str) -> bool {
        self.leads_to_a_card(name, MAX_DEPTH)
    }

    /// The entries of `machine.network.interfaces` that take effect.
    pub fn interfaces(&self) -> impl Iterator<Item = &Value> {
        self.declared().iter().filter(|interface| {
            interface["ignore"] != true
                && (self.selects_a_card(&interface["deviceSelector"])
                    || interface["interface"].as_str().is_some_and(|name| self.exists(name)))
        })
    }

    /// The documents of a kind whose `field` names a link that exists.
    pub fn documents(&self, kind: &'static str, field: &str) -> impl Iterator<Item = &Value> {
        let documents = self.config.documents_of(kind);
        documents.filter(move |it| it[field].as_str().is_some_and(|name| self.exists(name)))
    }

    fn declared(&self) -> &[Value] {
        list(self.config.at("/machine/network/interfaces"))
    }

    fn leads_to_a_card(&self, name: &str, depth: usize) -> bool {
        let Some(depth) = depth.checked_sub(1) else { return false };
        let leads = |link: &Value| link.as_str().is_some_and(|it| self.leads_to_a_card(it, depth));
        let named = |kind| self.config.documents_of(kind).filter(move |it| it["name"] == name);
        let is_built_on_one = |interface: &Value| {
            let mut members =
                ["bond", "bridge"].iter().flat_map(|it| list(&interface[it]["interfaces"]));
            let selectors = list(&interface["bond"]["deviceSelectors"]);
            interface["interface"] == name
                && (members.any(leads) || selectors.iter().any(|it| self.selects_a_card(it)))
        };
        let is_vlan_of = |interface: &Value| {
            let parent = interface["interface"].as_str().unwrap_or_default();
            let mut vlans = list(&interface["vlans"]).iter();
            vlans.any(|vlan| name == format!("{parent}.{}", vlan["vlanId"]))
                && leads(&interface["interface"])
        };
        self.hardware.has_card(name)
            // The lab evaluates no CEL, and takes an alias's selector to match.
            || named("LinkAliasConfig").next().is_some()
            || named("VLANConfig").any(|vlan| leads(&vlan["parent"]))
            || named("BondConfig").chain(named("BridgeConfig")).any(|it| list(&it["links"]).iter().any(leads))
            || self.declared().iter().any(|it| is_built_on_one(it) || is_vlan_of(it))
    }

    /// Every card is a VirtIO one, in the slot that Proxmox gives it.
    fn selects_a_card(&self, selector: &Value) -> bool {
        let mut cards = self.hardware.macs.iter().enumerate();
        selector.as_object().is_some_and(|fields| !fields.is_empty())
            && selector["physical"] != false
            && cards.any(|(index, mac)| {
                let bus = format!("0000:00:{:02x}.0", Hardware::pci_slot(index));
                let facts = [
                    ("hardwareAddr", mac.as_str()),
                    ("permanentAddr", mac),
                    ("driver", "virtio_net"),
                    ("pciID", "1AF4:1000"),
                    ("busPath", &bus),
                ];
                facts.iter().all(|(field, fact)| {
                    selector[field].as_str().is_none_or(|glob| WildMatch::new(glob).matches(fact))
                })
            })
    }
}
