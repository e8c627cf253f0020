//! What imported nodes have in common, and what each has for itself.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use slipway_api::{Error, Result};
use slipway_cluster::{POOL_LABEL, PoolNode};
use slipway_talos::{FoundTalosNode, TalosNodeSpec};
use slipway_talos_config::{Contract, Difference, MachineConfig, Secrets, changed_paths};

use crate::{TalosSettings, refusal};

/// They describe one machine's disks, cards and name. Slipway sets them itself on a new machine.
const OF_ONE_MACHINE: &str = "machine.install machine.disks machine.network.hostname \
    machine.network.interfaces HostnameConfig LinkConfig LinkAliasConfig DHCPv4Config DHCPv6Config \
    BondConfig BridgeConfig VLANConfig WireguardConfig EthernetConfig Layer2VIPConfig";
/// Slipway sets them on a machine that has several cards.
const OF_ITS_CARDS: &str = "machine.kubelet.nodeIP cluster.etcd.advertisedSubnets";
/// A worker that lacked what the control plane has of these would not fit into the cluster.
const OF_EVERY_NODE: &str = "cluster.network cluster.discovery cluster.clusterName \
    machine.registries machine.time machine.env machine.features.kubePrism machine.features.hostDNS \
    machine.network.kubespan machine.network.nameservers KubeSpanConfig ResolverConfig \
    TimeSyncConfig TrustedRootsConfig RegistryMirrorConfig RegistryAuthConfig RegistryTLSConfig";

/// Its JSON is in users' state.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FoundNodes(pub BTreeMap<String, (Ipv4Addr, FoundTalosNode)>);

/// What the nodes get beside the pool's settings.
#[derive(Clone, Default)]
pub struct Inheritance {
    pub shared: Vec<Difference>,
    own: BTreeMap<String, Own>,
}

#[derive(Clone)]
struct Own {
    differences: Vec<Difference>,
    /// For as long as the pool's image is the one that was found.
    installer: Option<String>,
    /// Its config, as far as an update that changes nothing would keep it.
    config: MachineConfig,
}

fn is_under(list: &str, difference: &Difference) -> bool {
    let path = difference.path() + ".";
    list.split_whitespace().any(|it| path.starts_with(&format!("{it}.")))
}

fn mentions(value: &Value, words: &[String]) -> bool {
    match value {
        Value::String(text) => words.iter().any(|it| text.split('/').next() == Some(it)),
        Value::Array(items) => items.iter().any(|it| mentions(it, words)),
        Value::Object(fields) => fields.values().any(|it| mentions(it, words)),
        _ => false,
    }
}

fn is_certificate_names(difference: &Difference) -> bool {
    difference.keys.last().is_some_and(|it| it == "certSANs")
}

fn parse(node: &FoundTalosNode) -> Result<(MachineConfig, Secrets)> {
    let config = MachineConfig::parse(&node.config).map_err(Error::invalid)?;
    let unknown = || {
        Error::refused(
            "the node's machine config uses the Talos config version 1.14, which \
             `slipway_cluster` and `slipway_node_pool` cannot generate yet",
        )
    };
    let secrets = config.secrets().ok_or_else(unknown)?;
    Ok((config, secrets))
}

impl FoundNodes {
    /// The config of any one of them, and the secrets in it.
    pub fn sample(&self) -> Result<(MachineConfig, Secrets)> {
        parse(&self.0.values().next().ok_or_else(|| Error::invalid("there is no node"))?.1)
    }

    /// The release of Talos and the version of Kubernetes, which must be the same on all.
    pub fn versions(&self) -> Result<(String, String)> {
        let mut versions = BTreeSet::new();
        for (_, node) in self.0.values() {
            let config = parse(node)?.0;
            versions.insert((
                node.release.clone(),
                config.kubernetes_version().unwrap_or_default().to_owned(),
            ));
        }
        match Vec::from_iter(versions).as_slice() {
            [only] => Ok(only.clone()),
            all => {
                let all = Vec::from_iter(
                    all.iter().map(|(talos, it)| format!("Talos {talos} with Kubernetes {it}")),
                );
                Err(Error::refused(format!(
                    "the nodes run {}; bring them to one version first",
                    all.join(" and ")
                )))
            }
        }
    }

