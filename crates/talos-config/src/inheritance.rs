//! Where a running node's config differs from a generated one, and how that is carried over to
//! another generated config. No patch could do it: lists would be appended to, and not replaced.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::document::{Document, Id};
use crate::schema::Decoder;
use crate::value::Value;
use crate::yaml::Node;
use crate::{
    Authority, Certs, ClusterIdentity, ClusterSecrets, MachineConfig, Result, Secrets,
    ServiceAccount, TrustdInfo,
};

/// One value that is not a map. It may be secret, and its JSON is in users' state.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// The document's kind and name. Both are empty for the main document.
    pub kind: String,
    name: String,
    pub keys: Vec<String>,
    /// Null stands for no value.
    #[serde(default)]
    pub generated: Json,
    #[serde(default)]
    pub found: Json,
    /// Whether it also wins over a value other than the generated one.
    #[serde(skip)]
    pub is_fixed: bool,
}

impl Difference {
    /// Such as `machine.sysctls.vm.swappiness` or `LinkConfig.mtu`.
    pub fn path(&self) -> String {
        let kind = Some(&self.kind).filter(|it| !it.is_empty());
        Vec::from_iter(kind.into_iter().chain(&self.keys).map(String::as_str)).join(".")
    }
}

fn compare(generated: &Json, found: &Json, at: &mut Difference, all: &mut Vec<Difference>) {
    if generated == found {
        return;
    }
    let is_branch = |it: &Json| it.is_null() || it.as_object().is_some_and(|map| !map.is_empty());
    if !is_branch(generated) || !is_branch(found) {
        return all.push(Difference {
            generated: generated.clone(),
            found: found.clone(),
            ..at.clone()
        });
    }
    let maps = [generated, found].into_iter().filter_map(Json::as_object);
    for key in BTreeSet::from_iter(maps.flat_map(|it| it.keys())) {
        at.keys.push(key.clone());
        compare(&generated[key], &found[key], at, all);
        at.keys.pop();
    }
}

/// A map that this empties goes too.
fn put(tree: &mut Json, keys: &[String], value: &Json) {
    let Some((key, rest)) = keys.split_first() else { return tree.clone_from(value) };
    if !tree.is_object() {
        *tree = json!({});
    }
    put(&mut tree[key], rest, value);
    if let (true, Some(map)) = (tree[key].is_null(), tree.as_object_mut()) {
        map.remove(key);
        if map.is_empty() {
            *tree = Json::Null;
        }
    }
}

impl MachineConfig {
    /// The kind, the name and the data of each document.
    fn parts(&self) -> Vec<((String, String), Json)> {
        let part = |it: &Document| ((it.id.kind.clone(), it.id.name.clone()), it.body.to_json());
        self.documents.iter().map(part).collect()
    }

    pub fn differences_from(&self, generated: &Self) -> Vec<Difference> {
        let ([old, new], mut all) = ([generated.parts(), self.parts()], Vec::new());
        let dropped = old.iter().filter(|(id, _)| new.iter().all(|(other, _)| other != id));
        for (id, _) in new.iter().chain(dropped) {
            let [old, new] = [&old, &new].map(|it| it.iter().find(|(own, _)| own == id));
            let [old, new] = [old, new].map(|it| it.map_or(&Json::Null, |(_, body)| body));
            let ((kind, name), (keys, generated, found)) = (id.clone(), Default::default());
            let mut at = Difference { kind, name, keys, generated, found, is_fixed: false };
            compare(old, new, &mut at, &mut all);
        }
        all
    }

    /// Takes each found value wherever this config still has the generated one.
    pub fn inherit(&mut self, differences: &[Difference]) -> Result<()> {
        if differences.is_empty() {
            return Ok(());
        }
        let before = self.parts();
        let mut parts = before.clone();
        for Difference { kind, name, keys, generated, found, is_fixed } in differences {
            let id = (kind.clone(), name.clone());
            let place = parts.iter().position(|(own, _)| *own == id).unwrap_or_else(|| {
                parts.push((id, Json::Null));
                parts.len() - 1
            });
            let body = &mut parts[place].1;
            if *is_fixed || keys.iter().fold(&*body, |tree, key| &tree[key]) == generated {
                put(body, keys, found);
            }
        }
        let mut documents = Vec::new();
        for (place, ((kind, name), mut body)) in parts.into_iter().enumerate() {
            if before.get(place).is_some_and(|(_, old)| *old == body) {
                documents.push(self.documents[place].clone());
            } else if !body.is_null() {
                // What a patch has set in a document that the node lacks keeps that document.
                for (key, text) in
                    [("apiVersion", crate::document::API_VERSION), ("kind", &kind), ("name", &name)]
                {
                    if !kind.is_empty() && !text.is_empty() && body[key].is_null() {
                        body[key] = text.into();
                    }
                }
                let node = Node::from(&Value::from(&body));
                documents.push(
                    Document::decode(Id::of(&node)?, &node, &mut Decoder::default()).settled(),
                );
            }
        }
        (self.documents, self.unsettled_main, self.source) = (documents, None, None);
        Ok(())
    }

