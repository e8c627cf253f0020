//! The import of a running control plane.

use std::net::Ipv4Addr;

use aws_lc_rs::digest::{SHA256, digest};
use secrecy::ExposeSecret;
use slipway_cluster::{ClusterNode, Freshness, Scope};
use slipway_cluster_k3s::{Inherited, LoginSeed, endpoint_of};
use slipway_k3s::K3sDatastore;
use slipway_membership::NodeRole;
use slipway_plugin::{Context, Diagnostic, Model, Result};
use slipway_talos::{TalosAddress, USUAL_CONTRACT};

use super::Cluster;
use super::model::ControlPlane;
use crate::Slipway;
use crate::apply::READY;
use crate::arguments::{ClusterK3s, ClusterTalos, Network, Proxmox};
use crate::distribution::Talos;
use crate::handle::{Confidential, K3sSecrets};
use crate::import::{Found, cannot};

/// What the nodes say of their cluster.
#[derive(Default)]
struct Identity {
    kubernetes_version: String,
    endpoint: String,
    /// The address that the nodes themselves announce, as a pool's do.
    vip: Option<Ipv4Addr>,
    ca_certificate: String,
    talos: Option<ClusterTalos>,
    k3s: Option<ClusterK3s>,
    kept: Confidential,
}

pub(super) async fn import(id: &str, provider: &Slipway, cx: &Context) -> Result<Cluster> {
    let mut found = Found::read(id, NodeRole::ControlPlane, provider, cx).await?;
    let Identity { kubernetes_version, endpoint, vip, ca_certificate, talos, k3s, mut kept } =
        match found.hosts.is_empty() {
            true => talos_identity(&found)?,
            false => k3s_identity(&found).await?,
        };
    // An endpoint at one machine's address becomes virtual once that machine has gone.
    let host = TalosAddress::of_url(&endpoint).and_then(|it| it.host.parse().ok());
    let vip = vip.or(host.filter(|host| found.vms.iter().any(|it| it.address == *host)));
    let mut marked =
        found.vms.iter().map(|it| &it.machine.mark.cluster_id).filter(|it| !it.is_empty());
    let id = marked.next().cloned().unwrap_or_else(|| id_of(&ca_certificate));
    for vm in &mut found.vms {
        let mark = &mut vm.machine.mark;
        (mark.cluster, mark.cluster_id) = (found.name.clone(), id.clone());
        if std::mem::take(&mut mark.uses_dhcp) {
            let detail = format!(
                "The address of a control plane must not change. Reserve {} for this VM on the \
                 DHCP server.",
                vm.address
            );
            cx.report(Diagnostic::warning(
                format!("Control plane {} gets its address from DHCP", mark.name),
                detail,
            ));
        }
    }
    let network = Network {
        addresses: found.addresses_without(vip),
        gateway: found.gateway(cx),
        vip: vip.map(|it| it.to_string()),
        dns_servers: None,
    };
    let arguments = found.k3s_arguments();
    // An imported pool could not say that it has none of the others.
    let Proxmox { datastore_id, bridge, vlan_id, .. } = found.proxmox();
    let shared = Proxmox { datastore_id, bridge, vlan_id, ..Proxmox::default() };
    let own = Proxmox { datastore_id: None, bridge: None, vlan_id: None, ..found.proxmox() };
    let control_plane = ControlPlane {
        size: found.vms.len() as u32,
        machine: Some(found.machine()?),
        generation: found.generation(),
        replace: None,
        max_surge: ControlPlane::MAX_SURGE.default(),
        max_unavailable: ControlPlane::MAX_UNAVAILABLE.default(),
        labels: arguments.labels,
        taints: arguments.taints,
        proxmox: Some(own),
        discard_local_volumes: false,
        force_removal: false,
    };
    let mut cluster = Cluster::from_fields([
        Cluster::NAME.encode(&found.name),
        Cluster::KUBERNETES_VERSION.encode(&kubernetes_version),
        Cluster::TALOS.encode(&talos),
        Cluster::K3S.encode(&k3s),
        Cluster::PROXMOX.encode(&shared),
        Cluster::NETWORK.encode(&network),
        Cluster::CONTROL_PLANE.encode(&control_plane),
        Cluster::ENDPOINT.encode(&Some(endpoint)),
        Cluster::ID.encode(&Some(id)),
        Cluster::STATUS.encode(&Some(READY.into())),
        Cluster::NODES.encode(&Some(found.remember(cx))),
        Cluster::IMPORTED.encode(&Some(found.imported.text())),
    ])?;
    let mut contract = None;
    if let Some(nodes) = &found.imported.talos {
        let draft = cluster.handle_with(
            cluster.id.clone(),
            Some(USUAL_CONTRACT.to_string()),
            kept.clone(),
        )?;
        let mut settings = Talos::of(&cluster.group(), &draft, vip, None, provider)?.settings;
        settings.contract = settings.nearest_contract(nodes).map_err(cannot)?;
        kept.inherited = settings.inheritance_from(nodes).map_err(cannot)?.for_pools();
        contract = Some(settings.contract.to_string());
    }
    cluster.handle = Some(cluster.handle_with(cluster.id.clone(), contract, kept)?);
    check_whole(&cluster, &found, provider, cx).await?;
    cluster.with_new_credentials()
}

