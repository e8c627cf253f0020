//! The control plane's static pods, and the settings that Talos makes each of them from.

use std::sync::Arc;

use aws_lc_rs::digest::SHA256;
use serde_json::{Map, Value, json};

use crate::config::Config;

pub(crate) const NAMESPACE: &str = "kube-system";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StaticPod {
    ApiServer,
    ControllerManager,
    Scheduler,
}

impl StaticPod {
    pub const ALL: [Self; 3] = [Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }

    pub const fn resource_type(self) -> &'static str {
        match self {
            Self::ApiServer => "APIServerConfigs.kubernetes.talos.dev",
            Self::ControllerManager => "ControllerManagerConfigs.kubernetes.talos.dev",
            Self::Scheduler => "SchedulerConfigs.kubernetes.talos.dev",
        }
    }

    fn section(self) -> &'static str {
        match self {
            Self::ApiServer => "apiServer",
            Self::ControllerManager => "controllerManager",
            Self::Scheduler => "scheduler",
        }
    }

    pub fn is_enabled(self, config: &Config) -> bool {
        let disabled = format!("/machine/controlPlane/{}/disabled", self.section());
        config.is_control_plane() && config.at(&disabled) != true
    }

    pub fn image(self, config: &Config) -> String {
        config.kubernetes_image(self.section(), self.name())
    }

    /// The spec of its config resource, whose version rises with this alone. Certificate names,
    /// admission and the audit policy are not part of it.
    pub fn settings(self, config: &Config) -> Value {
        let own = |key: &str| config.at(&format!("/cluster/{}/{key}", self.section())).clone();
        let network = config.at("/cluster/network");
        let particular = match self {
            Self::ApiServer => vec![
                ("controlPlaneEndpoint", json!(&*config.cluster.control_plane.endpoint)),
                ("localPort", config.api_server_port().into()),
                ("serviceCIDR", network["serviceSubnets"].clone()),
            ],
            Self::ControllerManager => vec![
                ("enabled", self.is_enabled(config).into()),
                ("podCIDRs", network["podSubnets"].clone()),
                ("serviceCIDRs", network["serviceSubnets"].clone()),
            ],
            Self::Scheduler => {
                vec![("enabled", self.is_enabled(config).into()), ("config", own("config"))]
            }
        };
        let is_external = config.at("/cluster/externalCloudProvider/enabled") == true;
        let common = [
            ("image", self.image(config).into()),
            (
                "cloudProvider",
                json!((is_external && self != Self::Scheduler).then_some("external")),
            ),
            ("extraArgs", own("extraArgs")),
            ("extraVolumes", own("extraVolumes")),
            ("environmentVariables", own("env")),
            ("resources", own("resources")),
        ];
        let unset = [Value::Null, json!({}), json!([])];
        let given = common.into_iter().chain(particular).filter(|(_, it)| !unset.contains(it));
        Map::from_iter(given.map(|(key, value)| (key.to_owned(), value))).into()
    }
}

/// A pod that Talos wants.
pub(crate) struct Manifest {
    pub kind: StaticPod,
    pub object: Value,
    /// Of the object, and of the settings that a real one holds besides.
    pub digest: String,
    pub extra_args: Vec<String>,
    pub config: Arc<Config>,
    pub config_files: Value,
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Manifest {
    pub fn image(&self) -> String {
        self.kind.image(&self.config)
    }
}

pub(crate) fn digest(value: &Value) -> String {
    hex::encode(aws_lc_rs::digest::digest(&SHA256, value.to_string().as_bytes()))
}