    /// Those that it holds. A worker's config lacks most keys, which are then empty. `None` for the
    /// shape of contract 1.14.
    pub fn secrets(&self) -> Option<Secrets> {
        let text = |path: &str| self.main().at(path).text().unwrap_or_default();
        let authority = |path: &str| Authority {
            cert: text(&format!("{path}.crt")).into(),
            key: text(&format!("{path}.key")).into(),
        };
        let aescbc = self.main().at("cluster.aescbcEncryptionSecret").text();
        self.document("KubeClusterConfig").is_null().then(|| Secrets {
            cluster: ClusterIdentity {
                id: text("cluster.id").into(),
                secret: text("cluster.secret").into(),
            },
            secrets: ClusterSecrets {
                bootstrap_token: text("cluster.token").into(),
                secretbox_encryption_secret: text("cluster.secretboxEncryptionSecret").into(),
                aescbc_encryption_secret: aescbc.map(Into::into),
            },
            trustdinfo: TrustdInfo { token: text("machine.token").into() },
            certs: Certs {
                etcd: authority("cluster.etcd.ca"),
                k8s: authority("cluster.ca"),
                k8s_aggregator: authority("cluster.aggregatorCA"),
                k8s_serviceaccount: ServiceAccount {
                    key: text("cluster.serviceAccount.key").into(),
                },
                os: authority("machine.ca"),
            },
        })
    }

    /// The virtual addresses that Talos itself holds.
    pub fn virtual_addresses(&self) -> Vec<&str> {
        let links = crate::network::legacy_links(self.main()).into_iter();
        let documents = self.documents.iter().filter(|it| it.id.kind == "Layer2VIPConfig");
        let named = documents.map(|it| it.id.name.as_str());
        links.filter_map(|(_, link)| link.at("vip.ip").text()).chain(named).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(machine: &str, more: &str) -> MachineConfig {
        MachineConfig::parse(&format!(
            "version: v1alpha1\nmachine: {{type: worker, {machine}}}\n{more}"
        ))
        .unwrap()
    }

    const NAME: &str = "---\napiVersion: v1alpha1\nkind: HostnameConfig\nhostname: a\n";

    #[test]
    fn the_differences_make_the_found_config_of_the_generated_one() {
        let configs = [
            config("certSANs: [a, b], sysctls: {x: '1'}", ""),
            config("certSANs: [b], env: {A: b}", NAME),
            config("sysctls: {x: '2', y: '3'}", NAME),
        ];
        for (generated, found) in
            configs.iter().flat_map(|it| configs.iter().map(move |other| (it, other)))
        {
            let stored = json!(found.differences_from(generated));
            let mut made = generated.clone();
            made.inherit(&serde_json::from_value::<Vec<Difference>>(stored).unwrap()).unwrap();
            assert_eq!(made.parts(), found.parts());
        }
    }

    #[test]
    fn a_value_that_the_user_has_set_wins_unless_the_difference_is_fixed() {
        let found = config("certSANs: [old], sysctls: {x: '1', y: '1'}", "");
        let mut differences = found.differences_from(&config("", ""));
        let patched = config("certSANs: [new], sysctls: {x: '2'}", "");
        let inheriting = |differences: &[Difference]| {
            let mut config = patched.clone();
            config.inherit(differences).unwrap();
            config.parts()
        };
        assert_eq!(
            inheriting(&differences),
            config("certSANs: [new], sysctls: {x: '2', y: '1'}", "").parts()
        );
        differences.iter_mut().for_each(|it| it.is_fixed = true);
        assert_eq!(inheriting(&differences), found.parts());
    }
}