/// It is the same in every plan that imports the cluster.
fn id_of(ca_certificate: &str) -> String {
    let hash = digest(&SHA256, ca_certificate.as_bytes());
    let bytes = std::array::from_fn(|at| hash.as_ref()[at]);
    uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
}

fn talos_identity(found: &Found) -> Result<Identity> {
    let nodes = found.imported.talos.clone().unwrap_or_default();
    let ((config, secrets), (version, kubernetes_version)) =
        (nodes.sample().map_err(cannot)?, nodes.versions().map_err(cannot)?);
    let talos = ClusterTalos {
        version,
        control_plane_extensions: found.extensions(),
        ..ClusterTalos::default()
    };
    Ok(Identity {
        kubernetes_version,
        endpoint: config.cluster_endpoint().unwrap_or_default().into(),
        vip: config.virtual_addresses().iter().find_map(|it| it.parse().ok()),
        talos: Some(talos),
        kept: Confidential {
            talos_secrets: secrets.to_yaml().expose_secret().into(),
            ..Confidential::default()
        },
        ca_certificate: secrets.certs.k8s.cert,
        k3s: None,
    })
}

async fn k3s_identity(found: &Found) -> Result<Identity> {
    let first = &found.hosts[0];
    let mut cluster = first.host.read_cluster(&found.deadline).await.map_err(cannot)?;
    if cluster.datastore == K3sDatastore::Sqlite {
        return Err(cannot(
            "the cluster keeps its data in SQLite, so no second server can join it. Add \
             `cluster-init: true` to /etc/rancher/k3s/config.yaml and restart k3s, which moves \
             the data to embedded etcd. Then import again",
        ));
    }
    let endpoint = endpoint_of(&found.hosts, cluster.port()).map_err(cannot)?;
    (cluster.name, cluster.servers) = (found.name.clone(), Vec::new());
    let own = found.k3s_arguments().k3s.unwrap_or_default();
    let inherited = found.imported.k3s.as_ref().map(|it| it.inherited()).unwrap_or_default();
    Ok(Identity {
        kubernetes_version: first.found.node.version.trim_end_matches("+k3s1").into(),
        vip: endpoint.host.as_str().parse().ok().filter(|_| first.found.has_kube_vip),
        endpoint: endpoint.to_string(),
        ca_certificate: cluster.authorities.server().to_string(),
        k3s: Some(ClusterK3s {
            config: own.config,
            extra_config_keys: own.extra_config_keys,
            ..ClusterK3s::default()
        }),
        kept: Confidential {
            k3s: Some(K3sSecrets {
                seed: LoginSeed::of(&cluster),
                cluster,
                environment: None,
                // Its secret settings are those of servers.
                inherited: Inherited { config: Default::default(), ..inherited },
            }),
            ..Confidential::default()
        },
        talos: None,
    })
}

/// A control plane that was left out would be taken for one that is gone.
async fn check_whole(
    cluster: &Cluster,
    found: &Found,
    provider: &Slipway,
    cx: &Context,
) -> Result<()> {
    let pool = cluster.group().wire(cluster.stored_handle()?, provider, cx)?.pool;
    let api = pool.distribution.api(&Vec::from_iter(found.vms.iter().map(|it| it.address)));
    let nodes = api.map_err(cannot)?.nodes().await.map_err(cannot)?;
    let is_named =
        |node: &ClusterNode| found.vms.iter().any(|it| it.machine.mark.name == node.name);
    if let Some(other) = nodes.iter().find(|it| it.is_control_plane && !is_named(it)) {
        return Err(cannot(format!(
            "the cluster has another control plane, {}, which the import ID does not list. Add \
             its VM to the ID. If that node no longer exists, remove it from the cluster first",
            other.name
        )));
    }
    let scope = Scope { cluster: &found.name, pool: None };
    let listed = pool.infrastructure.list(scope, &[], Freshness::Current, &found.deadline).await;
    match listed
        .map_err(cannot)?
        .machines
        .iter()
        .find(|it| it.mark.cluster_id != pool.spec.cluster_id)
    {
        Some(other) => Err(cannot(format!(
            "VM {} belongs to another cluster named {:?}; choose another name",
            other.id, found.name
        ))),
        None => Ok(()),
    }
}