    /// The nodes whose configs do not have this virtual address.
    pub fn lacking(&self, vip: Ipv4Addr) -> Vec<&str> {
        let has_it = |node| {
            parse(node).is_ok_and(|(it, _)| it.virtual_addresses().contains(&&*vip.to_string()))
        };
        self.0.iter().filter(|(_, (_, it))| !has_it(it)).map(|(name, _)| name.as_str()).collect()
    }

    /// Those that any of them has, but for the guest agent.
    pub fn extensions(&self) -> BTreeSet<String> {
        let names = self.0.values().flat_map(|(_, it)| &it.extensions);
        names
            .map(|it| format!("siderolabs/{it}"))
            .filter(|it| it != crate::image::GUEST_AGENT)
            .collect()
    }
}

impl Inheritance {
    pub fn of_cluster(shared: Vec<Difference>) -> Self {
        Self { shared, ..Self::default() }
    }

    /// What the pools of this control plane inherit, unless they are imported themselves.
    pub fn for_pools(&self) -> Vec<Difference> {
        self.shared.iter().filter(|it| is_under(OF_EVERY_NODE, it)).cloned().collect()
    }

    /// Drops all that no machine needs to stay on its disks and its network.
    pub fn give_up_settings(&mut self) {
        self.shared.clear();
        self.own.values_mut().for_each(|it| it.differences.retain(|it| it.is_fixed));
    }

    pub(crate) fn apply_to(&self, spec: &mut TalosNodeSpec) {
        let own = spec.hostname.as_ref().and_then(|name| self.own.get(name));
        spec.inherited.clone_from(own.map_or(&self.shared, |it| &it.differences));
        spec.install_image = own.and_then(|it| it.installer.clone()).or(spec.install_image.take());
    }

    /// Names what new machines get beside the arguments, and what they do not get.
    pub fn describe(&self) -> [Vec<String>; 2] {
        let section = |it: &Difference| match it.kind.as_str() {
            "" => it.keys[..it.keys.len().min(3)].join("."),
            kind => kind.into(),
        };
        let own = self.own.values().flat_map(|it| &it.differences);
        let lost = own.filter(|it| {
            !it.found.is_null() && self.shared.iter().all(|own| own.path() != it.path())
        });
        let [kept, lost] = [Vec::from_iter(&self.shared), lost.collect()];
        [kept, lost]
            .map(|all| BTreeSet::from_iter(all.into_iter().map(section)).into_iter().collect())
    }
}

impl TalosSettings {
    /// What Slipway would give that node with no argument but its versions.
    fn bare_config(
        &self,
        name: &str,
        live: &MachineConfig,
        secrets: &Secrets,
        installer: Option<&String>,
    ) -> Result<MachineConfig> {
        let bare = Self {
            kubernetes: live
                .kubernetes_version()
                .and_then(|it| it.parse().ok())
                .unwrap_or(self.kubernetes.clone()),
            dns_servers: Vec::new(),
            labels: BTreeMap::new(),
            taints: Vec::new(),
            registries: BTreeMap::new(),
            manifests: BTreeMap::new(),
            patches: Vec::new(),
            inheritance: Inheritance::default(),
            ..self.clone()
        };
        let node = PoolNode {
            name,
            address: Ipv4Addr::UNSPECIFIED,
            uuid: "",
            host_key: None,
            control_planes: &[],
        };
        let mut spec = bare.node(node);
        spec.install_image = installer.cloned().or(spec.install_image);
        Ok(spec.render(secrets).map_err(refusal)?.0)
    }

    /// The contract whose config is nearest to theirs. Among equals, that is the newest.
    pub fn nearest_contract(&self, found: &FoundNodes) -> Result<Contract> {
        let ((live, secrets), (release, _)) = (found.sample()?, found.versions()?);
        let newest = release.parse().unwrap_or(Contract::V1_13).min(Contract::V1_13);
        let distance = |contract: &Contract| {
            let bare = Self { contract: *contract, vip: None, ..self.clone() }
                .bare_config("node", &live, &secrets, None);
            let differences = bare.map(|it| live.differences_from(&it));
            let count = differences
                .map(|all| all.iter().filter(|it| !is_under(OF_ONE_MACHINE, it)).count());
            (count.unwrap_or(usize::MAX), *contract > Contract::V1_12, std::cmp::Reverse(*contract))
        };
        Ok(Contract::all().filter(|it| *it <= newest).min_by_key(distance).unwrap_or(newest))
    }

