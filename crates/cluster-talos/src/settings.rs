//! What a pool's nodes have in common.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use slipway_cluster::{PoolName, PoolNode, Registry, Rendering, Versions};
use slipway_membership::NodeRole;
use slipway_talos::{ApplyMode, Harm, SpecField, TalosAddress, TalosNodeSpec, TalosNotice};
use slipway_talos_config::{Contract, KubernetesVersion, Secrets, Severity};
use slipway_version::Version;

use crate::{Inheritance, Taint, TalosImage};

const INSTALL_DISK: &str = "/dev/vda";

#[derive(Clone)]
pub struct TalosSettings {
    pub name: PoolName,
    /// The URL of the Kubernetes API.
    pub endpoint: String,
    pub vip: Option<Ipv4Addr>,
    /// It never changes, so that no upgrade changes more than the images.
    pub contract: Contract,
    pub image: TalosImage,
    pub kubernetes: KubernetesVersion,
    pub dns_servers: Vec<IpAddr>,
    /// Where a node's own address is, if it has several.
    pub node_subnet: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub registries: BTreeMap<String, Registry>,
    pub manifests: BTreeMap<String, String>,
    /// Whether this apply brings the objects of the manifests up to date.
    pub syncs_manifests: bool,
    pub patches: Vec<String>,
    pub inheritance: Inheritance,
    pub snapshot_folder: Option<PathBuf>,
    /// If so, a destroy takes the keys to its snapshot with it, so they are saved too.
    pub has_secrets_in_state: bool,
}

impl TalosSettings {
    /// Checks the config. A notice's patch is one of [`patches`](Self::patches).
    pub fn review(&self, secrets: &Secrets) -> Vec<TalosNotice> {
        let (mut notices, own) = (Vec::new(), self.own_patches().len());
        let checked = self.template().plan_create(Some(secrets), None, &mut notices);
        notices.extend(checked.err().or_else(|| self.check_identity(secrets)));
        for notice in &mut notices {
            if let Some(SpecField::Patch(index)) = notice.field {
                notice.field = index.checked_sub(own).map(SpecField::Patch);
                notice.summary = notice.summary.replace(&format!(" config_patches[{index}]"), "");
            }
        }
        notices
    }

    pub fn render(&self, secrets: &Secrets) -> Result<Rendering, TalosNotice> {
        let (config, _) = self.template().render(secrets)?;
        let versions =
            Versions { kubernetes: self.kubernetes(), system: Version::of(&self.image.release) };
        // A worker's config does not show a patch that only the control planes have.
        let installs_cni = self.name.role() == NodeRole::ControlPlane && config.installs_cni();
        Ok(Rendering { digest: config.digest(), shape: String::new(), versions, installs_cni })
    }

    pub(crate) fn endpoint_host(&self) -> Option<String> {
        TalosAddress::of_url(&self.endpoint).map(|it| it.host)
    }

    fn kubernetes(&self) -> Version {
        Version::new(self.kubernetes.minor, self.kubernetes.patch)
    }

    /// A patch goes to every node of the pool, so it must not say who or where a node is, and no argument may
    /// be without effect because of it.
    fn check_identity(&self, secrets: &Secrets) -> Option<TalosNotice> {
        let spec = TalosNodeSpec { inherited: Vec::new(), ..self.template() };
        let (config, _) = spec.render(secrets).ok()?;
        let versions = config
            .kubernetes_version()
            .and_then(Version::of)
            .into_iter()
            .chain(config.api_server_version());
        let what = match config.static_addresses().first() {
            Some(address) => format!("gives every node the address {address}"),
            None if config.hostname() != spec.hostname.as_deref() => "sets the host name".into(),
            None if config.install_disk() != Some(INSTALL_DISK) => "sets the install disk".into(),
            None if config.cluster_endpoint() != Some(&self.endpoint) => "sets the endpoint".into(),
            None if config.install_image() != Some(&self.image.installer) => {
                "sets the installer".into()
            }
            None if versions.into_iter().any(|it| it != self.kubernetes()) => {
                "sets another version of Kubernetes".into()
            }
            None => return None,
        };
        Some(TalosNotice {
            severity: Severity::Error,
            summary: "Invalid patch".into(),
            detail: format!(
                "A patch {what}. Slipway sets that itself, from the resource's arguments, so \
                 remove it from the patch."
            ),
            field: Some(SpecField::Patches),
            harm: Harm::Slight,
        })
    }

    /// The spec of a node that does not exist.
    pub(crate) fn template(&self) -> TalosNodeSpec {
        let (name, address) = (&self.name.node(0), Ipv4Addr::UNSPECIFIED);
        self.node(PoolNode { name, address, uuid: "", host_key: None, control_planes: &[] })
    }

    pub(crate) fn node(&self, node: PoolNode<'_>) -> TalosNodeSpec {
        let address = |it: &Ipv4Addr| TalosAddress::from(IpAddr::from(*it));
        let own = self.own_patches().into_iter().map(|it| it.to_string());
        let mut spec = TalosNodeSpec {
            label: node.name.into(),
            address: address(&node.address),
            endpoint: None,
            role: self.name.role(),
            machine_id: Some(node.uuid.into()),
            control_planes: node.control_planes.iter().map(|it| address(&it.address)).collect(),
            control_plane_endpoints: Default::default(),
            cluster_name: self.name.cluster.clone(),
            cluster_endpoint: self.endpoint.clone(),
            hostname: Some(node.name.into()),
            // The talosconfig names the endpoint, since that outlives every machine.
            additional_sans: Vec::from_iter(self.endpoint_host()),
            install_disk: Some(INSTALL_DISK.into()),
            install_image: Some(self.image.installer.clone()),
            contract: Some(self.contract),
            kubernetes_version: Some(self.kubernetes.clone()),
            patches: own.chain(self.patches.iter().cloned()).map(Some).collect(),
            apply_mode: ApplyMode::named("auto"),
            // The pool sets these two on each job.
            max_unavailable: 1,
            drain_timeout: Duration::ZERO,
            snapshot_folder: self.snapshot_folder.clone(),
            has_secrets_in_state: self.has_secrets_in_state,
            restore_snapshot: None,
            updates_manifests: true,
            may_rebuild: false,
            reboots_after_reset: false,
            inherited: Vec::new(),
        };
        self.inheritance.apply_to(&mut spec);
        spec
    }
}