    pub fn inheritance_from(&self, found: &FoundNodes) -> Result<Inheritance> {
        let has_same_image = found.0.values().all(|(_, it)| it.release == self.image.release)
            && self.image.has_extensions(&found.extensions());
        let identities =
            found.0.iter().flat_map(|(name, (address, _))| [name.clone(), address.to_string()]);
        let identities =
            Vec::from_iter(identities.filter(|it| Some(it) != self.endpoint_host().as_ref()));
        let (mut own, mut shared) = (BTreeMap::new(), None::<Vec<Difference>>);
        for (name, (_, node)) in &found.0 {
            let (live, secrets) = parse(node)?;
            let mut config = self.bare_config(name, &live, &secrets, node.installer.as_ref())?;
            let mut differences = live.differences_from(&config);
            differences.retain(|it| {
                it.path() != "machine.install.image"
                    && it.keys.last().is_none_or(|it| it != POOL_LABEL)
            });
            for it in &mut differences {
                it.is_fixed = is_under(OF_ONE_MACHINE, it)
                    || it.found.is_null() && is_under(OF_ITS_CARDS, it);
                // The talosconfig names the endpoint.
                if let Some(ours) = it.generated.as_array().filter(|_| is_certificate_names(it)) {
                    let theirs = it
                        .found
                        .as_array()
                        .into_iter()
                        .flatten()
                        .filter(|name| !ours.contains(name));
                    it.found = ours.iter().chain(theirs).cloned().collect();
                }
            }
            config.inherit(&differences).map_err(Error::invalid)?;
            let mut offered = Vec::from_iter(differences.iter().filter(|it| !it.is_fixed).cloned());
            for it in offered.iter_mut().filter(|it| is_certificate_names(it)) {
                it.found
                    .as_array_mut()
                    .into_iter()
                    .for_each(|all| all.retain(|it| !mentions(it, &identities)));
            }
            // Of several nodes, what names one of them differs from node to node.
            offered.retain(|it| {
                it.found != it.generated && (found.0.len() > 1 || !mentions(&it.found, &identities))
            });
            shared.get_or_insert_with(|| offered.clone()).retain(|it| offered.contains(it));
            let installer = node.installer.clone().filter(|_| has_same_image);
            own.insert(name.clone(), Own { differences, installer, config });
        }
        Ok(Inheritance { shared: shared.unwrap_or_default(), own })
    }

    /// Names each setting that is not as the imported nodes have it.
    pub fn departures(&self, found: &FoundNodes, secrets: &Secrets) -> Result<Vec<String>> {
        let mut paths = BTreeSet::new();
        for (name, own) in &self.inheritance.own {
            let node = PoolNode {
                name,
                address: Ipv4Addr::UNSPECIFIED,
                uuid: "",
                host_key: None,
                control_planes: &[],
            };
            let (wanted, _) = self.node(node).render(secrets).map_err(refusal)?;
            let changed = changed_paths(&own.config, &wanted).into_iter();
            paths.extend(
                changed
                    .filter(|it| it != "machine.install.image")
                    .map(|it| format!("`{it}` in the machine config")),
            );
        }
        let ((release, kubernetes), extensions) = (found.versions()?, found.extensions());
        let arguments = [
            (release != self.image.release)
                .then(|| format!("`talos.version`, which is {release} on the nodes")),
            (kubernetes != self.kubernetes.to_string())
                .then(|| format!("`kubernetes_version`, which is {kubernetes} on the nodes")),
            (!self.image.has_extensions(&extensions))
                .then(|| format!("the extensions, which are {extensions:?} on the nodes")),
        ];
        Ok(arguments.into_iter().flatten().chain(paths).collect())
    }
}
